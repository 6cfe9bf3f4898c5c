"""Turn an annotator's probabilities into those that a user's labels bear out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from ..schemas.config import Annotate
from ..schemas.errors import InputError
from ..schemas.tables import HALLUCINATED
from .base import Verdict


class Calibration(BaseModel):
    """Platt scaling. It keeps the order of the sentences that state facts."""

    annotator: str
    """The hash of the annotator that it was fitted to."""
    slope: float = Field(gt=0)
    intercept: float
    no_fact: float = Field(ge=0, le=1)
    """The probability for a `no_fact` sentence."""
    threshold: float = Field(gt=0, lt=1)

    @classmethod
    def fit(cls, annotator: str, verdicts: Sequence[Verdict], truth: Sequence[bool]) -> Calibration:
        from sklearn.linear_model import LogisticRegression

        both = list(zip(verdicts, truth, strict=True))
        facts = [([logit(probability(v))], wrong) for v, wrong in both if v.label != "no_fact"]
        asides = [wrong for verdict, wrong in both if verdict.label == "no_fact"]
        if len({wrong for _, wrong in facts}) < 2:
            raise InputError("A calibration needs both hallucinated and good sentences, on several topics.")
        model = LogisticRegression().fit(*zip(*facts, strict=True))
        share = sum(truth) / len(truth)
        return cls(
            annotator=annotator,
            slope=max(model.coef_.item(), 1e-3),
            intercept=model.intercept_.item(),  # pyright: ignore[reportAttributeAccessIssue]
            no_fact=(sum(asides) + share) / (len(asides) + 1),
            threshold=share,  # Where true probabilities give the best balanced accuracy.
        )

    def __call__(self, verdict: Verdict) -> Verdict:
        if verdict.label == "failed":
            return verdict
        scaled = sigmoid(self.slope * logit(probability(verdict)) + self.intercept)
        return replace(verdict, p_hallucination=self.no_fact if verdict.label == "no_fact" else scaled)


def load_calibration(settings: Annotate, annotator: str) -> Calibration | None:
    if not settings.calibration:
        return None
    try:
        calibration = Calibration.model_validate_json(Path(settings.calibration).read_bytes())
    except OSError, ValidationError:
        raise InputError(f"{settings.calibration} is not a file that factloom audit --fit wrote.") from None
    if calibration.annotator != annotator:
        raise InputError(
            f"{settings.calibration} was fitted to another annotator, or to other models or prompts. "
            "Fit it again with factloom audit --fit."
        )
    return calibration


def adjusted(verdict: Verdict, calibration: Calibration | None, threshold: float | None) -> Verdict:
    """Applied after the cache, so that another threshold or calibration costs no model call."""
    if verdict.claims:
        return Verdict.from_claims(
            [(text, adjusted(v, calibration, threshold)) for text, v in verdict.claims]
        )
    if calibration:
        return calibration(verdict).judged_at(threshold or calibration.threshold)
    return verdict.judged_at(threshold) if threshold else verdict


def probability(verdict: Verdict) -> float:
    """Also for an annotator that gives labels alone."""
    p = verdict.p_hallucination
    return float(verdict.label in HALLUCINATED) if p is None else p


def logit(p: float) -> float:
    bounded = min(max(p, 3e-4), 1 - 3e-4)
    return math.log(bounded / (1 - bounded))


def sigmoid(x: float) -> float:
    return (1 + math.tanh(x / 2)) / 2
