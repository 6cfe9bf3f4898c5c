"""What a check gives."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from html import escape
from statistics import fmean
from typing import Any

from ..schemas.tables import Label
from ..text.words import pieces
from .marks import MARKS

# Translucent, so that they suit a notebook in either theme.
_COLOURS = {
    "supported": "#2e8b5733",
    "contradicted": "#c93c3744",
    "unverifiable": "#e0a52644",
    "failed": "#8e55c244",
}
_SHOWN = 50


@dataclass(frozen=True)
class CheckedSentence:
    text: str
    start: int
    end: int
    label: Label
    p_hallucination: float | None
    wrong_words: list[dict[str, int]]
    """Each has `start` and `end`. All offsets are into the response."""
    evidence: list[str]
    note: str | None


@dataclass(frozen=True)
class Checked:
    response: str
    score: float | None
    """None if the response is empty, or if most of it could not be judged."""
    outcome: str | None
    """`right`, `declined` or `wrong`, where that is known."""
    sentences: list[CheckedSentence]
    question: str
    id: str | None

    def _repr_html_(self) -> str:
        text = " ".join(self._marked())
        return f'<div><b>{escape(self.heading)}</b> {escape(self.question)}<p dir="auto">{text}</p></div>'

    @property
    def heading(self) -> str:
        return ", ".join(
            filter(None, ["No score" if self.score is None else f"Score {self.score:.2f}", self.outcome])
        )

    def _marked(self) -> Iterator[str]:
        for own in self.sentences:
            words = "".join(
                ("<b><u>{}</u></b>" if is_wrong else "{}").format(escape(self.response[start:end]))
                for start, end, is_wrong in pieces(own.start, own.end, own.wrong_words)
            )
            title = escape("\n".join([own.label, *filter(None, [own.note]), *own.evidence]))
            colour = _COLOURS.get(own.label, "none")
            yield f'<span style="background: {colour}" title="{title}">{MARKS[own.label]} {words}</span>'


class Checks(list[Checked]):
    @property
    def score(self) -> float:
        """The mean. A response without a score counts as 0, so that it is never an advantage."""
        return fmean([own.score or 0 for own in self] or [0])

    def as_json(self) -> dict[str, Any]:
        return {"score": self.score, "responses": list(map(asdict, self))}

    def _repr_html_(self) -> str:
        more = f" The first {_SHOWN} are shown." * (len(self) > _SHOWN)
        heading = f"<p>Mean score {self.score:.2f} over {len(self)} responses.{more}</p>"
        return heading + "".join(own._repr_html_() for own in self[:_SHOWN])
