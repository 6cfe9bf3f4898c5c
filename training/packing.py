"""One forward pass over a batch of examples, giving each response's sums of log-probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from ..engines.hf.shared_prefix import Group, enable_sharing, head, head_is_known, predicting_states
from .examples import Example

# The most logits that exist at a time: 256 MB in float32.
_LOGITS_AT_ONCE = 1 << 26


def probed(model: Any) -> tuple[int, bool]:
    """The longest sequence that it can run packed, and whether its output head can be run apart."""
    return enable_sharing(model), head_is_known(model)


class Scorer(torch.nn.Module):
    """The module that DDP or FSDP wraps, so that the selective output head runs inside their forward pass."""

    def __init__(self, model: Any, probe: tuple[int, bool] | None = None) -> None:
        super().__init__()
        self.model = model
        self.packing_limit, self._own_head = probe or probed(model)

    def forward(self, examples: Sequence[Example]) -> Tensor:
        """[responses, 3], in the order of the examples and their responses."""
        responses = [response for example in examples for response in example.responses]
        device = self.model.device
        counted = torch.from_numpy(np.concatenate([response.counted for response in responses])).to(device)
        tokens = torch.from_numpy(np.concatenate([response.tokens for response in responses])).to(device)
        lengths = torch.tensor([len(response.tokens) for response in responses], device=device)
        wanted = counted.any(dim=1).nonzero()[:, 0]
        groups = [Group(e.prompt, [response.tokens.tolist() for response in e.responses]) for e in examples]
        log_probabilities = self._log_probabilities(self._states(groups, wanted), tokens[wanted].long())
        owners = torch.repeat_interleave(lengths)[wanted]
        sums = log_probabilities.new_zeros(len(responses), 3)
        return sums.index_add(0, owners, log_probabilities[:, None] * counted[wanted])

    def _states(self, groups: list[Group], wanted: Tensor) -> Tensor:
        """The last hidden states at the wanted places, or their logits if only the model can make those."""
        device = self.model.device
        if max(len(g.prefix) + len(own) - 1 for g in groups for own in g.suffixes) <= self.packing_limit:
            return predicting_states(self.model, groups)[wanted]
        # A token is predicted at the place before it.
        rows = [(len(g.prefix) - 1, torch.tensor(g.prefix + own[:-1])) for g in groups for own in g.suffixes]
        padded = pad_sequence([row for _, row in rows], batch_first=True, padding_value=-1).to(device)
        starts = torch.tensor([start for start, _ in rows], device=device)
        in_response = (padded >= 0) & (torch.arange(padded.shape[1], device=device) >= starts[:, None])
        module = self.model.base_model if self._own_head else self.model
        states = module(input_ids=padded.clamp(min=0), attention_mask=(padded >= 0).long(), use_cache=False)[
            0
        ]
        return states.flatten(0, 1)[in_response.flatten().nonzero()[wanted, 0]]

    def _log_probabilities(self, states: Tensor, targets: Tensor) -> Tensor:
        def of(states: Tensor, targets: Tensor) -> Tensor:
            logits = head(self.model, states) if self._own_head else states
            logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
            return -torch.nn.functional.cross_entropy(logits, targets, reduction="none")

        size = max(_LOGITS_AT_ONCE // self.model.config.get_text_config().vocab_size, 1)
        *early, last = zip(states.split(size), targets.split(size), strict=True)
        # All but the last chunk's logits are thrown away, and made again in the backward pass.
        parts: list[Any] = [checkpoint(of, *chunk, use_reentrant=False) for chunk in early]
        return torch.cat([*parts, of(*last)])
