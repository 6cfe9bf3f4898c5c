"""The few passages of a reference that bear on a claim."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...text.context import Statement, refers_back
from ...text.numbers import quantities
from ...text.reference import Reference
from ...text.words import terms

# Only BM25's best passages are embedded, so the cost of a claim does not grow with its reference.
_CANDIDATES = 6
_LEAST_GAIN = 0.4


class Budget(NamedTuple):
    """In passages, and in bytes."""

    passages: int
    most: int
    """Evidence stops growing here."""
    filled: tuple[int, int]
    """It is filled with what is merely close up to a twelfth of the reference, within these limits."""


BRIEF, FULL = Budget(2, 200, (0, 0)), Budget(6, 900, (330, 600))
# An NLI model that was not fitted to it loses the thread in passages that add nothing.
UNFILLED = Budget(3, 600, (0, 0))


def find_evidence(
    statements: Sequence[Statement],
    references: Sequence[Reference],
    embed: Callable[[list[str]], np.ndarray],
    budget: Budget,
) -> list[list[int]]:
    """For each statement, the numbers of its passages in the order of the document. A short reference is read whole."""
    found = {
        place: list(range(len(own.readable)))
        for place, own in enumerate(references)
        if own.size <= budget.filled[0]
    }
    asked = {
        place: f"{own.lead} {own.text}".strip() for place, own in enumerate(statements) if place not in found
    }
    candidates = {
        place: list(
            dict.fromkeys(
                references[place].search(terms(statements[place].text), _CANDIDATES)
                + references[place].search(terms(text), 2)
            )
        )
        for place, text in asked.items()
    }
    passages = dict.fromkeys(
        (references[place], number) for place, own in candidates.items() for number in own
    )
    unseen = [(reference, number) for reference, number in passages if number not in reference.vectors]
    vectors = embed([*asked.values(), *(reference.readable[number] for reference, number in unseen)])
    for (reference, number), vector in zip(unseen, vectors[len(asked) :], strict=True):
        reference.vectors[number] = vector
    for place, vector in zip(asked, vectors, strict=False):
        similarity = {
            number: float(references[place].vectors[number] @ vector) for number in candidates[place]
        }
        found[place] = _cover(statements[place].text, references[place], similarity, budget)
    return [found[place] for place in range(len(statements))]


def _cover(claim: str, reference: Reference, similarity: dict[int, float], budget: Budget) -> list[int]:
    """The closest passage, then those from anywhere that add most of the claim's remaining words and amounts."""

    def gain(number: int) -> float:
        held = sum(any(map(amount.holds, reference.quantities[number])) for amount in amounts)
        return held + sum(map(reference.rarity, sorted(wanted & reference.passage_terms[number])))

    def size(*more: int) -> int:
        return sum(reference.sizes[number] for number in (*chosen, *more))

    wanted, amounts = set(terms(claim)), [own for own in quantities(claim) if own.kind]
    total = len(amounts) + sum(map(reference.rarity, sorted(wanted))) or 1
    ranked = sorted(similarity, key=lambda number: -gain(number) / total - similarity[number])
    chosen = ranked[:1]
    while len(chosen) < budget.passages and size() < budget.most:
        wanted -= reference.passage_terms[chosen[-1]]
        amounts = [own for own in amounts if not any(map(own.holds, reference.quantities[chosen[-1]]))]
        options = [
            *similarity,
            *reference.search(sorted(wanted), 4),
            *(islice(reference.amounts.holding(amounts[0]), 2) if amounts else ()),
        ]
        best = max(options, key=lambda n: gain(n) and gain(n) + similarity.get(n, 0) / 2)
        if gain(best) < _LEAST_GAIN:
            break
        chosen.append(best)
    if chosen[0] and refers_back(reference.passages[chosen[0]]) and size() < budget.most:
        chosen = list({*chosen, chosen[0] - 1})
    for number in ranked[1:4]:
        if number not in chosen and size(number) <= np.clip(reference.size / 12, *budget.filled):
            chosen.append(number)
    return sorted(chosen)
