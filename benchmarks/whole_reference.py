"""The peer of `grounded`."""

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from factloom.annotators.base import Sentence
from factloom.engines.hf.loading import for_inference


class WholeReference:
    """The same NLI model reads all of the reference for each sentence, in batches sorted by length."""

    def __init__(self, name: str, dtype: torch.dtype) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._model = AutoModelForSequenceClassification.from_pretrained(name, dtype=dtype)
        for_inference(self._model)  # On the device and the matrix library that ours gets.

    @torch.inference_mode()
    def __call__(self, sentences: list[Sentence]) -> list[float]:
        """Each sentence's probability of entailment, by the window of its reference that supports it best."""
        pairs = [s.reference for s in sentences], [s.text for s in sentences]
        windows = self._tokenizer(
            *pairs, truncation="only_first", max_length=512, return_overflowing_tokens=True
        )
        rows = sorted(
            zip(windows["input_ids"], windows["overflow_to_sample_mapping"], strict=True),
            key=lambda r: len(r[0]),
        )
        support, entailment = [0.0] * len(sentences), self._model.config.label2id["entailment"]
        size = 4 if self._model.device.type == "cpu" else 32
        for start in range(0, len(rows), size):
            tokens, owners = zip(*rows[start : start + size], strict=True)
            batch = self._tokenizer.pad({"input_ids": list(tokens)}, return_tensors="pt")
            found = self._model(**batch.to(self._model.device)).logits.softmax(dim=-1)[:, entailment].tolist()
            for owner, p in zip(owners, found, strict=True):
                support[owner] = max(support[owner], p)
        return support
