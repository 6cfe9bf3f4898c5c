"""`pairs` or `lists` → RUN/model and `training`."""

from statistics import fmean
from typing import Any

from ...engines.checkpoint import find_checkpoint
from ...reports.card import write_model_card
from ...schemas.config import Config
from ...schemas.training import MASKED_DPO
from ...store import models
from ...store.files import copy_file, read_json, read_rows, write_json
from ...store.run import Run
from ..base import Job, Outcome
from .fitting import fit
from .rounds import Rounds

VERSION = 2


def identities(run: Run, config: Config) -> dict[str, Any]:
    return {"model": find_checkpoint(config.model, config.revision).identity}


def train(run: Run, config: Config, job: Job) -> Outcome:
    rounds = Rounds(run, config, job) if config.train.rounds > 1 else None
    folder, reused = fit(run, config, job.made)
    note = " (trained before)" * reused
    if rounds:
        results = list(rounds.starting_with(folder))
        write_json(run.path / "rounds.json", results)
        best = max(results, key=lambda entry: entry["validation_score"])
        folder = models.folder(run, best["model"])
        scores = ", ".join(f"{entry['validation_score']:.3f}" for entry in results)
        note = f"; kept round {best['round']} (validation scores {scores})"
    copy_file(folder / "training.parquet", run.file("training"))
    copy_file(folder / "dropped" / "train.parquet", run.drops_file("train"))
    write_model_card(folder)
    models.make_current(run, folder.name)
    log = list(read_rows(run.file("training")))
    last = [row["loss"] for row in log if all(row[name] == log[-1][name] for name in ("objective", "epoch"))]
    trained = models.record(folder)["settings"]
    if config.train.masked and not trained["train.mask"] and trained["train.objective"] not in MASKED_DPO:
        note += "; no mask, since scored responses have no sentence labels"
    if (folder / models.PLAN).exists():
        note = f", by {read_json(folder / models.PLAN)['method']}{note}"
    return Outcome(
        f"{trained['train.objective']}, {len(log)} steps, loss {log[0]['loss']:.3f} → {fmean(last):.3f}{note}",
        {
            "computed": 0 if reused else run.count(config.train.table),
            "tokens": sum(row["tokens"] for row in log),
        },
        retry=bool(rounds and rounds.retry),
    )
