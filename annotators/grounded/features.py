"""What `grounded` measures about a claim, and how that becomes a verdict."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...store.files import read_json
from ...text.numbers import quantities, values
from ...text.swaps import has_swap
from ...text.words import terms
from ..base import Sentence, Verdict
from ..calibration import logit, sigmoid
from .evidence import Evidence
from .facts import particulars

WEIGHTS = Path(__file__).parent / "data" / "weights.json"
# NLI models also call a claim contradicted when the evidence is merely about something else.
_RELATED = 0.6


class Measured(NamedTuple):
    features: dict[str, float]
    """The inputs of the fitted model."""
    objection: str | None
    """A reason why no amount of word overlap makes the claim supported."""
    contradicts: bool
    evidence: list[str]

    def verdict(self) -> Verdict:
        fitted = weights()
        p = sigmoid(fitted["bias"] + sum(fitted[name] * value for name, value in self.features.items()))
        # Such claims are too rare in labelled data to be learnt from it, but training would find them.
        p = max(p, 0.55 + p / 4) if self.objection else p
        return Verdict.from_probability(p, self.contradicts, self.evidence, self.objection)


def measure(claim: str, sentence: Sentence, evidence: Evidence, support: float, against: float) -> Measured:
    """`support` and `against` are the checker's probabilities; `against` is NaN if it has two classes."""
    reference, passages = evidence.reference, evidence.readable
    ordered = terms(claim)
    stated = {t for t in ordered if not t[0].isdigit()} - set(
        terms(f"{sentence.question} {sentence.subject}")
    )
    found = set().union(*(reference.passage_terms[number] for number in evidence.numbers))
    pairs = list(zip(ordered, ordered[1:], strict=False))
    shown = values(" ".join(passages))
    unmatched = [quantity for quantity in quantities(claim) if not quantity.holds(shown)]
    share_missing = len(stated - found) / max(len(stated), 1)
    pairs_missing = sum(pair not in reference.term_pairs for pair in pairs) / max(len(pairs), 1)
    if math.isnan(against):  # Refusing a claim whose words are all there comes close to contradicting it.
        against = (1 - support) * max(1 - 2 * share_missing, 0.02)
    swapped = any(has_swap(claim, passage) for passage in passages)
    known = reference.values | values(sentence.subject)
    objections = {
        "two names or numbers have changed places": swapped,
        "a number is not in the reference": any(not quantity.holds(known) for quantity in unmatched),
        "the checker finds a conflict": against > 0.5,
        "the reference does not put these words together": support < 0.5 and pairs_missing >= 0.75,
        "it names nothing, and the checker finds no support": support < 0.05 and not particulars(sentence),
    }
    other_number = bool(unmatched and shown) and share_missing < 0.2 and support < 0.5
    return Measured(
        {
            "share_missing": share_missing,
            "pairs_missing": pairs_missing,
            "numbers_missing": math.log1p(len(unmatched)),
            "similarity": evidence.similarity,
            "support": logit(support),
            "contradiction": logit(against),
        },
        next((reason for reason, holds in objections.items() if holds), None),
        bool(
            swapped
            or other_number
            or against > 0.5
            and (evidence.similarity > _RELATED or share_missing < 0.3)
        ),
        evidence.quoted,
    )


@cache
def weights() -> dict[str, float]:
    return read_json(WEIGHTS)
