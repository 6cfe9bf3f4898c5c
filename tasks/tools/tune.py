"""Tune the checker on a user's labels, and keep the result only if it is better on a part that it did not see."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from safetensors.torch import load_file
from sklearn.metrics import log_loss, roc_auc_score

from ...annotators.grounded import fitting
from ...annotators.grounded.annotator import MODELS, Grounded
from ...annotators.grounded.fitting import Example, Prepared
from ...annotators.grounded.learnt import Learnt
from ...annotators.units import sentences_of
from ...engines.checkpoint import find_checkpoint
from ...schemas.config import Config
from ...schemas.errors import InputError
from ...schemas.tables import HALLUCINATED
from ...store import corrections
from ...store.files import atomic
from ...store.keys import key
from ...store.run import Run
from ...text.language import language_of
from .audit import read_labelled

_LEAST, _MOST = 20, 20_000
_HELD_OUT, _PEAK, _EXAMPLES_SEEN = 0.25, 0.4, 600
# Under this it has learnt how often labels are wrong, and not which.
_LEAST_AUROC = 0.6
# Corrections are all mistakes, and alone would teach the checker to say the opposite of what it said.
_UNCORRECTED = 2


def tune(source: str, config: Config, out: Path) -> dict[str, Any]:
    """`source` is a run with corrections, or a file as `audit` reads it."""
    if out.exists():
        raise InputError(f"{out} exists. Choose another name.")
    if config.annotate.checker:
        raise InputError("Only our own checker can be tuned. Unset annotate.checker.")
    found = list(_from_run(Run(source)) if Run(source).exists() else _from_file(source, config))
    examples = [own for own in found if language_of(own.sentence.reference) in ("en", None)]
    if not _LEAST <= len(examples) <= _MOST:
        raise InputError(
            f"Tuning takes {_LEAST} to {_MOST:,} labelled English sentences, and {source} gives {len(examples)}."
        )
    held_out = _held_out(examples)
    learnt = Learnt(find_checkpoint(MODELS["english"]), None)
    learnt.adapter.load_state_dict(load_file(Grounded(config).adapter_for("english")))
    fitting.attach(learnt)
    prepared = fitting.prepare(learnt, examples, config)
    fitted, unseen = ([own for own in prepared if (own.source in held_out) == side] for side in (False, True))
    if any(len({float(own.sentence[0]) for own in side}) < 2 for side in (fitted, unseen)):
        raise InputError("Tuning needs both hallucinated and good sentences, on several questions each.")
    before = _figures(learnt, unseen)
    fitting.fit(learnt, fitted, _PEAK, passes=min(max(_EXAMPLES_SEEN // len(fitted), 2), 4))
    after = _figures(learnt, unseen)
    if better := after["log_loss"] < before["log_loss"] and after["auroc"] >= max(
        before["auroc"], _LEAST_AUROC
    ):
        with atomic(out) as draft:
            share = fmean(float(own.sentence[0]) for own in fitted)
            fitting.save(learnt.adapter, MODELS["english"], draft, hallucinated_share=str(share))
    counts = {"fitted": len(fitted), "held_out": len(unseen), "left_out": len(found) - len(prepared)}
    return counts | {"before": before, "after": after, "file": str(out) if better else None}


def _held_out(examples: Sequence[Example]) -> set[str]:
    """Whole topics. Each example's `source` is its topic."""
    topics = sorted({own.source for own in examples}, key=key)
    return set(topics[: max(round(_HELD_OUT * len(topics)), 1)])


def _figures(learnt: Learnt, prepared: Sequence[Prepared]) -> dict[str, Any]:
    truth, p = [int(own.sentence[0]) for own in prepared], fitting.chances(learnt, prepared)
    return {"auroc": roc_auc_score(truth, p), "log_loss": log_loss(truth, p)}


def _from_file(source: str, config: Config) -> Iterator[Example]:
    for case in read_labelled(source, config):
        if not case.sentence.is_frame:
            whole = sum(end - start for start, end in case.marked) > 0.9 * len(case.sentence.text)
            no_claim = False if case.hallucinated else None
            yield Example(
                case.topic,
                case.sentence,
                case.hallucinated,
                None if whole else list(case.marked),
                None,
                no_claim,
            )


def _from_run(run: Run) -> Iterator[Example]:
    """Of `train` questions only, so that the evaluation's judge has not seen the held-out ones."""
    corrected, documents = corrections.stored(run), run.documents()
    if not (corrected and run.made("annotate")):
        raise InputError(f"{run.path} has no corrections. Add some with: factloom correct {run.path} FILE")
    own, others = {}, {}
    for question, (rows, verdicts) in run.by_question("sentences", "annotations"):
        if question["split"] != "train" or not question["document_id"]:
            continue
        labels = {row["sentence_id"]: row["label"] for row in verdicts}
        about = (documents[question["document_id"]], question["question"], question["topic"] or "")
        for response in (list(group) for _, group in groupby(rows, itemgetter("response_id"))):
            sentences = sentences_of([row["statement"] or row["text"] for row in response], *about)
            for row, sentence in zip(response, sentences, strict=True):
                name = corrections.named(row["question_id"], row["text"])
                if (
                    label := corrected.get(name, labels[row["sentence_id"]])
                ) != "failed" and not sentence.is_frame:
                    wrong = label in HALLUCINATED
                    (own if name in corrected else others)[name] = Example(
                        question["topic"] or question["question_id"],
                        sentence,
                        wrong,
                        None if wrong else [],
                        label == "contradicted" if wrong else None,
                        label == "no_fact",
                    )
    yield from own.values()
    yield from Random(0).sample(list(others.values()), min(_UNCORRECTED * len(own), len(others)))
