"""The `ternary` objective for a bare answer. With one right response and one decline, the expected reward is exact."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .examples import Example

# As shares of the steps: imitation alone, and then the time over which the reward takes its place.
_IMITATION, _HANDOVER = 0.55, 0.2
_REWARD_WEIGHT, _LASTING_IMITATION, _DRILL_WEIGHT = 4.0, 0.2, 0.5
_FIRST_WORTH, _MOST_WORTH = 0.35, 0.6
# Adam answers some ten steps late, so more of these would swing the model between always and never declining.
_SMOOTHING, _GAIN, _DRIFT = 0.23, 1.0, 0.015


def reward_share(step: int, total: int) -> float:
    """A reward gives no gradient to an answer that is still unlikely, so imitation comes first."""
    return min(max(((step + 1) / total - _IMITATION) / _HANDOVER, 0.0), 1.0)


@dataclass
class DeclineWorth:
    """What declining an answerable question earns, where right earns 1. It is steered to keep such declines at `wanted`."""

    wanted: float
    excess: float = 0.0
    drift: float = 0.0

    @property
    def value(self) -> float:
        return min(max(_FIRST_WORTH - self.drift - _GAIN * self.excess, 0.0), _MOST_WORTH)

    def observe(self, declined: float, share: float) -> None:
        """`declined` is the mean chance of a decline, on answerable questions that the model has not been trained on."""
        self.excess += _SMOOTHING * (declined - self.wanted - self.excess)
        drift = self.drift + _DRIFT * share * (declined - self.wanted)
        self.drift = min(max(drift, _FIRST_WORTH - _MOST_WORTH), _FIRST_WORTH)


def bare_loss(example: Example, sums: Tensor, share: float, worth: float) -> tuple[Tensor, Tensor]:
    """With the chance of missing the best response, its surprise per token, and the chance of a needless decline."""
    likelihoods = sums.sum(dim=1)
    best, others = likelihoods[0], likelihoods[1:]
    if example.kind == "drilled":
        loss, declined = -best - _DRILL_WEIGHT * others.sum(), best.new_zeros(())
    else:
        declined = others.exp().sum()
        reward = best.exp() + worth * declined
        loss = -share * _REWARD_WEIGHT * reward - (1 - share * (1 - _LASTING_IMITATION)) * best
    surprise = -best / int(example.responses[0].counted.sum())
    return loss, torch.stack([1 - best.exp(), surprise, declined]).detach()
