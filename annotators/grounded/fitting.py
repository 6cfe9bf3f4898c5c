"""Fit the checker's adapter to labelled sentences."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils.rnn import pad_sequence

from ...schemas.config import Config
from ...store.progress import progress
from ...text.context import statements
from ...text.words import carried_over
from ..base import Sentence
from .adapter import Adapter, Logits, linear_layers
from .annotator import Grounded
from .learnt import Learnt
from .reading import Flag

_BATCH, _RATE, _HEAD_RATE = 16, 1.5e-3, 3e-3


class Example(NamedTuple):
    """None is unknown."""

    source: str
    sentence: Sentence
    wrong: bool | None
    marked: list[tuple[int, int]] | None = None
    contradicts: bool | None = None
    no_claim: bool | None = False


class Prepared(NamedTuple):
    source: str
    hidden: Tensor
    flags: Tensor
    sentence: Tensor
    """Whether it is wrong, contradicts, and is no claim; NaN where that is unknown."""
    tokens: Tensor


@torch.no_grad()
def prepare(learnt: Learnt, chosen: Sequence[Example], config: Config) -> list[Prepared]:
    """Through the frozen layers, once."""
    stated = [(own, statements(own.sentence.text, own.sentence.lead)[0]) for own in chosen]
    chosen = [
        own
        for own, first in stated
        if first.text and not first.denied and learnt.fits(f"{first.lead} {first.text}")
    ]
    checks = {}
    for check in Grounded(config).checks(dict(enumerate(own.sentence for own in chosen))):
        checks.setdefault(check.index, check)
    encoded, prepared = list(learnt.encode([check.reading for check in checks.values()])), {}
    for batch, hidden, _, flags in learnt.frozen(encoded):
        for index, states, own_flags in zip(batch, hidden, flags, strict=True):
            own, offsets, check = chosen[index], torch.tensor(encoded[index].offsets), checks[index]
            tokens = torch.full([len(offsets)], torch.nan)
            if own.marked is not None:
                offsets -= len(check.reading.hypothesis) - len(check.statement.text)
                tokens.zero_()
                for left, right in carried_over(own.marked, own.sentence.text, check.statement.text):
                    tokens[(offsets[:, 0] < right) & (left < offsets[:, 1])] = 1
                tokens[own_flags[: len(offsets)].cpu() <= Flag.LEAD] = torch.nan
            labels = torch.tensor(
                [
                    torch.nan if value is None else float(value)
                    for value in (own.wrong, own.contradicts, own.no_claim)
                ]
            )
            prepared[index] = Prepared(
                own.source, states[: len(offsets)].clone(), own_flags[: len(offsets)], labels, tokens
            )
    return [prepared[index] for index in sorted(prepared)]


def logits_of(learnt: Learnt, batch: Sequence[Prepared]) -> Logits:
    hidden, flags = (
        pad_sequence([own.hidden for own in batch], True),
        pad_sequence([own.flags for own in batch], True),
    )
    mask = pad_sequence([torch.ones_like(own.flags) for own in batch], True)
    return learnt.adapter(learnt.deberta, hidden, mask, flags)


def known_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """For each row, the mean over its known labels."""
    known = ~(labels := labels.to(logits.device)).isnan()
    losses = binary_cross_entropy_with_logits(logits, labels.nan_to_num() * 0.98 + 0.01, reduction="none")
    return (losses * known).sum(dim=-1) / known.sum(dim=-1).clamp(min=1)


def attach(learnt: Learnt) -> None:
    """Have the model's layers add the adapter's as they run, so that it gets gradients."""
    adapter = learnt.adapter
    for layer, down, up in zip(linear_layers(learnt.model), adapter.down, adapter.up, strict=True):
        layer._forward_hooks.clear()
        layer.register_forward_hook(partial(_with_lora, down, up))


def _with_lora(down: Tensor, up: Tensor, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output + (inputs[0] @ down.to(output.dtype).T) @ up.to(output.dtype).T


def fit(learnt: Learnt, prepared: Sequence[Prepared], peak: float = 1, passes: int = 1) -> Adapter:
    """At this share of the learning rates."""
    adapter, chance = learnt.adapter, Random(0)
    order = sorted(prepared, key=lambda own: len(own.flags) * chance.uniform(0.9, 1.1))
    batches = [order[first : first + _BATCH] for first in range(0, len(order), _BATCH)]
    batches = [batch for _ in range(passes) for batch in chance.sample(batches, len(batches))]
    wide = [adapter.sentence.weight, adapter.token.weight, adapter.no_claim.weight]
    narrow = [
        own
        for own in adapter.parameters()
        if own.dim() == 1 or own is adapter.flags or own is adapter.from_tokens.weight
    ]
    groups = [[*adapter.down, *adapter.up], wide, narrow]
    rates = [peak * rate for rate in (_RATE, _RATE / 2, _HEAD_RATE)]
    optimizer = torch.optim.AdamW([{"params": own} for own in groups], weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer,
        rates,
        len(batches),
        pct_start=max(0.08, 2 / (len(batches) + 3)),
        anneal_strategy="linear",
        cycle_momentum=False,
    )
    bar = progress("fit", len(batches), "steps")
    for batch in batches:
        *heads, tokens = logits_of(learnt, batch)
        labels = torch.stack([own.sentence for own in batch])
        loss = sum(
            weight * known_loss(head[:, None], labels[:, [place]])
            for place, (head, weight) in enumerate(zip(heads, (1, 0.4, 0.7), strict=True))
        )
        (
            loss + known_loss(tokens, pad_sequence([own.tokens for own in batch], True, torch.nan))
        ).mean().backward()
        torch.nn.utils.clip_grad_norm_(adapter.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        bar.update()
    bar.close()
    return adapter


@torch.no_grad()
def chances(learnt: Learnt, prepared: Sequence[Prepared]) -> list[float]:
    """That each is a hallucination."""
    order, found = sorted(range(len(prepared)), key=lambda index: len(prepared[index].flags)), {}
    for first in range(0, len(order), _BATCH):
        own = logits_of(learnt, [prepared[index] for index in order[first : first + _BATCH]])
        found |= zip(order[first:], (own.wrong.sigmoid() * (-own.no_claim).sigmoid()).tolist(), strict=False)
    return [found[index] for index in range(len(prepared))]


def save(adapter: Adapter, model: str, file: Path, **notes: str) -> None:
    save_file(
        {key: value.half().contiguous() for key, value in adapter.state_dict().items()},
        file,
        {"model": model} | notes,
    )
