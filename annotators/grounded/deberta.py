"""A DeBERTa-v3 classifier's logits, without the work that short inputs do not need.

transformers projects all 512 relative positions again for each batch, and multiplies each token by all of them.
Here they are projected once and cut to the distances that occur, and for its own logits the last layer computes only
the first token.
"""

from typing import Any

import torch
from torch import Tensor


@torch.no_grad()
def own_pass(model: Any) -> Deberta | None:
    """None unless it gives the logits that transformers does, whose inner layers it uses."""
    if not _is_deberta_v3(model):
        return None
    tokens = torch.arange(1, 25, device=model.device).view(2, 12)
    mask = (tokens < 21).long()
    try:
        logits = (own := Deberta(model))(tokens, mask)
    except AttributeError, TypeError, RuntimeError:
        return None
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.2
    return own if logits.allclose(model(tokens, mask).logits, 0, tolerance) else None


def _is_deberta_v3(model: Any) -> bool:
    config = model.config
    return (
        type(model).__name__ == "DebertaV2ForSequenceClassification"
        and getattr(config, "relative_attention", False)
        and getattr(config, "share_att_key", False)
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
        and not getattr(config, "conv_kernel_size", 0)
    )


class Deberta:
    @torch.no_grad()
    def __init__(self, model: Any) -> None:
        self._model, self._encoder = model, model.deberta.encoder
        self._heads: int = model.config.num_attention_heads
        table = self._encoder.get_rel_embedding()
        self._distances = len(table)
        self._positions = [
            (self._by_head(own.query_proj(table)), self._by_head(own.key_proj(table)))
            for own in (layer.attention.self for layer in self._encoder.layer)
        ]

    def __call__(self, input_ids: Tensor, attention_mask: Tensor, **other: Tensor) -> Tensor:
        hidden = self.layers(self.embed(input_ids, attention_mask, **other), attention_mask, first_only=True)
        return self._model.classifier(self.pooled(hidden))

    def embed(self, input_ids: Tensor, attention_mask: Tensor, **other: Tensor) -> Tensor:
        return self._model.deberta.embeddings(input_ids, mask=attention_mask, **other)

    def pooled(self, hidden: Tensor) -> Tensor:
        return self._model.pooler(hidden)

    def layers(
        self, hidden: Tensor, mask: Tensor, which: slice = slice(None), first_only: bool = False
    ) -> Tensor:
        """[batch, tokens, width] through some of the layers."""
        # For each asking and each seen token, the row of the table for their distance.
        rows = (self._encoder.get_rel_pos(hidden)[0] + self._distances // 2).clamp(0, self._distances - 1)
        used = slice(int(rows.min()), int(rows.max()) + 1)
        rows = rows - used.start
        padding = hidden.new_zeros(mask.shape).masked_fill(mask == 0, -torch.inf)
        for layer, (queries, keys) in zip(self._encoder.layer[which], self._positions[which], strict=True):
            asking = hidden[:, :1] if first_only and layer is self._encoder.layer[-1] else hidden
            attended = self._attend(
                layer.attention.self, asking, hidden, queries[used], keys[used], rows, padding
            )
            hidden = layer.attention.output(attended, asking)
            hidden = layer.output(layer.intermediate(hidden), hidden)
        return hidden

    def _attend(
        self,
        own: Any,
        asking: Tensor,
        seen: Tensor,
        position_queries: Tensor,
        position_keys: Tensor,
        rows: Tensor,
        padding: Tensor,
    ) -> Tensor:
        query = self._by_head(own.query_proj(asking))
        key, value = self._by_head(own.key_proj(seen)), self._by_head(own.value_proj(seen))
        rows, scale = rows[: asking.shape[1]], (3 * query.shape[-1]) ** -0.5
        scores = torch.einsum("bahw,bshw->bhas", query, key)
        scores += _by_distance(query, position_keys, rows)
        scores += _by_distance(key, position_queries, rows.T).mT
        weights = torch.add(padding[:, None, None], scores, alpha=scale).softmax(dim=-1)
        return torch.einsum("bhas,bshw->bahw", weights, value).flatten(2)

    def _by_head(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self._heads, -1))


def _by_distance(states: Tensor, positions: Tensor, rows: Tensor) -> Tensor:
    """[batch, heads, tokens, others]: each token's product with the position of each other token."""
    products = torch.einsum("bthw,dhw->bhtd", states, positions)
    return products.gather(-1, rows.expand(*products.shape[:2], -1, -1))
