"""A small head on a sentence encoder's tokens. benchmarks/fit_declines.py fits it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from ...engines.checkpoint import find_checkpoint
from ...engines.hf.batching import padded_batches
from ...engines.hf.loading import best_device, classifier_dtype, for_inference

_TOKENS, _WIDTH = 64, 48
# The last layer says what a sentence is about. How it is put shows lower down.
_LAYERS = (-4, -2)


class Head(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.each, self.whole = nn.Linear(len(_LAYERS) * width, _WIDTH), nn.Linear(2 * _WIDTH, 1)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """[batch, tokens, width] to a logit for each row."""
        found = self.each(states.float()).relu() * mask[..., None]
        return self.whole(
            torch.cat([found.amax(dim=1), found.sum(dim=1) / mask.sum(dim=1, keepdim=True)], 1)
        )[:, 0]


class DeclineModel:
    def __init__(self, encoder: str, head: Path | None) -> None:
        """Without a file, the head is yet to be fitted."""
        checkpoint = find_checkpoint(encoder)
        self._tokenizer = checkpoint.load(AutoTokenizer)
        self._encoder: Any = for_inference(checkpoint.load(AutoModel, dtype=classifier_dtype()))
        self.head = Head(self._encoder.config.hidden_size).to(best_device())
        if head:
            self.head.load_state_dict(load_file(head))

    @torch.no_grad()
    def states(self, sentences: Sequence[str]) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """For each batch: its indices, and the head's inputs."""
        for batch, inputs in padded_batches(self._tokenizer, sentences, _TOKENS):
            layers = self._encoder(**inputs, output_hidden_states=True).hidden_states
            yield batch, torch.cat([layers[number] for number in _LAYERS], dim=-1), inputs["attention_mask"]

    @torch.no_grad()
    def __call__(self, sentences: Sequence[str]) -> Iterator[tuple[int, float]]:
        for batch, *inputs in self.states(sentences):
            yield from zip(batch, self.head(*inputs).sigmoid().tolist(), strict=True)
