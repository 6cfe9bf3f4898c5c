"""What every annotator takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from inspect import getfile
from pathlib import Path
from typing import Any, Self, get_args

from ..engines.base import Failure
from ..schemas.config import Config
from ..schemas.errors import FactloomError
from ..schemas.tables import Label
from ..store.keys import file_digest

_WORST_FIRST = ("contradicted", "unverifiable", "failed", "supported", "no_fact")


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    reference: str
    question: str = ""
    topic: str = ""
    subject: str = ""
    """Whom its pronoun stands for, or else whom the response is about. Empty if that is in doubt."""
    lead: str = ""
    """The question, heading, table header or sentence that it depends on, if any."""
    is_frame: bool = False
    """It is a heading, a table's header or code."""


@dataclass(frozen=True, slots=True)
class Verdict:
    label: Label
    p_hallucination: float | None = None
    evidence: list[str] = field(default_factory=list)
    note: str | None = None
    """Why the label is `failed`, or anything else worth keeping."""
    passing: bool = False
    """The cause of a failure may pass, so the next run tries again."""
    claims: list[tuple[str, Verdict]] = field(default_factory=list)
    contradicts: bool = False
    """If a stricter threshold takes this sentence for a hallucination, it is `contradicted`."""
    marked: list[tuple[int, int]] = field(default_factory=list)
    """The offsets in the sentence of the words that are wrong, if it is taken for a hallucination."""

    def __post_init__(self) -> None:
        p = self.p_hallucination
        if self.label not in get_args(Label) or not (p is None or 0 <= p <= 1):
            raise FactloomError(
                f"A verdict needs a label among {', '.join(get_args(Label))}, and a probability from 0 to 1 "
                f"or None; got {self.label!r} and {p!r}."
            )
        if self.marked:
            object.__setattr__(self, "marked", sorted((int(start), int(end)) for start, end in self.marked))
        object.__setattr__(self, "p_hallucination", None if p is None else float(p))

    @classmethod
    def from_probability(
        cls, p: float, contradicts: bool, evidence: list[str], note: str | None = None
    ) -> Verdict:
        return cls("supported", p, evidence, note, contradicts=bool(contradicts)).judged_at(0.5)

    @classmethod
    def from_claims(cls, claims: list[tuple[str, Verdict]]) -> Verdict:
        """A sentence is as good as its worst claim, and is not supported while one is unjudged."""
        verdicts = [verdict for _, verdict in claims]
        worst = min(verdicts, key=lambda v: (_WORST_FIRST.index(v.label), -(v.p_hallucination or 0)))
        evidence = list(dict.fromkeys(passage for verdict in verdicts for passage in verdict.evidence))
        known = [v.p_hallucination for v in verdicts if v.p_hallucination is not None]
        return replace(
            worst,
            p_hallucination=None if worst.label == "failed" else max(known, default=None),
            evidence=evidence,
            claims=claims,
            marked=[],
            passing=any(verdict.passing for verdict in verdicts),
        )

    @classmethod
    def from_failure(cls, failure: Failure) -> Verdict:
        """What a server could not give is never kept, whatever its reason."""
        passing = failure.reason != "prompt_too_long"
        return cls("failed", note=f"{failure.reason}: {failure.detail}", passing=passing)

    def judged_at(self, threshold: float) -> Verdict:
        if self.p_hallucination is None or self.label in ("no_fact", "failed"):
            return self
        wrong = "contradicted" if self.contradicts or self.label == "contradicted" else "unverifiable"
        return replace(self, label=wrong if self.p_hallucination >= threshold else "supported")

    def columns(self) -> dict[str, Any]:
        return {"label": self.label, "p_hallucination": self.p_hallucination, "evidence": self.evidence}


type Verdicts = Iterator[tuple[int, Verdict]]


class Annotator(ABC):
    """Load models when `annotate` first needs them: a run with nothing new never calls it."""

    reads_in_place = False
    """Whether it is given `lead` and `is_frame`. A sentence is then judged once for each place that it has."""

    def __init__(self, config: Config) -> None:
        self.config, self.settings = config, config.annotate

    def identity(self) -> dict[str, Any]:
        """All that determines a verdict, besides the sentence. By default, the code and its options."""
        code = file_digest(Path(getfile(type(self))))
        return {"class": type(self).__qualname__, "code": code, "options": self.settings.options}

    def judged_by(self) -> str:
        """The model or the code that decides. Two annotators that share it share their blind spots."""
        return f"{type(self).__module__}:{type(self).__qualname__}"

    def languages(self) -> list[str] | None:
        """Those that it can judge, or None for any."""
        return self.settings.languages

    def gpus(self) -> int:
        """How many one copy of it takes. With 1 or more, a machine with more GPUs runs several copies."""
        return 0

    @abstractmethod
    def annotate(self, sentences: Sequence[Sentence]) -> Verdicts:
        """Each sentence's index and verdict, in any order. Those with one reference come together."""

    def close(self) -> None:  # noqa: B027
        """Give back memory and GPUs."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
