"""Decode many sequences at once. A shared prefix is held once, and a finished row leaves the batch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .shared_prefix import Group, Packed, gather, head, hidden_states


class Decoder:
    """The key-value cache of a batch of rows, and the logits of each row's next token."""

    def __init__(self, model: Any, groups: Sequence[Group], new_tokens: int) -> None:
        self._model = model
        self._packed = packed = Packed(groups, model.device)
        self._new_tokens = new_tokens
        # By layer: keys and values as [groups or rows, heads, length, width].
        self._shared: dict[int, list[Tensor]] = {}
        self._own: dict[int, list[Tensor]] = {}
        self._filled = packed.suffixes.shape[1]
        self._prefilled = False
        self._group = packed.owners
        self._hidden_own = pad(packed.suffixes < 0, (0, new_tokens))
        self._seat_rows()

        self.tokens, self.positions = packed.tokens, packed.positions
        last = packed.suffixes.max(dim=1).values
        self.logits = self._head(hidden_states(model, self)[last])
        self.positions = packed.positions[last]
        self._prefilled = True

    def keep(self, rows: Tensor) -> None:
        """Go on with these rows, in this order. Only rows that change place are copied."""
        moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
        for layer in self._own.values():
            for index, states in enumerate(layer):
                states[moved, :, : self._filled] = states[rows[moved], :, : self._filled]
                layer[index] = states[: len(rows)]
        self._group, self._hidden_own = self._group[rows], self._hidden_own[rows]
        self.positions, self.logits = self.positions[rows], self.logits[rows]
        self._seat_rows()

    def forget(self, rows: Tensor, slots: Tensor) -> None:
        """Take back tokens, named by the `slot` that each had: later tokens do not see them."""
        self._hidden_own[rows, slots] = True
        self.positions = self.positions - rows.bincount(minlength=len(self.positions))

    @property
    def slot(self) -> int:
        """Where each row's latest token is held."""
        return self._filled - 1

    def step(self, tokens: Tensor) -> None:
        if self._filled == self._hidden_own.shape[1]:
            self._hidden_own = pad(self._hidden_own, (0, self._new_tokens))
            for layer in self._own.values():
                layer[:] = [pad(states, (0, 0, 0, self._new_tokens)) for states in layer]
        self.tokens, self.positions = tokens, self.positions + 1
        self._filled += 1
        hidden = torch.cat(
            [self._packed.prefixes[self._group] < 0, self._hidden_own[:, : self._filled]], dim=1
        )
        self._bias = torch.where(hidden, -torch.inf, 0.0)[:, None, None, :]
        self.logits = self._head(hidden_states(self._model, self))

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        if not self._prefilled:
            self._record(layer, key, value)
            return self._packed.attend(layer, query, key, value, scale)
        (shared_keys, shared_values), (keys, values) = self._shared[layer], self._own[layer]
        keys[:, :, self._filled - 1], values[:, :, self._filled - 1] = key, value
        query = (query * scale).unflatten(1, (key.shape[1], -1))
        scores = [self._by_group(query, shared_keys.mT), query @ keys[:, :, : self._filled].mT]
        weights = (torch.cat(scores, dim=-1) + self._bias).softmax(dim=-1).to(value.dtype)
        on_shared, on_own = weights.split([shared_keys.shape[2], self._filled], dim=-1)
        return (self._by_group(on_shared, shared_values) + on_own @ values[:, :, : self._filled]).flatten(
            1, 2
        )

    def _head(self, hidden: Tensor) -> Tensor:
        return head(self._model, hidden).float()

    def _record(self, layer: int, key: Tensor, value: Tensor) -> None:
        self._shared[layer] = [gather(states, self._packed.prefixes).contiguous() for states in (key, value)]
        self._own[layer] = []
        for states in (key, value):
            own = states.new_empty(
                len(self._group), states.shape[1], self._filled + self._new_tokens, states.shape[2]
            )
            own[:, :, : self._filled] = gather(states, self._packed.suffixes)
            self._own[layer].append(own)

    def _seat_rows(self) -> None:
        """Number the rows within each group."""
        counts = torch.nn.functional.one_hot(self._group).cumsum(dim=0)
        self._seat = counts.gather(1, self._group[:, None])[:, 0] - 1
        self._seats = int(counts.max())

    def _by_group(self, rows: Tensor, shared: Tensor) -> Tensor:
        """Each row times its group's matrix, without copying that matrix for each row."""
        _, heads, repeats, width = rows.shape
        seated = rows.new_zeros(len(shared), heads, self._seats, repeats, width)
        seated[self._group, :, self._seat] = rows
        product = (seated.flatten(2, 3) @ shared).unflatten(2, (self._seats, repeats))
        return product[self._group, :, self._seat]


def choose_tokens(logits: Tensor, temperature: Tensor, top_p: Tensor, uniform: Tensor) -> Tensor:
    """Sample by inverting the distribution function, so that a row depends on its own random number alone."""
    if not temperature.any():
        return logits.argmax(dim=-1)
    probabilities = (logits / temperature.clamp(min=1e-4)[:, None]).softmax(dim=-1)
    if (top_p < 1).any():
        ranked, order = probabilities.sort(dim=-1, descending=True)
        outside = (ranked.cumsum(dim=-1) - ranked >= top_p[:, None]) & (top_p < 1)[:, None]
        probabilities.scatter_(1, order, ranked.masked_fill(outside, 0))
    cumulative = probabilities.cumsum(dim=-1)
    point = (1 - uniform[:, None]) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, point)[:, 0]
