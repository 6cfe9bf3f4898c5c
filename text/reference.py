"""A reference document, indexed once for all the claims that are checked against it."""

import math
from collections import Counter
from functools import cached_property, lru_cache

import numpy as np

from .numbers import Amounts, Quantity, quantities
from .passages import passages, with_month_names
from .search import Index
from .standalone import plain, referents, resolve, subject_of
from .words import terms

_LONG = 20_000


class Reference:
    """`passages` are for quoting; `readable` are the same under their headings and with pronouns resolved."""

    def __init__(self, text: str, subject: str = "") -> None:
        both = _passages(text)
        self.passages = [quoted for quoted, _ in both]
        texts = [plain(with_month_names(read)) for _, read in both]
        self.readable = list(map(resolve, texts, referents(texts, subject), strict=True))
        # In bytes, which follow tokens more closely than characters do in Chinese.
        self.sizes = [len(passage.encode(errors="replace")) for passage in self.readable]
        self.size = sum(self.sizes)
        passage_terms = [terms(passage) for passage in self.readable]
        self.passage_terms = [set(found) for found in passage_terms]
        self._frequency = Counter(term for found in self.passage_terms for term in found)
        self.terms = set(self._frequency)
        self.term_pairs = {pair for found in passage_terms for pair in zip(found, found[1:], strict=False)}
        self.vectors: dict[int, np.ndarray] = {}
        self.search = Index(passage_terms).search

    @cached_property
    def quantities(self) -> list[list[Quantity]]:
        """Those of each passage."""
        return [quantities(passage) for passage in self.readable]

    @cached_property
    def amounts(self) -> Amounts:
        return Amounts(self.quantities)

    def rarity(self, term: str) -> float:
        """1 for a term found in at most one passage, falling towards 0 for one found in all."""
        count = len(self.passages) + 1
        return math.log(count / max(self._frequency[term], 1)) / math.log(count)

    def excerpt(self, query: str, characters: int) -> str:
        """As many of the best passages as fit, in the order of the document."""
        chosen = []
        for number in self.search(terms(query), len(self.passages)):
            characters -= len(self.passages[number]) + 1
            if characters < 0 and chosen:
                break
            chosen.append(number)
        return " ".join(self.passages[number] for number in sorted(chosen))


def subject_for(text: str, topic: str, question: str) -> str:
    """A long document may serve many questions, and is about none of them in particular."""
    return subject_of(topic, question if len(text) < _LONG else "", _passages(text)[0][0])


def indexed(text: str, topic: str = "", question: str = "") -> Reference:
    return _indexed(text, subject_for(text, topic, question))


# Sentences arrive grouped by reference, so a few at a time are enough.
_indexed = lru_cache(maxsize=8)(Reference)


@lru_cache(maxsize=8)
def _passages(text: str) -> list[tuple[str, str]]:
    return list(dict.fromkeys(passages(text))) or [(text, text)]
