"""The `ternary` objective. With one right response and one decline, the expected reward needs no sampling."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .examples import AS_CHOSEN, WORDING, Example

# As shares of the steps: imitation alone, and then the time over which the reward takes its place.
_IMITATION, _HANDOVER = 0.55, 0.1
_REWARD_WEIGHT, _LASTING_IMITATION, _DRILL_WEIGHT, _DECLINE_WORTH = 4.0, 0.2, 0.5, 0.2
_WORDING_WEIGHT = 0.5
_SMOOTHING, _DRIFT, _MOST_DRIFT = 0.23, 0.05, 0.5


def reward_share(step: int, total: int) -> float:
    """A reward gives no gradient to an answer that is still unlikely, so imitation comes first."""
    return min(max(((step + 1) / total - _IMITATION) / _HANDOVER, 0.0), 1.0)


@dataclass
class Steering:
    """Keeps the declines of answerable questions near `wanted`, by a penalty on their log-odds."""

    wanted: float
    excess: float = 0.0
    drift: float = 0.0

    @property
    def penalty(self) -> float:
        return self.excess + self.drift

    def observe(self, declined: float) -> None:
        """`declined` is the mean chance of a decline, on answerable questions that the model has not been trained on."""
        self.excess += _SMOOTHING * (declined - self.wanted - self.excess)
        self.drift = min(max(self.drift + _DRIFT * self.excess, -_MOST_DRIFT), _MOST_DRIFT)


def ternary_loss(example: Example, sums: Tensor, share: float, penalty: float) -> tuple[Tensor, Tensor]:
    """With the chance of missing the best response, its surprise per token, and the chance of a needless decline."""
    best, others = sums[0, AS_CHOSEN], sums[1:, AS_CHOSEN]
    if example.kind == "drilled":
        loss, declined = -best - _DRILL_WEIGHT * others.sum(), best.new_zeros(())
    else:
        declined, answering = others.exp().sum(), torch.log1p(-others.exp().clamp(max=0.999)).sum()
        imitated = best
        if example.kind == "worded":
            # A sentence has too many right wordings for one to be likely, so this one stands for them all.
            best = best + answering
            imitated = best + _WORDING_WEIGHT * sums[0, WORDING]
        odds = others.sum() - answering
        reward = _REWARD_WEIGHT * (best.exp() + _DECLINE_WORTH * declined) - penalty * odds
        loss = -share * reward - (1 - share * (1 - _LASTING_IMITATION)) * imitated
    surprise = -best / int(example.responses[0].counted[:, AS_CHOSEN].sum())
    return loss, torch.stack([1 - best.exp(), surprise, declined]).detach()
