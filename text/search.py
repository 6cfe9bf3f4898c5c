"""BM25 over some texts' terms."""

import logging

import numpy as np


class Index:
    def __init__(self, texts: list[list[str]]) -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets DEBUG for itself.
        self._count, self._bm25 = len(texts), bm25s.BM25()
        self._bm25.index([terms or ["-"] for terms in texts], show_progress=False)

    def search(self, query: list[str], limit: int) -> list[int]:
        """The best texts; where few match, the earliest fill the list."""
        known = [term for term in dict.fromkeys(query) if term in self._bm25.vocab_dict]
        scores = self._bm25.get_scores(known) if known else np.zeros(self._count)
        least = np.partition(scores, -limit)[-limit] if limit < self._count else -np.inf
        above = np.flatnonzero(scores > least)
        best = np.concatenate(
            [above[np.argsort(-scores[above], kind="stable")], np.flatnonzero(scores == least)[:limit]]
        )
        return best[:limit].tolist()
