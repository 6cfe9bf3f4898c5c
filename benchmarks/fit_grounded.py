"""Fit the adapters of `grounded` on half of the topics: python benchmarks/fit_grounded.py DATA [PART]...

The parts are `english`, `multilingual` and `left_out`. The last saves nothing: it fits once without each labelled set,
and measures on that set.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import torch
from common import config, show
from fitting import corrupted, written
from fitting.example import Example, made
from halves import SETS, fitted_rows, half, trained_rows
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from factloom.annotators.grounded.adapter import Adapter, Logits, linear_layers
from factloom.annotators.grounded.annotator import MODELS, Grounded, adapter_file
from factloom.annotators.grounded.learnt import Learnt
from factloom.annotators.grounded.reading import Flag
from factloom.engines.checkpoint import find_checkpoint
from factloom.text.context import statements
from factloom.text.words import carried_over

_BATCH, _RATE, _HEAD_RATE = 16, 1.5e-3, 3e-3
_MOST_GOOD = 800  # Of one set: the large ones are mostly good sentences.
# In these, people marked whole sentences.
_WITHOUT_SPANS = ("wikibio", "wice")


class Prepared(NamedTuple):
    source: str
    hidden: Tensor
    flags: Tensor
    sentence: Tensor
    """Whether it is wrong, contradicts, and is no claim; NaN where that is unknown."""
    tokens: Tensor


def labelled(data: Path, name: str, fitted: bool) -> list[Example]:
    return [
        Example(
            name,
            case.sentence,
            case.hallucinated,
            None if name in _WITHOUT_SPANS and case.hallucinated else list(case.marked),
            None,
            False if case.hallucinated else None,
        )
        for case in half(data, name, fitted)
        if not case.sentence.is_frame
    ]


def examples(data: Path, chinese: bool, seed: int) -> Iterator[Example]:
    chance, about = Random(seed), []
    for name in SETS:
        own = labelled(data, name, True)
        good = [example for example in own if not example.wrong]
        yield from (example for example in own if example.wrong)
        yield from (good := chance.sample(good, min(len(good), _MOST_GOOD)))
        # These are real paraphrases, so a change to one is not told by its wording.
        yield from corrupted.corruptions(chance, name, [example.sentence for example in good[:250]], False)
        about += [example.sentence for example in own] * (name != "ragtruth_records")
    articles, rag = (trained_rows(data, name) for name in ("articles", "rag"))
    yield from corrupted.corruptions(chance, "articles", list(corrupted.copied(chance, articles, 1000)), True)
    yield from corrupted.short_answers(chance, rag)
    yield from written.families(chance, 14)
    yield from written.records(chance, 220)
    yield from written.asides(chance, about, 3, chinese)
    for row in fitted_rows(data, "other/nli"):
        text = row["hypothesis"] if row["label"] == "entailment" else f"⟦{row['hypothesis']}⟧"
        yield made("nli", text, row["premise"], row["label"] == "contradiction")._replace(marked=None)
    if chinese:
        yield from corrupted.corruptions(
            chance,
            "chinese",
            list(corrupted.copied(chance, fitted_rows(data, "questions/chinese"), 600)),
            True,
        )


@torch.no_grad()
def prepare(learnt: Learnt, chosen: Sequence[Example]) -> list[Prepared]:
    """Through the frozen layers, once."""
    stated = [(own, statements(own.sentence.text, own.sentence.lead)[0]) for own in chosen]
    chosen = [
        own
        for own, first in stated
        if first.text and not first.denied and learnt.fits(f"{first.lead} {first.text}")
    ]
    checks = {}
    for check in Grounded(config()).checks(dict(enumerate(own.sentence for own in chosen))):
        checks.setdefault(check.index, check)
    encoded, prepared = list(learnt.encode([check.reading for check in checks.values()])), {}
    for batch, hidden, _, flags in tqdm(learnt.frozen(encoded), "frozen layers", mininterval=30):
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


def _forward(learnt: Learnt, batch: Sequence[Prepared]) -> Logits:
    hidden, flags = (pad_sequence([own[place] for own in batch], True) for place in (1, 2))
    mask = pad_sequence([torch.ones_like(own.flags) for own in batch], True)
    return learnt.adapter(learnt.deberta, hidden, mask, flags)


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    """For each row, the mean over its known labels."""
    known = ~(labels := labels.to(logits.device)).isnan()
    losses = binary_cross_entropy_with_logits(logits, labels.nan_to_num() * 0.98 + 0.01, reduction="none")
    return (losses * known).sum(dim=-1) / known.sum(dim=-1).clamp(min=1)


@torch.no_grad()
def start(learnt: Learnt) -> None:
    """As the NLI model would judge, but less surely."""
    torch.manual_seed(0)
    adapter = learnt.adapter = Adapter(learnt.model).to(learnt.model.device)
    rows = learnt.model.classifier.weight.float()
    entails, neutral, against = (
        rows[learnt.model.config.label2id[name]] for name in ("entailment", "neutral", "contradiction")
    )
    adapter.sentence.weight.copy_(0.3 * torch.stack([(neutral + against) / 2 - entails, against - neutral]))
    adapter.from_tokens.weight.fill_(0.2)
    for head, bias in ((adapter.token, -2), (adapter.no_claim, -2)):
        head.weight.zero_()
        head.bias.fill_(bias)
    adapter.flag_bias[[Flag.NOWHERE, Flag.VALUE_NOWHERE]] = torch.tensor([1.5, 3.0], device=rows.device)
    for layer, down, up in zip(linear_layers(learnt.model), adapter.down, adapter.up, strict=True):
        layer._forward_hooks.clear()
        layer.register_forward_hook(
            lambda _, inputs, output, down=down, up=up: _with_lora(inputs[0], output, down, up)
        )


def _with_lora(inputs: Tensor, output: Tensor, down: Tensor, up: Tensor) -> Tensor:
    return output + (inputs @ down.to(inputs.dtype).T) @ up.to(inputs.dtype).T


def fit(learnt: Learnt, prepared: Sequence[Prepared], peak: float = 1) -> Adapter:
    """One pass, at this share of the learning rates."""
    adapter, chance = learnt.adapter, Random(0)
    order = sorted(prepared, key=lambda own: len(own.flags) * chance.uniform(0.9, 1.1))
    batches = [order[first : first + _BATCH] for first in range(0, len(order), _BATCH)]
    chance.shuffle(batches)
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
        optimizer, rates, len(batches), pct_start=0.08, anneal_strategy="linear", cycle_momentum=False
    )
    for batch in tqdm(batches, "fitting", mininterval=30):
        *heads, tokens = _forward(learnt, batch)
        labels = torch.stack([own.sentence for own in batch])
        loss = sum(
            weight * _loss(head[:, None], labels[:, [place]])
            for place, (head, weight) in enumerate(zip(heads, (1, 0.4, 0.7), strict=True))
        )
        (loss + _loss(tokens, pad_sequence([own.tokens for own in batch], True, torch.nan))).mean().backward()
        torch.nn.utils.clip_grad_norm_(adapter.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return adapter


@torch.no_grad()
def auroc(learnt: Learnt, prepared: Sequence[Prepared]) -> float:
    order = sorted(prepared, key=lambda own: len(own.flags))
    found = [_forward(learnt, order[first : first + _BATCH]) for first in range(0, len(order), _BATCH)]
    p = torch.cat([own.wrong.sigmoid() * (-own.no_claim).sigmoid() for own in found])
    return float(roc_auc_score([float(own.sentence[0]) for own in order], p.cpu()))


def save(adapter: Adapter, name: str) -> None:
    save_file(
        {key: value.half().contiguous() for key, value in adapter.state_dict().items()}, adapter_file(name)
    )


def english(learnt: Learnt, data: Path) -> None:
    """Each pass has corruptions of its own."""
    for seed, peak in enumerate((1, 0.6)):
        save(fit(learnt, prepare(learnt, list(examples(data, False, seed))), peak), "english")
    refit_no_claim(learnt, data)


def refit_no_claim(learnt: Learnt, data: Path) -> None:
    """That head alone, on more ways to decline. People mark some declines as wrong, which the passes teach it too."""
    chance, head, states = Random(0), learnt.adapter.no_claim, []
    known = [own for own in examples(data, False, 2) if own.no_claim is not None and own.source not in SETS]
    short = [own for own in known if own.source == "short"]
    about = [own.sentence for own in short]
    chosen = [*chance.sample(known, 450), *chance.sample(short, 120), *written.declines(chance, about, 230)]
    prepared = sorted(prepare(learnt, chosen), key=lambda own: len(own.flags))
    with torch.no_grad(), head.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0])):
        for first in range(0, len(prepared), _BATCH):
            _forward(learnt, prepared[first : first + _BATCH])
    inputs, labels = torch.cat(states), torch.stack([own.sentence[2:] for own in prepared])
    optimizer, before = torch.optim.Adam(head.parameters(), 1e-3), head.weight.detach().clone()
    for _ in range(400):
        optimizer.zero_grad()
        (_loss(head(inputs), labels).mean() + 0.02 * (head.weight - before).square().sum()).backward()
        optimizer.step()
    save(learnt.adapter, "english")


def multilingual(learnt: Learnt, data: Path) -> None:
    """On all the Chinese examples and a part of the English ones, which carry over to other languages."""
    chance = Random(0)
    shares = {"chinese": 1, "written": 0.5, "articles": 0.4, "short": 0.5}
    chosen = [
        own
        for own in examples(data, True, 0)
        if chance.random() < (1 if own.no_claim else shares.get(own.source, 0.15))
    ]
    save(fit(learnt, prepare(learnt, chosen)), "multilingual")


def left_out(learnt: Learnt, data: Path) -> None:
    """Each fit has a tenth of the examples that the shipped adapter saw, and 600 sentences at most are measured."""
    prepared = prepare(learnt, Random(0).sample(list(examples(data, False, 0)), 2000))

    def row(name: str) -> list[object]:
        start(learnt)
        fit(learnt, [own for own in prepared if own.source != name])
        cases = labelled(data, name, False)
        return [name, auroc(learnt, prepare(learnt, Random(0).sample(cases, min(len(cases), 600))))]

    show(["Left out", "AUROC"], map(row, SETS))


if __name__ == "__main__":
    for part in sys.argv[2:] or MODELS:
        model = Learnt(find_checkpoint(MODELS.get(part, MODELS["english"])), None)
        start(model)
        globals()[part](model, Path(sys.argv[1]))
