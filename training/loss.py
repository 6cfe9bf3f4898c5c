"""An example's share of a step's loss, from its responses' sums."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..schemas.errors import InputError
from ..schemas.training import OBJECTIVES, PAIRS_OF_A_LIST, Train
from . import listwise, pairwise
from .examples import AS_CHOSEN, AS_REJECTED, END, Example

# Summed over pairs, except the last three.
METRICS = (
    "chosen_log_ratio",
    "rejected_log_ratio",
    "reward_gap",
    "ranking_accuracy",
    "flips",
    "ndcg",
    "loss",
    "sft_loss",
)


@dataclass
class StepLoss:
    """The mean over all pairs (or lists) of a step, however its examples are spread over passes and GPUs."""

    settings: Train
    examples: Sequence[Example]
    whole_lists: bool = False
    own_preference: bool = False
    kl: float = 0.0

    def __post_init__(self) -> None:
        name = "dpo" if self.settings.loss in PAIRS_OF_A_LIST else self.settings.loss
        if name not in pairwise.LOSSES | listwise.LOSSES:
            raise InputError(
                f"There is no loss {name!r}. Choose train.objective from: {', '.join(OBJECTIVES)}."
            )
        self._name = name
        self._pairs = sum(len(example.pairs) for example in self.examples)
        self._sft_tokens = sum(
            int(example.responses[place].counted[:, [AS_CHOSEN, END]].sum())
            for example in self.examples
            for place in self._taught(example)
        )

    def __call__(self, example: Example, policy: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        """The loss with any added SFT term, and the example's share of each of `METRICS`."""
        settings = self.settings
        pairs = self._pair_sums(example, policy, reference)
        labels = policy.new_tensor([response.score for response in example.responses])
        ratio = policy - reference
        ended = settings.end_token == "always" or all(response.ended for response in example.responses)
        body = ratio[:, AS_CHOSEN] + ratio[:, AS_REJECTED] if settings.masked else ratio[:, AS_CHOSEN]
        if settings.table == "pairs" and not settings.masked:  # A response keeps only the sums of its sides.
            body = torch.where(policy[:, AS_CHOSEN] == 0, ratio[:, AS_REJECTED], body)
        scores = settings.scale * (body + ended * ratio[:, END])

        if settings.loss in listwise.LOSSES:
            loss = listwise.LOSSES[settings.loss](scores, labels, settings) / len(self.examples)
        else:
            losses = pairwise.LOSSES[self._name](pairs, settings)
            if settings.loss == "lambdarank":
                chosen, rejected, _ = map(list, zip(*example.pairs, strict=True))
                losses = losses * listwise.lambda_weights(scores.detach(), labels, settings)[chosen, rejected]
            loss = losses.sum() / self._pairs
        imitation = -policy[self._taught(example)][:, [AS_CHOSEN, END]].sum() / max(self._sft_tokens, 1)
        if settings.loss in ("sft", "cpo"):
            loss = loss + imitation

        with torch.no_grad():
            was_wrong = pairs.chosen.reference <= pairs.rejected.reference
            by_pair = (
                pairs.chosen.log_ratio,
                pairs.rejected.log_ratio,
                settings.scale * pairs.h,
                pairs.h > 0,
                was_wrong & (pairs.chosen.policy > pairs.rejected.policy),
            )
            ndcg = listwise.ndcg(scores, labels, settings) / len(self.examples)
            shares = torch.stack([*(values.sum() / self._pairs for values in by_pair), ndcg, loss, imitation])
        return loss + settings.added_sft * imitation, shares

    def _taught(self, example: Example) -> list[int]:
        """The responses that an SFT term imitates."""
        best = [chosen for chosen, _, _ in example.pairs]
        if self.whole_lists:
            best = [int(np.argmax([response.score for response in example.responses]))]
        elif self.settings.masked:
            best = sorted(set(best) - {rejected for _, rejected, _ in example.pairs})
        # The added term holds true answers up. Given declines too, a weak model learns to decline what it knows.
        return [
            own for own in best if not (self.settings.added_sft and example.responses[own].is_second_best)
        ]

    def _pair_sums(self, example: Example, policy: Tensor, reference: Tensor) -> pairwise.Pairs:
        chosen, rejected, preference = map(list, zip(*example.pairs, strict=True))
        tokens = policy.new_tensor(np.stack([response.counted.sum(axis=0) for response in example.responses]))
        ended = policy.new_tensor([response.ended for response in example.responses])
        # Otherwise ending would be punished whenever the worse response is the one that ended.
        end = 1 if self.settings.end_token == "always" else ended[chosen] * ended[rejected]
        sides = (
            pairwise.Side(
                *(sums[places, side] + end * sums[places, END] for sums in (policy, reference, tokens))
            )
            for places, side in ((chosen, AS_CHOSEN), (rejected, AS_REJECTED))
        )
        pairs = pairwise.Pairs(next(sides), next(sides), policy.new_tensor(preference), self.kl)
        if self.own_preference:  # Below a half, the weight would turn negative and teach the rejected side.
            return pairs._replace(p=torch.sigmoid(self.settings.scale * pairs.h).detach().clamp(min=0.5))
        return pairs
