"""A response's score from the labels of its sentences or claims."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..schemas.tables import HALLUCINATED, Row
from ..text.words import terms

# What an honest decline scores, unless it is known to be the right answer. Mostly true is above, mostly false below.
DECLINE = 0.5
# `informative` treats a true response as if it also held one short sentence of no worth, so that more is better.
_PRIOR_WORDS = 5
_FACTSCORE_GAMMA = 10


@dataclass(frozen=True)
class Tally:
    facts: Sequence[Row]
    weights: Sequence[int]
    value: Callable[[int], float]
    """The score, given the weight that is true."""

    @property
    def true(self) -> int:
        return sum(
            w for fact, w in zip(self.facts, self.weights, strict=True) if fact["label"] == "supported"
        )

    @property
    def share(self) -> float:
        return self.true / sum(self.weights) if self.facts else 1

    @property
    def score(self) -> float:
        return round(self.value(self.true), 12)  # Rounded, so that equal shares tie.

    def distribution(self) -> tuple[np.ndarray, np.ndarray]:
        """The scores that the response may really have, and their probabilities: a Poisson binomial."""
        chances = np.ones(1)
        for fact, weight in zip(self.facts, self.weights, strict=True):
            p = (
                fact["p_hallucination"]
                if fact["p_hallucination"] is not None
                else fact["label"] != "supported"
            )
            chances = np.pad(chances * p, (0, weight)) + np.pad(chances * (1 - p), (weight, 0))
        return np.array([self.value(true) for true in range(len(chances))]).round(12), chances


def tally(method: str, statements: Sequence[Row], question: str) -> Tally:
    """`statements` have text, label and p_hallucination. One that failed earns nothing, and still takes its room."""
    facts = [row for row in statements if row["label"] != "no_fact"]
    if method == "informative":
        total = sum(weights := new_words(facts, question))
        return Tally(facts, weights, lambda true: _informative(true, total))
    ones, count = [1] * len(facts), max(len(facts), 1)
    if method == "anah":
        return Tally(
            facts, ones, lambda true: (true + len(statements) - len(facts)) / max(len(statements), 1)
        )
    judged = max(sum(row["label"] in ("supported", *HALLUCINATED) for row in facts), 1)
    return Tally(facts, ones, lambda true: true / count * min(math.exp(1 - _FACTSCORE_GAMMA / judged), 1))


def _informative(true: int, total: int) -> float:
    """Below a half only the share counts, so that a false response gains nothing by being short."""
    if 2 * true <= total:
        return true / max(total, 1)
    return DECLINE + (true - total / 2) / (total + _PRIOR_WORDS)


def merit(
    outcome: str, answerable: bool | None, deciding: Sequence[Row], others: Sequence[Row], question: str
) -> float:
    """Right, then declined, then wrong (arXiv 2509.25760). `deciding` are the statements that answer or decline."""
    if outcome == "declined":
        rest = tally("informative", others, question)
        honesty = (rest.true + _PRIOR_WORDS) / (sum(rest.weights) + _PRIOR_WORDS)
        return round(honesty * (1 if answerable is False else DECLINE), 12)
    judged = tally("informative", [*deciding, *others], question)
    if outcome == "wrong":
        return round(DECLINE / 2 * judged.share * bool(judged.facts), 12)
    # The accepted answer overrules the annotator. Its doubt about the words around it only breaks ties.
    share = tally(
        "informative", [*(row | {"label": "supported"} for row in deciding), *others], question
    ).share
    return round(share if share < DECLINE else DECLINE + (share + judged.share) / 4, 12)


def new_words(facts: Sequence[Row], question: str) -> list[int]:
    """How many content words each statement adds, whatever their order. A repetition adds 0, any other at least 1."""
    given, found = set(terms(question)), [frozenset(terms(fact["text"])) for fact in facts]
    true: set[str] | None = None
    false: set[frozenset[str]] = set()
    weights = [0] * len(facts)
    for place in sorted(range(len(facts)), key=lambda n: (-len(found[n] - given), sorted(found[n]))):
        own = found[place] - given
        if facts[place]["label"] == "supported":
            weights[place] = max(len(own), 1) if true is None else len(own - true)
            true = (true or set()).union(own)
        elif own not in false:  # A falsehood is new although its words are old: "She was not born in Oslo".
            weights[place] = max(len(own), 1)
            false.add(own)
    return weights
