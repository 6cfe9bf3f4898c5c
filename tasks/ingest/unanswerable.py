"""Ask some questions again with passages that lack the answer, so that the model can learn when to decline."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...store.keys import key
from ...text.words import contains
from .question import Question

SHARE = 0.25
# With fewer rows, a few made ones would teach nothing and only confuse a first try.
_LEAST_ROWS = 20
_NEIGHBOURS = 20


def unanswerable(
    questions: Mapping[str, Question], sides: Mapping[str, str], share: float | None
) -> Iterator[tuple[str, Question]]:
    """Each with the name of the question that it is made from. Passages stay on their side of the split."""
    usable = {
        name: own for name, own in questions.items() if own.passages and not (own.in_chat or own.hidden)
    }
    if share is None:
        has_some = any(own.answers == [] for own in questions.values())
        share = 0 if has_some or len(usable) < _LEAST_ROWS else SHARE
    by_side = defaultdict(list)
    for name in sorted(usable, key=lambda name: usable[name].topic):
        by_side[sides[name]].append(name)
    for names in by_side.values():
        for place, name in enumerate(names):
            own = usable[name]
            if own.answers != [] and not own.scored and is_chosen(name, share):
                # Neighbours are mostly on the same topic, which makes them hard to tell from the right passage.
                others = [usable[names[(place + step) % len(names)]] for step in range(1, _NEIGHBOURS + 1)]
                if made := _without_answer(own, others):
                    yield name, made


def is_chosen(name: str, share: float) -> bool:
    return int(key("unanswerable", name), 16) / 2**128 < share


def _without_answer(own: Question, others: Sequence[Question]) -> Question | None:
    def lacking(passages: list[str] | None) -> list[str]:
        return [
            text for text in passages or [] if not any(contains(text, answer) for answer in own.answers or [])
        ]

    if own.answers and (kept := lacking(own.passages)) and kept != own.passages:
        # As many as before, or a model could learn to decline by counting them.
        spare = dict.fromkeys([*kept, *(text for other in others for text in lacking(other.passages))])
        return replace(own, passages=list(spare)[: len(own.passages or [])], answers=[], origin="withheld")
    for other in others:
        if swapped := [text for text in lacking(other.passages) if text not in (own.passages or [])]:
            # Without accepted answers, the reader decides whether these passages hold one after all.
            return replace(own, passages=swapped, answers=own.answers and [], origin="swapped")
    return None
