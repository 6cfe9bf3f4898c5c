"""Objectives over pairs. Each gives one loss for each pair."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ..schemas.training import Train


class Side(NamedTuple):
    """Sums over the counted tokens of one side of each pair."""

    policy: Tensor
    reference: Tensor
    tokens: Tensor

    @property
    def log_ratio(self) -> Tensor:
        return self.policy - self.reference

    @property
    def mean(self) -> Tensor:
        return self.policy / self.tokens.clamp(min=1)


class Pairs(NamedTuple):
    chosen: Side
    rejected: Side
    p: Tensor
    """The soft label."""
    kl: float = 0.0
    """KTO's estimate of how far the policy has moved."""

    @property
    def h(self) -> Tensor:
        return self.chosen.log_ratio - self.rejected.log_ratio

    @property
    def w(self) -> Tensor:
        return 2 * self.p - 1


def dpo(x: Pairs, s: Train) -> Tensor:
    return -logsigmoid(s.scale * x.h)


def cdpo(x: Pairs, s: Train) -> Tensor:
    return -x.p * logsigmoid(s.scale * x.h) - (1 - x.p) * logsigmoid(-s.scale * x.h)


def gdpo(x: Pairs, s: Train) -> Tensor:
    return -logsigmoid(s.scale * x.w * x.h)


def ipo(x: Pairs, s: Train) -> Tensor:
    """On each side's mean log-ratio, as in TRL: on sums, the target 1/2β would depend on length."""
    return (_mean_h(x) - 1 / (2 * s.scale)) ** 2


def cipo(x: Pairs, s: Train) -> Tensor:
    return (_mean_h(x) - x.w / (2 * s.scale)) ** 2


def gipo(x: Pairs, s: Train) -> Tensor:
    return x.w**2 * ipo(x, s)


def ropo(x: Pairs, s: Train) -> Tensor:
    return _ropo(s.scale * x.h, s)


def gropo(x: Pairs, s: Train) -> Tensor:
    return _ropo(s.scale * x.w * x.h, s)


def simpo(x: Pairs, s: Train) -> Tensor:
    return gsimpo(x._replace(p=torch.ones_like(x.p)), s)


def gsimpo(x: Pairs, s: Train) -> Tensor:
    # A side with no counted token has no mean to compare; taking it as 0 would make it unbeatable.
    comparable = (x.chosen.tokens > 0) & (x.rejected.tokens > 0)
    return -logsigmoid(s.scale * x.w * (x.chosen.mean - x.rejected.mean) * comparable - s.simpo_margin)


def hinge(x: Pairs, s: Train) -> Tensor:
    return torch.relu(1 - s.scale * x.h)


def dpop(x: Pairs, s: Train) -> Tensor:
    return -logsigmoid(s.scale * (x.h - s.dpop_lambda * torch.relu(-x.chosen.log_ratio)))


def kto(x: Pairs, s: Train) -> Tensor:
    """The chosen response is a desirable example and the rejected one an undesirable example."""
    gain, loss = x.chosen.log_ratio - x.kl, x.kl - x.rejected.log_ratio
    return 1 - (torch.sigmoid(s.scale * gain) + torch.sigmoid(s.scale * loss)) / 2


def cpo(x: Pairs, s: Train) -> Tensor:
    """Its SFT term is added with those of the other objectives."""
    return -logsigmoid(s.scale * (x.chosen.policy - x.rejected.policy))


def sft(x: Pairs, s: Train) -> Tensor:
    """Nothing but the SFT term."""
    return torch.zeros_like(x.h)


def _mean_h(x: Pairs) -> Tensor:
    chosen, rejected = (side.log_ratio / side.tokens.clamp(min=1) for side in (x.chosen, x.rejected))
    return chosen - rejected


def _ropo(margin: Tensor, s: Train) -> Tensor:
    return s.ropo_alpha * torch.sigmoid(-margin) - s.ropo_gamma * logsigmoid(margin)


LOSSES: dict[str, Callable[[Pairs, Train], Tensor]] = {
    loss.__name__: loss
    for loss in (dpo, cdpo, gdpo, ipo, cipo, gipo, ropo, gropo, simpo, gsimpo, hinge, dpop, kto, cpo, sft)
}
