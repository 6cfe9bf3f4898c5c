"""Arrange prompts so that as many of their tokens as possible are computed once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

import torch

from ..memory import fitting
from .loading import best_device
from .shared_prefix import Group

_LARGEST_GROUP = 32
PADDING_STEP = 8


def batches(prompts: dict[int, list[int]], rows: int, tokens: int) -> Iterator[tuple[list[int], list[Group]]]:
    """Groups of prompts with a common prefix, and the prompts' indices in the same order."""
    indices: list[int] = []
    groups: list[Group] = []
    size, rows, tokens = 0, fitting(rows), fitting(tokens)
    # Prefixes are padded to the longest in their batch, so those of like length go together.
    for members, group in sorted(_groups(prompts, min(rows, _LARGEST_GROUP)), key=lambda g: len(g[1].prefix)):
        cost = len(group.prefix) + sum(map(len, group.suffixes))
        if groups and (len(indices) + len(members) > rows or size + cost > tokens):
            yield indices, groups
            indices, groups, size = [], [], 0
        indices += members
        groups.append(group)
        size += cost
    if groups:
        yield indices, groups


def by_length(lengths: dict[int, int], tokens: int, rows: int = 1 << 30) -> Iterator[list[int]]:
    """Indices in batches of like length, each within a budget of padded tokens."""
    batch: list[int] = []
    tokens = fitting(tokens)
    for index in sorted(lengths, key=lengths.__getitem__):
        if batch and (len(batch) == rows or (len(batch) + 1) * lengths[index] > tokens):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def equal_batches(lengths: list[int], device: torch.device) -> Iterator[tuple[int, list[int]]]:
    """Each with its padded length. That depends on a row alone, so that its neighbours do not change its rounding."""
    alike = defaultdict(list)
    for index, length in enumerate(lengths):
        alike[length + -length % PADDING_STEP].append(index)
    for length, indices in alike.items():
        rows = max(fitting(2048 if device.type == "cpu" else 16384) // length, 1)
        yield from ((length, indices[start : start + rows]) for start in range(0, len(indices), rows))


def padded_batches(tokenizer: Any, texts: Sequence[str], tokens: int) -> Iterator[tuple[list[int], Any]]:
    """For an encoder: each batch's indices and its inputs, of at most this many tokens a text."""
    ids, device = tokenizer(list(texts), truncation=True, max_length=tokens)["input_ids"], best_device()
    for length, batch in equal_batches(list(map(len, ids)), device):
        rows = {"input_ids": [ids[index] for index in batch]}
        yield batch, tokenizer.pad(rows, "max_length", length, return_tensors="pt").to(device)


def _groups(prompts: dict[int, list[int]], largest: int) -> Iterator[tuple[list[int], Group]]:
    """Cut the sorted prompts into the runs that save most tokens, by dynamic programming."""
    order = sorted(prompts, key=prompts.__getitem__)
    ranked: list[Any] = [prompts[index] for index in order]
    # Each prompt keeps its last token, whose logits are wanted.
    common = [len(commonprefix([a[:-1], b[:-1]])) for a, b in zip(ranked, ranked[1:], strict=False)]
    best = [(0, 0, 0)]  # For the first n prompts: tokens saved, and the last run's start and shared length.
    for end in range(1, len(order) + 1):
        shared = len(ranked[end - 1]) - 1
        options = [(best[end - 1][0], end - 1, shared)]
        for start in range(end - 2, max(end - largest, 0) - 1, -1):
            shared = min(shared, common[start])
            options.append((best[start][0] + shared * (end - start - 1), start, shared))
        best.append(max(options))
    end = len(order)
    while end:
        _, start, shared = best[end]
        yield order[start:end], Group(ranked[start][:shared], [p[shared:] for p in ranked[start:end]])
        end = start
