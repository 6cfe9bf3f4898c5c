"""What we have fitted on top of a DeBERTa-v3 NLI model. benchmarks/fit_grounded.py fits it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .deberta import Deberta
from .reading import Flag

FROZEN = slice(0, 6)
TUNED = slice(6, None)
_RANK = 8


class Logits(NamedTuple):
    wrong: Tensor
    contradicts: Tensor
    """Given that it is wrong."""
    no_claim: Tensor
    tokens: Tensor
    """[batch, tokens]: whether each token of the claim is wrong."""


class Adapter(nn.Module):
    """LoRA (arXiv 2106.09685) on the upper layers, an embedding of each token's flag below them, and the heads."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        width, linear = model.config.hidden_size, list(linear_layers(model))
        self.down = nn.ParameterList(
            torch.randn(_RANK, own.in_features) / own.in_features**0.5 for own in linear
        )
        self.up = nn.ParameterList(torch.zeros(own.out_features, _RANK) for own in linear)
        self.flags = nn.Parameter(torch.zeros(len(Flag), width))
        self.flag_bias = nn.Parameter(torch.zeros(len(Flag)))
        self.sentence, self.token, self.no_claim = (
            nn.Linear(width, 2),
            nn.Linear(width, 1),
            nn.Linear(width, 1),
        )
        self.from_tokens = nn.Linear(2, 1)

    def forward(self, deberta: Deberta, hidden: Tensor, mask: Tensor, flags: Tensor) -> Logits:
        """`hidden` is [batch, tokens, width], from the frozen layers."""
        hidden = deberta.layers(hidden + self.flags[flags].to(hidden.dtype), mask, TUNED)
        pooled, hidden = deberta.pooled(hidden).float(), hidden.float()
        claim = flags > Flag.LEAD
        share = claim / claim.sum(dim=1, keepdim=True).clamp(min=1)
        tokens = (self.token(hidden)[..., 0] + self.flag_bias[flags]).masked_fill(~claim, -30)
        summary = torch.stack([tokens.logsumexp(dim=1), (tokens * share).sum(dim=1)], dim=1)
        wrong, contradicts = self.sentence(pooled).unbind(dim=1)
        no_claim = self.no_claim((hidden * share[..., None]).sum(dim=1))[:, 0]
        return Logits(wrong + self.from_tokens(summary)[:, 0], contradicts, no_claim, tokens)

    @torch.no_grad()
    def merge_into(self, model: Any) -> None:
        for layer, down, up in zip(linear_layers(model), self.down, self.up, strict=True):
            layer.weight.copy_(layer.weight.float() + up @ down)


def linear_layers(model: Any) -> Iterator[nn.Linear]:
    return (own for own in model.deberta.encoder.layer[TUNED].modules() if isinstance(own, nn.Linear))
