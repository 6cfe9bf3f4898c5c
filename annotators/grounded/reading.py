"""What the checker is shown: the evidence, the claim, and for each word of the claim where else it occurs."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...text.context import Statement
from ...text.numbers import quantities
from ...text.reference import Reference
from ...text.words import terms, word_spans


class Flag(IntEnum):
    """The model sees a few passages, and cannot convert units. These tell it the rest; it learns their worth."""

    OTHER, ECHOED, LEAD = 0, 1, 2
    FUNCTION, IN_EVIDENCE, NEWLY_JOINED, IN_REFERENCE, IN_QUESTION, NOWHERE = 3, 4, 5, 6, 7, 8
    VALUE_IN_EVIDENCE, VALUE_IN_REFERENCE, VALUE_NOWHERE = 9, 10, 11


class Reading(NamedTuple):
    premise: str
    hypothesis: str
    """The statement's lead, then its text."""
    premise_flags: np.ndarray
    hypothesis_flags: np.ndarray
    """A flag for each character."""


def reading_of(statement: Statement, reference: Reference, numbers: list[int], asked: str) -> Reading:
    claim = statement.text
    flags = np.full(len(claim), Flag.FUNCTION, np.int8)
    shown = set().union(*(reference.passage_terms[number] for number in numbers))
    given, previous = set(terms(f"{asked} {statement.lead}")), None
    for start, end, term in _terms(claim):
        if term in shown:
            joined = previous is None or (previous, term) in reference.term_pairs
            flags[start:end] = Flag.IN_EVIDENCE if joined else Flag.NEWLY_JOINED
        else:
            flags[start:end] = (
                Flag.IN_REFERENCE
                if term in reference.terms
                else Flag.IN_QUESTION
                if term in given
                else Flag.NOWHERE
            )
        previous = term

    spellings: dict[tuple[int, int], str] = {}
    for amount in quantities(claim):
        if (spelling := claim[amount.start : amount.end]).lower() in ("one", "一"):
            continue  # Mostly no count: "one of the first".
        places = [
            (number, own) for number in numbers for own in reference.quantities[number] if amount.holds(own)
        ]
        anywhere = places or any(True for _ in reference.amounts.holding(amount))
        flags[amount.start : amount.end] = (
            Flag.VALUE_IN_EVIDENCE if places else Flag.VALUE_IN_REFERENCE if anywhere else Flag.VALUE_NOWHERE
        )
        if not any(spelling in reference.readable[number] for number, _ in places):
            # Never with a unit that the reference does not give: "Capital One (a week) Arena".
            spellings |= {(n, own.end): spelling for n, own in places[:2] if own.kind or not amount.kind}

    # An equal value is also given in the claim's spelling: "2,500 metres (2.5 km)".
    passages = {number: reference.readable[number] for number in numbers}
    for (number, end), spelling in sorted(spellings.items(), reverse=True):
        passages[number] = f"{passages[number][:end]} ({spelling}){passages[number][end:]}"
    premise, stated = " ".join(passages.values()), set(terms(claim))
    echoed = np.zeros(len(premise), np.int8)
    for start, end, term in _terms(premise):
        echoed[start:end] = Flag.ECHOED * (term in stated)
    lead = f"{statement.lead} " if statement.lead else ""
    return Reading(
        premise, lead + claim, echoed, np.concatenate([np.full(len(lead), Flag.LEAD, np.int8), flags])
    )


def _terms(text: str) -> list[tuple[int, int, str]]:
    return [(start, end, term) for start, end in word_spans(text) if (term := _term(text[start:end]))]


@lru_cache(maxsize=100_000)
def _term(word: str) -> str:
    return "".join(terms(word))
