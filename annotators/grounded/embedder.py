"""A sentence encoder's vectors: the mean of its tokens, at unit length."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from ...engines.checkpoint import Checkpoint
from ...engines.hf.batching import padded_batches
from ...engines.hf.loading import classifier_dtype, for_inference

_TOKENS = 256


class Embedder:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    @torch.inference_mode()
    def __call__(self, texts: list[str]) -> np.ndarray:
        vectors = {}
        for batch, inputs in padded_batches(self._loaded[0], texts, _TOKENS) if texts else ():
            sums = (self._loaded[1](**inputs)[0].float() * inputs["attention_mask"][..., None]).sum(dim=1)
            vectors |= zip(batch, torch.nn.functional.normalize(sums).cpu().numpy(), strict=True)
        return np.array([vectors[index] for index in range(len(texts))])

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        """Short references are read whole, and never need it."""
        with torch.inference_mode(False):
            return self._checkpoint.load(AutoTokenizer), for_inference(
                self._checkpoint.load(AutoModel, dtype=classifier_dtype())
            )
