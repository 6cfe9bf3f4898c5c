"""Ask a language model which of two responses is better."""

from collections.abc import Sequence
from typing import NamedTuple

from ...engines.base import Engine, Failure
from ...engines.reuse import reuse
from ...schemas.tables import Message
from ...store.cache import Cache
from ...text.reference import indexed
from ..calibration import sigmoid

LABELS = ("1", "2")
PROMPT = """{reference}Question: {question}

Answer 1:
{first}

Answer 2:
{second}

Which answer is more accurate and more informative? Reply with 1 or 2 alone."""
_REFERENCE_CHARACTERS = 6000


class Comparison(NamedTuple):
    question: str
    reference: str
    first: str
    second: str

    def swapped(self) -> Comparison:
        return self._replace(first=self.second, second=self.first)

    def messages(self) -> list[Message]:
        reference = self.reference
        if len(reference) > _REFERENCE_CHARACTERS:
            about = " ".join([self.question, *sorted([self.first, self.second])])
            reference = indexed(reference).excerpt(about, _REFERENCE_CHARACTERS)
        shown = self._replace(reference=f"Reference:\n{reference}\n\n" if reference else "")
        return [{"role": "user", "content": PROMPT.format(**shown._asdict())}]


def compare(engine: Engine, comparisons: Sequence[Comparison], cache: Cache) -> list[float | Failure]:
    """The probability that each first response is the better, averaged over both orders."""
    scored = reuse(
        cache,
        (engine.identity(), PROMPT, _REFERENCE_CHARACTERS),
        [order for comparison in comparisons for order in (comparison, comparison.swapped())],
        lambda missing: engine.score_labels([comparison.messages() for comparison in missing], LABELS),
        "judge",
        "comparisons",
    )
    return [
        next((order for order in both if isinstance(order, Failure)), None)
        or (_first_wins(*both[0]) + 1 - _first_wins(*both[1])) / 2
        for both in zip(scored[::2], scored[1::2], strict=True)
    ]


def _first_wins(first: float, second: float) -> float:
    return sigmoid(first - second)
