"""A published checker, as it is, reads the evidence and the claim."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification, AutoTokenizer

from ...engines.checkpoint import Checkpoint
from ...engines.hf.batching import PADDING_STEP, equal_batches
from ...engines.hf.loading import classifier_dtype, for_inference
from ...schemas.errors import InputError
from .deberta import own_pass

_SUPPORT_LABELS = ("entailment", "entail", "entails", "supported", "supports", "consistent")
_CONTRADICTION_LABELS = ("contradiction", "contradicts", "refutes")
# MiniCheck-Flan-T5 answers with these tokens at its first decoder step.
_T5_NO, _T5_YES = 3, 209
LEAST_EVIDENCE_TOKENS = 48


class Checker:
    """An NLI model, or one of the MiniCheck family."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.load(AutoConfig)
        self._generative = config.model_type in ("t5", "mt5") and "Classification" not in str(
            config.architectures
        )
        labels = {str(label).lower(): index for index, label in config.id2label.items()}
        support = next((labels[name] for name in _SUPPORT_LABELS if name in labels), None)
        self._contradiction = next((labels[name] for name in _CONTRADICTION_LABELS if name in labels), None)
        # MiniCheck models have two unnamed classes, and read one joined text.
        self._joined = support is None
        classifier = "SequenceClassification" in str(config.architectures)
        if support is None and not (
            self._generative
            or classifier
            and labels.keys() <= {"0", "1", "label_0", "label_1"}
            and len(labels) == 2
        ):
            raise InputError(
                f"{checkpoint.name} is not an NLI or MiniCheck model: none of its classes means entailment. "
                "To use a chat model, set annotate.annotator=judge."
            )
        self._support = 1 if support is None else support
        self.tokenizer = checkpoint.load(AutoTokenizer)
        positions = getattr(config, "max_position_embeddings", 2048)
        self.window: int = min(
            self.tokenizer.model_max_length, positions if positions % 64 == 0 else positions - 2
        )
        auto_class = AutoModelForSeq2SeqLM if self._generative else AutoModelForSequenceClassification
        self._model: Any = for_inference(checkpoint.load(auto_class, dtype=classifier_dtype()))
        self._deberta = own_pass(self._model)

    def fits(self, claim: str) -> bool:
        return len(self._tokens(claim)) <= self.window - LEAST_EVIDENCE_TOKENS

    @torch.inference_mode()
    def __call__(self, pairs: Sequence[tuple[str, str]]) -> Iterator[tuple[int, float, float]]:
        """Each (evidence, claim)'s index, and its probabilities of support and of contradiction (or NaN)."""
        encoded = [self._encode(evidence, claim) for evidence, claim in pairs]
        for _, batch in equal_batches([len(inputs["input_ids"]) for inputs in encoded], self._model.device):
            inputs = self.tokenizer.pad(
                [encoded[index] for index in batch], pad_to_multiple_of=PADDING_STEP, return_tensors="pt"
            )
            probabilities = self._logits(inputs.to(self._model.device)).float().softmax(dim=-1).tolist()
            for index, row in zip(batch, probabilities, strict=True):
                yield (
                    index,
                    row[self._support],
                    math.nan if self._contradiction is None else row[self._contradiction],
                )

    def _tokens(self, text: str) -> list[tuple[int, int]]:
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        return encoded["offset_mapping"]

    def _encode(self, evidence: str, claim: str) -> dict[str, list[int]]:
        """Only the evidence is ever cut."""
        if not self._joined:
            return self.tokenizer(
                evidence, claim, truncation="only_first", max_length=self.window, split_special_tokens=True
            )
        kept = self._tokens(evidence)[: self.window - len(self._tokens(claim)) - 12]
        text = evidence[: kept[-1][1] if kept else 0] + self.tokenizer.eos_token + claim
        return self.tokenizer(f"predict: {text}" if self._generative else text)

    def _logits(self, inputs: Any) -> torch.Tensor:
        if self._deberta:
            return self._deberta(**inputs)
        if not self._generative:
            return self._model(**inputs).logits
        start = torch.zeros_like(inputs["input_ids"][:, :1])
        return self._model(**inputs, decoder_input_ids=start).logits[:, 0, [_T5_NO, _T5_YES]]
