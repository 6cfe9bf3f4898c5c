"""A response's score from the labels of its sentences or claims."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..schemas.tables import HALLUCINATED, Row
from ..text.words import terms

# `informative` treats a response as if it also held one short unsupported sentence, so saying little scores low.
_PRIOR_WORDS = 5
_FACTSCORE_GAMMA = 10


@dataclass(frozen=True)
class Tally:
    """Every score is `scale` times the weight that is true, `certain` included."""

    facts: Sequence[Row]
    weights: Sequence[int]
    scale: float
    certain: int = 0

    @property
    def score(self) -> float:
        true = sum(
            w for fact, w in zip(self.facts, self.weights, strict=True) if fact["label"] == "supported"
        )
        return round(self.scale * (self.certain + true), 12)  # Rounded, so that equal shares tie.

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
        return (self.scale * (self.certain + np.arange(len(chances)))).round(12), chances


def tally(method: str, statements: Sequence[Row], question: str) -> Tally:
    """`statements` have text, label and p_hallucination. Failed ones count as neither true nor false."""
    facts = [row for row in statements if row["label"] == "supported" or row["label"] in HALLUCINATED]
    if method == "informative":
        weights = new_words(facts, question)
        return Tally(facts, weights, 1 / (sum(weights) + _PRIOR_WORDS))
    if method == "anah":
        asides = sum(row["label"] == "no_fact" for row in statements)
        return Tally(facts, [1] * len(facts), 1 / max(len(facts) + asides, 1), asides)
    count = max(len(facts), 1)
    return Tally(facts, [1] * len(facts), min(math.exp(1 - _FACTSCORE_GAMMA / count), 1) / count)


def new_words(facts: Sequence[Row], question: str) -> list[int]:
    """How many content words each statement adds. A repetition adds 0, and any other at least 1."""
    given = set(terms(question))
    said: set[str] = set()
    true: set[str] = set()
    false: set[frozenset[str]] = set()
    weights = []
    for fact in facts:
        found = frozenset(terms(fact["text"]))
        if fact["label"] == "supported":
            repeats = bool(true) and found <= true | given
            true |= found
        else:  # A falsehood can be new although its words are old: "She was not born in Oslo".
            repeats = found in false
            false.add(found)
        weights.append(0 if repeats else max(len(found - said - given), 1))
        said |= found
    return weights
