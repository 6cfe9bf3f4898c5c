"""The learnt checker: an NLI model with our adapter."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from ...engines.checkpoint import Checkpoint
from ...engines.hf.batching import equal_batches
from ...engines.hf.loading import best_device, classifier_dtype, for_inference
from ...schemas.errors import FactloomError
from .adapter import FROZEN, Adapter
from .checker import LEAST_EVIDENCE_TOKENS
from .deberta import own_pass
from .reading import Reading

_WINDOW = 512


class Encoded(NamedTuple):
    tokens: np.ndarray
    flags: np.ndarray
    offsets: np.ndarray
    """[tokens, 2]: into the premise or the hypothesis."""


class Finding(NamedTuple):
    wrong: float
    contradicts: float
    no_claim: float
    """Those three are logits."""
    marked: list[tuple[int, int]]
    """The likeliest wrong parts of the hypothesis."""


class Learnt:
    def __init__(self, checkpoint: Checkpoint, adapter: Path | None) -> None:
        """Without a file, the adapter is yet to be fitted."""
        self._tokenizer = checkpoint.load(AutoTokenizer)
        self.model: Any = checkpoint.load(AutoModelForSequenceClassification, dtype=classifier_dtype())
        self.model.to(best_device()).eval().requires_grad_(False)
        # Before the merge: positions were fitted under the original weights.
        if not (deberta := own_pass(self.model)):
            raise FactloomError(
                f"Under transformers {transformers.__version__}, our checker's layers do not give the library's own "
                "result, so its verdicts could not be trusted. Upgrade factloom, or install an earlier transformers."
            )
        self.deberta = deberta
        self.adapter = Adapter(self.model).to(best_device())
        if adapter:
            self.adapter.load_state_dict(load_file(adapter))
            self.adapter.merge_into(self.model)
            for_inference(self.model)

    def fits(self, hypothesis: str) -> bool:
        room = _WINDOW - LEAST_EVIDENCE_TOKENS
        return (
            len(hypothesis) * 2 < room or len(self._tokenizer(hypothesis, verbose=False)["input_ids"]) <= room
        )

    def encode(self, readings: Sequence[Reading]) -> Iterator[Encoded]:
        """Only the evidence is ever cut."""
        texts = [own.premise for own in readings], [own.hypothesis for own in readings]
        options = {"truncation": "only_first", "max_length": _WINDOW, "split_special_tokens": True}
        for reading, own in zip(readings, self._tokenizer(*texts, **options).encodings, strict=True):
            offsets, flags = np.array(own.offsets), np.zeros(len(own.ids), np.int64)
            for side, known in enumerate((reading.premise_flags, reading.hypothesis_flags)):
                inside = np.array([number == side for number in own.sequence_ids])
                flags[inside] = known[offsets[inside, 1] - 1]
            yield Encoded(np.array(own.ids), flags, offsets)

    def frozen(self, encoded: Sequence[Encoded]) -> Iterator[tuple[list[int], Tensor, Tensor, Tensor]]:
        """For each batch: its indices, and the adapter's inputs."""
        for length, batch in equal_batches([len(own.tokens) for own in encoded], self.model.device):
            rows = np.zeros((3, len(batch), length), np.int64)
            for place, own in enumerate(map(encoded.__getitem__, batch)):
                rows[:, place, : len(own.tokens)] = own.tokens, np.ones_like(own.tokens), own.flags
            tokens, mask, flags = torch.from_numpy(rows).to(self.model.device)
            yield batch, self.deberta.layers(self.deberta.embed(tokens, mask), mask, FROZEN), mask, flags

    @torch.inference_mode()
    def __call__(self, readings: Sequence[Reading]) -> Iterator[tuple[int, Finding]]:
        encoded = list(self.encode(readings))
        for batch, *inputs in self.frozen(encoded):
            *sentences, tokens = self.adapter(self.deberta, *inputs)
            for index, logits, p in zip(
                batch, torch.stack(sentences, dim=1).tolist(), tokens.sigmoid().cpu().numpy(), strict=True
            ):
                offsets = encoded[index].offsets
                marked = offsets[p[: len(offsets)] >= min(0.5, p.max() / 2)]
                yield index, Finding(*logits, marked=[(start, end) for start, end in marked.tolist()])
