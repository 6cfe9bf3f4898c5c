"""Look for a question's short answer in a text, with an extractive QA model that can say there is none."""

import math
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForQuestionAnswering, AutoModelForSequenceClassification, AutoTokenizer

from ...engines.checkpoint import find_checkpoint
from ...engines.hf.batching import equal_batches
from ...engines.hf.loading import classifier_dtype, for_inference
from ...engines.memory import kept
from ...schemas.errors import InputError
from ..calibration import sigmoid

_WINDOW, _OVERLAP, _QUESTION_BYTES, _ANSWER_TOKENS = 384, 64, 240, 30
_CHUNK = 256


def read(name: str, asked: Sequence[tuple[str, str]]) -> Iterator[tuple[int, tuple[str, float]]]:
    """For each question and text: the likeliest answer, and the chance that there is one."""
    windows = kept(_Windows, name, AutoModelForQuestionAnswering, "QuestionAnswering")
    for chunk in batched(enumerate(asked), _CHUNK, strict=False):
        best = {index: (-math.inf, "") for index, _ in chunk}
        for index, window, output, place in windows(chunk):
            margin, first, last = _best_span(
                output.start_logits[place], output.end_logits[place], window.sequence_ids
            )
            answer = asked[index][1][window.offsets[first][0] : window.offsets[last][1]]
            best[index] = max(best[index], (margin, answer.strip()))
        yield from ((index, (answer, sigmoid(margin))) for index, (margin, answer) in best.items())


def relevances(name: str, asked: Sequence[tuple[str, str]]) -> Iterator[tuple[int, float]]:
    """For each question and text: a search ranker's logit for the text's best part."""
    windows = kept(_Windows, name, AutoModelForSequenceClassification, "SequenceClassification")
    for chunk in batched(enumerate(asked), _CHUNK, strict=False):
        best = {index: -math.inf for index, _ in chunk}
        for index, _, output, place in windows(chunk):
            best[index] = max(best[index], float(output.logits[place, 0]))
        yield from best.items()


def _best_span(starts: Tensor, ends: Tensor, sides: list[int | None]) -> tuple[float, int, int]:
    """With its lead over "no answer", which the first token stands for."""
    starts, ends = starts[: len(sides)].float().cpu(), ends[: len(sides)].float().cpu()
    inside = torch.tensor([side == 1 for side in sides])
    allowed = (inside[:, None] & inside).triu().tril(_ANSWER_TOKENS)
    scores = (starts[:, None] + ends - starts[0] - ends[0]).masked_fill(~allowed, -100)
    return float(scores.max()), *divmod(int(scores.argmax()), len(sides))


class _Windows:
    """A model that reads a question beside each part of a long text."""

    def __init__(self, name: str, auto_class: Any, kind: str) -> None:
        checkpoint = find_checkpoint(name)
        if f"For{kind}" not in checkpoint.file("config.json").read_text():
            raise InputError(f"{name} is not a model for {kind}.")
        self._tokenizer = checkpoint.load(AutoTokenizer)
        self._model: Any = for_inference(checkpoint.load(auto_class, dtype=classifier_dtype()))

    @torch.inference_mode()
    def __call__(self, asked: Sequence[tuple[int, tuple[str, str]]]) -> Iterator[tuple[int, Any, Any, int]]:
        """For each window: its row's index, its tokens, the output of its batch, and its place in that."""
        tokenizer, device = self._tokenizer, self._model.device
        # In bytes, of which no token has less than one.
        questions = [
            own.encode(errors="replace")[-_QUESTION_BYTES:].decode(errors="ignore") for _, (own, _) in asked
        ]
        encoded = tokenizer(
            questions,
            [text for _, (_, text) in asked],
            truncation="only_second",
            max_length=_WINDOW,
            stride=_OVERLAP,
            return_overflowing_tokens=True,
            split_special_tokens=True,
        )
        owners = encoded.pop("overflow_to_sample_mapping")
        for length, batch in equal_batches(list(map(len, encoded["input_ids"])), device):
            rows = {name: [values[number] for number in batch] for name, values in encoded.items()}
            output = self._model(**tokenizer.pad(rows, "max_length", length, return_tensors="pt").to(device))
            for place, number in enumerate(batch):
                yield asked[owners[number]][0], encoded.encodings[number], output, place
