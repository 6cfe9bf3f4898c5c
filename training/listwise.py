"""Objectives over one list: `s` holds β times each response's log-ratio, `labels` its score in [0, 1]."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ..schemas.training import Train

_SINKHORN_ROUNDS, _SINKHORN_TOLERANCE = 50, 1e-6
_TINY = 1e-10


def gains(labels: Tensor, settings: Train) -> Tensor:
    return 2**labels - 1 if settings.gain == "exponential" else labels


def discounts(ranks: Tensor, settings: Train) -> Tensor:
    if settings.discount == "log":
        return 1 / torch.log2(1 + ranks)
    return 1 / ranks if settings.discount == "inverse" else ranks.rsqrt()


def neural_sort(s: Tensor, temperature: float) -> Tensor:
    """Row i is a soft choice of the response with the i-th highest score."""
    factors = len(s) + 1 - 2 * _places(s)
    spread = (s[:, None] - s[None, :]).abs().sum(dim=1)
    return ((factors[:, None] * s - spread) / temperature).softmax(dim=1)


def sinkhorn(matrix: Tensor) -> Tensor:
    for _ in range(_SINKHORN_ROUNDS):
        matrix = matrix / matrix.sum(dim=0, keepdim=True).clamp(min=_TINY)
        matrix = matrix / matrix.sum(dim=1, keepdim=True).clamp(min=_TINY)
        if (matrix.sum(dim=0) - 1).abs().max() < _SINKHORN_TOLERANCE:
            break
    return matrix


def opo(s: Tensor, labels: Tensor, settings: Train) -> Tensor:
    sorted_gains = sinkhorn(neural_sort(s, settings.sort_temperature)) @ gains(labels, settings)
    return -_normalised(sorted_gains, _places(s), labels, settings)


def pirank(s: Tensor, labels: Tensor, settings: Train) -> Tensor:
    sorted_gains = neural_sort(s, settings.sort_temperature) @ gains(labels, settings)
    return -_normalised(sorted_gains, _places(s), labels, settings)


def approx_ndcg(s: Tensor, labels: Tensor, settings: Train) -> Tensor:
    # The sum includes σ(0) = 1/2 for the response itself.
    ranks = 0.5 + torch.sigmoid(settings.approx_ndcg_alpha * (s[None, :] - s[:, None])).sum(dim=1)
    return -_normalised(gains(labels, settings), ranks, labels, settings)


def listmle(s: Tensor, labels: Tensor, settings: Train) -> Tensor:
    """Each response is picked from itself and those strictly worse, so that a tie is no preference."""
    rivals = (labels[None, :] < labels[:, None]) | torch.eye(len(s), dtype=torch.bool, device=s.device)
    return (s.masked_fill(~rivals, -torch.inf).logsumexp(dim=1) - s).sum()


def listnet(s: Tensor, labels: Tensor, settings: Train) -> Tensor:
    return -(labels.softmax(dim=0) * s.log_softmax(dim=0)).sum()


def bce(s: Tensor, labels: Tensor, settings: Train) -> Tensor:
    return binary_cross_entropy_with_logits(s, labels)


def lambda_weights(s: Tensor, labels: Tensor, settings: Train) -> Tensor:
    """LambdaRank's weight for each pair of responses, from their ranks under `s`."""
    gain = gains(labels, settings)
    # Equal scores, as at the first step, are ranked in the order of the list.
    discount = discounts(1 + s.argsort(descending=True, stable=True).argsort().to(s.dtype), settings)
    return (gain[:, None] - gain[None, :]).abs() * (discount[:, None] - discount[None, :]).abs()


def ndcg(s: Tensor, labels: Tensor, settings: Train) -> Tensor:
    """For the log. Responses with equal scores share their gains, so the order of a list earns nothing."""
    tied = (s[:, None] == s[None, :]).to(s.dtype)
    shared = tied @ gains(labels, settings) / tied.sum(dim=1)
    return _normalised(shared[s.argsort(descending=True)], _places(s), labels, settings)


def _places(s: Tensor) -> Tensor:
    return torch.arange(1, len(s) + 1, dtype=s.dtype, device=s.device)


def _normalised(gain: Tensor, ranks: Tensor, labels: Tensor, settings: Train) -> Tensor:
    best = gains(labels, settings).sort(descending=True).values @ discounts(_places(labels), settings)
    return gain @ discounts(ranks, settings) / best.clamp(min=_TINY)


LOSSES: dict[str, Callable[[Tensor, Tensor, Train], Tensor]] = {
    loss.__name__: loss for loss in (opo, pirank, approx_ndcg, listmle, listnet, bce)
}
