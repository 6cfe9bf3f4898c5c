"""A reference document, indexed once for all the claims that are checked against it."""

import logging
import math
from collections import Counter
from functools import cached_property, lru_cache

import numpy as np

from .numbers import Quantity, quantities
from .passages import passages, with_month_names
from .standalone import plain, resolve, subject_of
from .words import terms


class Reference:
    """`passages` are for quoting; `readable` are the same under their headings and with pronouns resolved."""

    def __init__(self, text: str, topic: str = "", question: str = "") -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets DEBUG for itself.
        both = list(dict.fromkeys(passages(text))) or [(text, text)]
        self.passages = [quoted for quoted, _ in both]
        subject = subject_of(topic, question, self.passages[0])
        self.readable = [resolve(plain(with_month_names(read)), subject) for _, read in both]
        # In bytes, which follow tokens more closely than characters do in Chinese.
        self.sizes = [len(passage.encode(errors="replace")) for passage in self.readable]
        self.size = sum(self.sizes)
        passage_terms = [terms(passage) for passage in self.readable]
        self.passage_terms = [set(found) for found in passage_terms]
        self._frequency = Counter(term for found in self.passage_terms for term in found)
        self.terms = set(self._frequency)
        self.term_pairs = {pair for found in passage_terms for pair in zip(found, found[1:], strict=False)}
        self.vectors: dict[int, np.ndarray] = {}
        self._index = bm25s.BM25()
        self._index.index([found or ["-"] for found in passage_terms], show_progress=False)

    @cached_property
    def quantities(self) -> list[list[Quantity]]:
        """Those of each passage."""
        return [quantities(passage) for passage in self.readable]

    def rarity(self, term: str) -> float:
        """1 for a term found in at most one passage, falling towards 0 for one found in all."""
        count = len(self.passages) + 1
        return math.log(count / max(self._frequency[term], 1)) / math.log(count)

    def search(self, query: list[str], limit: int) -> list[int]:
        """The best passages by BM25; where few match, the earliest fill the list."""
        known = [term for term in dict.fromkeys(query) if term in self.terms]
        scores = self._index.get_scores(known) if known else np.zeros(len(self.passages))
        return np.argsort(-scores, kind="stable")[:limit].tolist()

    def excerpt(self, query: str, characters: int) -> str:
        """As many of the best passages as fit, in the order of the document."""
        chosen = []
        for number in self.search(terms(query), len(self.passages)):
            characters -= len(self.passages[number]) + 1
            if characters < 0 and chosen:
                break
            chosen.append(number)
        return " ".join(self.passages[number] for number in sorted(chosen))


# Sentences arrive grouped by reference, so a few indexes at a time are enough.
indexed = lru_cache(maxsize=8)(Reference)
