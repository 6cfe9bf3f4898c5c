"""`pairs` or `lists` → RUN/model and `training`."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from ...schemas.config import Config
from ...schemas.errors import InputError
from ...store import models
from ...store.files import copy_file, read_rows, write_json
from ...store.run import Run
from .. import annotate, pair, probe, rank, sample, score, split
from ..base import Outcome
from ..evaluate.answering import answered, held_out, sampling_with
from .fitting import fit, recipe

VERSION = 1


def settings(run: Run, config: Config) -> dict[str, Any]:
    if config.train.rounds == 1:
        return recipe(config)
    stages = (sample, split, annotate, score, pair, rank, *([probe] if config.probe.ratio else []))
    repeated = [stage.settings(run, config) for stage in stages]
    return recipe(config) | {"rounds": config.train.rounds, "n": config.evaluate.n, "stages": repeated}


def train(run: Run, config: Config) -> Outcome:
    if config.train.rounds > 1 and not held_out(run, "validation"):
        raise InputError("train.rounds needs `validation` topics with references. Raise ingest.test_share.")
    folder, reused = fit(run, config)
    note = " (trained before)" * reused
    if config.train.rounds > 1:
        rounds = list(_rounds(run, config, folder))
        write_json(run.path / "rounds.json", rounds)
        best = max(rounds, key=lambda entry: entry["validation_score"])
        folder = models.folder(run, best["model"])
        scores = ", ".join(f"{entry['validation_score']:.3f}" for entry in rounds)
        note = f"; kept round {best['round']} (validation scores {scores})"
    copy_file(folder / "training.parquet", run.file("training"))
    copy_file(folder / "dropped" / "train.parquet", run.drops_file("train"))
    models.make_current(run, folder.name)
    log = list(read_rows(run.file("training")))
    last = [row["loss"] for row in log if all(row[name] == log[-1][name] for name in ("objective", "epoch"))]
    return Outcome(
        f"{config.train.objective}, {len(log)} steps, loss {log[0]['loss']:.3f} → {fmean(last):.3f}{note}",
        {
            "computed": 0 if reused else run.count(config.train.table),
            "tokens": sum(row["tokens"] for row in log),
        },
    )


def _rounds(run: Run, config: Config, folder: Path) -> Iterator[dict[str, Any]]:
    """Later rounds see the `train` questions alone, and are judged by the first round's annotator."""
    questions = [row for row in run.rows("questions") if row["split"] == "train" and row["document_id"]]
    for number in range(1, config.train.rounds + 1):
        if number > 1:
            latest, own = (
                sampling_with(config, folder / "model"),
                run.nested(run.path / "rounds" / str(number)),
            )
            own.hold_questions(run, questions)
            sample.sample(own, latest)
            for stage in (split.split, annotate.annotate, score.score):
                stage(own, config)
            if config.probe.ratio:
                probe.probe(own, latest)
            (pair.pair if config.train.table == "pairs" else rank.rank)(own, config)
            if not own.count(config.train.table):
                return  # This model's answers all tie, so there is nothing more to learn from them.
            folder, _ = fit(own, latest)
        side = run.nested(folder / "validation")
        side.hold_questions(run, held_out(run, "validation"))
        answered(side, config, folder / "model")
        counts = {row["response_id"]: row["count"] for row in side.rows("responses")}
        total = sum(row["score"] * counts[row["response_id"]] for row in side.rows("scores"))
        yield {
            "round": number,
            "model": folder.name,
            "validation_score": total / max(sum(counts.values()), 1),
        }
