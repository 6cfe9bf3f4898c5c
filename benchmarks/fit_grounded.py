"""Fit the adapters of `grounded` on half of the topics: python benchmarks/fit_grounded.py DATA [PART]...

The parts are `english`, `multilingual` and `left_out`. The last saves nothing: it fits once without each labelled set,
and measures on that set.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import torch
from common import config, show
from fitting import corrupted, written
from fitting.example import made
from halves import SETS, fitted_rows, half, trained_rows
from sklearn.metrics import roc_auc_score

from factloom.annotators.grounded import fitting
from factloom.annotators.grounded.adapter import Adapter
from factloom.annotators.grounded.annotator import MODELS, adapter_file
from factloom.annotators.grounded.fitting import (
    Example,
    Prepared,
    attach,
    chances,
    fit,
    known_loss,
    logits_of,
)
from factloom.annotators.grounded.learnt import Learnt
from factloom.annotators.grounded.reading import Flag
from factloom.engines.checkpoint import find_checkpoint

_BATCH = 16
_MOST_GOOD = 800  # Of one set: the large ones are mostly good sentences.
# In these, people marked whole sentences.
_WITHOUT_SPANS = ("wikibio", "wice")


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
    attach(learnt)


def prepare(learnt: Learnt, chosen: Sequence[Example]) -> list[Prepared]:
    return fitting.prepare(learnt, chosen, config())


def auroc(learnt: Learnt, prepared: Sequence[Prepared]) -> float:
    return float(roc_auc_score([float(own.sentence[0]) for own in prepared], chances(learnt, prepared)))


def save(adapter: Adapter, name: str) -> None:
    fitting.save(adapter, MODELS[name], adapter_file(name))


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
            logits_of(learnt, prepared[first : first + _BATCH])
    inputs, labels = torch.cat(states), torch.stack([own.sentence[2:] for own in prepared])
    optimizer, before = torch.optim.Adam(head.parameters(), 1e-3), head.weight.detach().clone()
    for _ in range(400):
        optimizer.zero_grad()
        (known_loss(head(inputs), labels).mean() + 0.02 * (head.weight - before).square().sum()).backward()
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
