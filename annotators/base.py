"""What every annotator takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ..schemas.config import Config
from ..schemas.tables import Label


@dataclass(frozen=True, slots=True)
class Sentence:
    text: str
    reference: str
    question: str = ""
    topic: str = ""
    subject: str = ""
    """Whom the response is about, for resolving pronouns. May be empty."""


@dataclass(frozen=True, slots=True)
class Verdict:
    label: Label
    p_hallucination: float | None = None
    evidence: list[str] = field(default_factory=list)
    note: str | None = None
    """Why the label is `failed`, or anything else worth keeping."""
    passing: bool = False
    """The cause of a failure may pass, so the next run tries again."""
    claims: list[tuple[str, "Verdict"]] = field(default_factory=list)

    def columns(self) -> dict[str, Any]:
        return {"label": self.label, "p_hallucination": self.p_hallucination, "evidence": self.evidence}


Verdicts = Iterator[tuple[int, Verdict]]


class Annotator(ABC):
    """Load models when `annotate` first needs them: a run with nothing new never calls it."""

    def __init__(self, config: Config) -> None:
        self.config, self.settings = config, config.annotate

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """All that determines a verdict, besides the sentence."""

    @abstractmethod
    def annotate(self, sentences: Sequence[Sentence]) -> Verdicts:
        """Each sentence's index and verdict, in any order. Those with one reference come together."""

    def close(self) -> None:  # noqa: B027
        """Give back memory and GPUs."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
