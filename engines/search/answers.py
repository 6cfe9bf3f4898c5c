"""The first step of dual-reward decoding: the answer, under the local reward."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from ...schemas.config import Explain
from ...schemas.tables import Message
from ..base import Request
from ..checkpoint import Checkpoint
from ..hf.engine import TransformersEngine
from ..hf.loading import for_inference, inference_dtype
from ..hf.shared_prefix import Group
from ..memory import release_memory
from .engine import SearchEngine, prompt_tokens

_BATCH, _OPEN_TOKENS = 16, 16


@torch.inference_mode()
def classify(
    checkpoint: Checkpoint, rows: Sequence[Sequence[str]], classes: list[int]
) -> Iterator[tuple[int, int]]:
    """For each text or pair of texts, the place in `classes` of the likeliest."""
    tokenizer = checkpoint.load(AutoTokenizer)
    model = for_inference(checkpoint.load(AutoModelForSequenceClassification, dtype=inference_dtype()))
    for first in range(0, len(rows), _BATCH):
        columns = map(list, zip(*rows[first : first + _BATCH], strict=True))
        inputs = tokenizer(
            *columns, padding=True, truncation=True, split_special_tokens=True, return_tensors="pt"
        )
        yield from enumerate(
            model(**inputs.to(model.device)).logits[:, classes].argmax(dim=1).tolist(), first
        )
    del model
    release_memory()


def answers(
    engine: SearchEngine, prompts: Sequence[list[Message]], settings: Explain
) -> Iterator[tuple[int, str]]:
    """The likeliest whole answer, among the labels or among those that the backbone and the expert give."""
    expert = engine.expert
    for first in range(0, len(prompts), _BATCH):
        batch = prompts[first : first + _BATCH]
        options, bonus = [settings.labels] * len(batch), 0.0
        if not settings.labels:
            steered = expert and (settings.local_reward or settings.global_reward)
            proposed = [
                _greedy(model, batch, settings)
                for model in (engine, *([expert] if expert and steered else []))
            ]
            options = [list(own) for own in zip(*proposed, strict=True)]
            if expert and settings.local_reward:
                bonus = np.array([[0, margin] for margin in _top_two_margins(expert, batch)])
        scores = _likelihoods(engine, batch, options, settings) + bonus
        if expert and settings.global_reward:
            scores += engine.search.power * _likelihoods(expert, batch, options, settings)
        yield from enumerate(
            (own[place] for own, place in zip(options, scores.argmax(axis=1), strict=True)), first
        )


def _likelihoods(
    engine: TransformersEngine, prompts: Sequence[list[Message]], options: list[list[str]], settings: Explain
) -> np.ndarray:
    """With the separator, so that "not" is no rival of "not sure"."""
    groups = [
        Group(
            prompt_tokens(engine, prompt, ""),
            [engine.chat.response_tokens(text + settings.separator)[0] for text in own],
        )
        for prompt, own in zip(prompts, options, strict=True)
    ]
    return np.array(engine.language_model.likelihoods(groups))


def _greedy(engine: TransformersEngine, prompts: Sequence[list[Message]], settings: Explain) -> list[str]:
    tokens = {index: prompt_tokens(engine, prompt, "") for index, prompt in enumerate(prompts)}
    requests = {index: Request(prompt, _OPEN_TOKENS) for index, prompt in enumerate(prompts)}
    found = dict(engine.language_model.generate(tokens, requests))
    lines = (engine.chat.decode(found[index]).strip().partition("\n")[0] for index in tokens)
    return [line.partition(settings.separator)[0].partition(". ")[0].rstrip(". ") for line in lines]


def _top_two_margins(expert: TransformersEngine, prompts: Sequence[list[Message]]) -> list[float]:
    """The logarithm of the ratio of the two likeliest first tokens."""
    every_token: Any = slice(None)
    tokens = {index: prompt_tokens(expert, prompt, "") for index, prompt in enumerate(prompts)}
    top = {
        index: np.partition(scores, -2)[-2:]
        for index, scores in expert.language_model.score(tokens, every_token)
    }
    return [top[index][1] - top[index][0] for index in tokens]
