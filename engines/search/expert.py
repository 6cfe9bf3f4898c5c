"""The expert's log-probability of each particle's text, kept up to date as the text grows."""

from collections.abc import Callable, Sequence
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np
import torch

from ..hf.decoding import Decoder
from ..hf.shared_prefix import Group


class _Read(NamedTuple):
    token: int
    slot: int
    total: float
    """The log-probability of the text up to and with this token."""


class Expert:
    """`translate` gives the expert's tokens for the backbone's.

    With another tokenizer, a new piece of a word can change the tokens before it. Those are taken back from
    the cache, so the total is always that of the whole decoded text.
    """

    def __init__(
        self,
        model: Any,
        groups: Sequence[Group],
        new_tokens: int,
        translate: Callable[[list[int]], list[int]],
    ) -> None:
        self._decoder, self._translate = Decoder(model, groups, new_tokens), translate
        self._rows = [[_Read(suffix[-1], self._decoder.slot, 0.0)] for g in groups for suffix in g.suffixes]
        self._next = self._decoder.logits.log_softmax(dim=-1)

    @property
    def totals(self) -> np.ndarray:
        return np.array([row[-1].total for row in self._rows])

    def estimate(self, texts: list[list[list[int]]], fallback: np.ndarray) -> np.ndarray:
        """[rows, candidates]: what each candidate would add. Exact for one new token, and needs no pass."""
        tokens = np.full(fallback.shape, -1)
        for number, (row, candidates) in enumerate(zip(self._rows, texts, strict=True)):
            read = [entry.token for entry in row[1:]]
            for place, wanted in enumerate(map(self._translate, candidates)):
                if len(wanted) > len(read) and wanted[: len(read)] == read:
                    tokens[number, place] = wanted[len(read)]
        found = (
            self._next.gather(1, torch.from_numpy(tokens).clamp(min=0).to(self._next.device)).cpu().numpy()
        )
        return np.where(tokens >= 0, found, fallback)

    def follow(self, parents: torch.Tensor, texts: list[list[int]]) -> None:
        """Go on with these rows, and read each to the end of its text."""
        self._decoder.keep(parents)
        self._next = self._next[parents]
        self._rows = [list(self._rows[parent]) for parent in parents.tolist()]
        waiting: list[list[tuple[int, float | None]]] = []
        for number, (row, wanted) in enumerate(zip(self._rows, map(self._translate, texts), strict=True)):
            read: Any = [entry.token for entry in row[1:]]
            same = len(commonprefix([read, wanted]))
            waiting.append([(token, None) for token in wanted[same:]])
            if same < len(
                read
            ):  # The last token that stays is read again, for the probabilities that follow it.
                waiting[-1].insert(0, (row[same].token, row[same].total))
                self._forget([number] * len(row[same:]), [entry.slot for entry in row[same:]])
                del row[same:]
        for step in range(max(map(len, waiting))):
            self._read([queue[step] if step < len(queue) else None for queue in waiting])

    def _read(self, items: list[tuple[int, float | None] | None]) -> None:
        tokens = torch.tensor([item[0] if item else 0 for item in items], device=self._next.device)
        gains = self._next.gather(1, tokens[:, None])[:, 0].tolist()
        self._decoder.step(tokens)
        idle = [number for number, item in enumerate(items) if item is None]
        self._forget(idle, [self._decoder.slot] * len(idle))
        following = self._decoder.logits.log_softmax(dim=-1)
        following[idle] = self._next[idle]
        self._next = following
        for row, item, gain in zip(self._rows, items, gains, strict=True):
            if item:
                row.append(
                    _Read(item[0], self._decoder.slot, row[-1].total + gain if item[1] is None else item[1])
                )

    def _forget(self, rows: list[int], slots: list[int]) -> None:
        self._decoder.forget(*torch.tensor([rows, slots], dtype=torch.long, device=self._next.device))
