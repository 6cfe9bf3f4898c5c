"""A reference document, indexed once for all the claims that are checked against it."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from .numbers import values
from .sentences import split_sentences
from .standalone import plain, resolve, subject_of
from .words import terms

# Tables and scraped pages have "sentences" of any length; evidence has to fit a checker's window.
_PASSAGE_CHARACTERS = 400


class Reference:
    """`passages` are verbatim, for quoting; `readable` are the same with pronouns resolved, for models."""

    def __init__(self, text: str, topic: str = "", question: str = "") -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets DEBUG for itself.
        self.passages = list(dict.fromkeys(_passages(text))) or [text]
        subject = subject_of(topic, question, self.passages[0])
        self.readable = [resolve(plain(passage), subject) for passage in self.passages]
        passage_terms = [terms(passage) for passage in self.readable]
        self.passage_terms = [set(found) for found in passage_terms]
        self._frequency = Counter(term for found in self.passage_terms for term in found)
        self.terms = set(self._frequency)
        self.term_pairs = {pair for found in passage_terms for pair in zip(found, found[1:], strict=False)}
        self.values = values(" ".join(self.readable))
        self.vectors: dict[int, np.ndarray] = {}
        self._index = bm25s.BM25()
        self._index.index([found or ["-"] for found in passage_terms], show_progress=False)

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


def _passages(text: str) -> Iterator[str]:
    for start, end in split_sentences(text):
        while end - start > _PASSAGE_CHARACTERS:
            earliest, latest = start + _PASSAGE_CHARACTERS // 2, start + _PASSAGE_CHARACTERS
            breaks = (text.rfind(mark, earliest, latest) for mark in ("; ", ", ", "，", " "))
            cut = next((at + 1 for at in breaks if at >= 0), latest)
            yield text[start:cut].strip()
            start = cut
        yield text[start:end].strip()
