"""Run one stage if it is out of date, and keep the run's record true. Imports no Prefect."""

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from ..schemas.config import Config
from ..schemas.errors import InputError
from ..store import models
from ..store.keys import key
from ..store.run import Run
from .dag import STAGES, WRITER, Stage, parents

# Told each stage's name and its entry in the record as it ends. The terminal's output hangs here.
listeners: list[Callable[[str, dict[str, Any]], None]] = []


def execute(stage: Stage, run: Run, config: Config) -> dict[str, Any]:
    """The caller holds the run's lock."""
    if missing := missing_before(stage, run, config):
        names = [earlier.name for earlier in missing]
        raise InputError(
            f"{stage.name} has no input yet. Missing {'stages' if names[1:] else 'stage'}: {', '.join(names)}.\n"
            f"Start with: factloom {names[0]} {run.path}"
        )
    if is_current(stage, run, config):
        entry = run.record()["stages"][stage.name] | {"reused": True}
    else:
        started, inputs = time.monotonic(), _digests(run, stage.inputs(config))
        fingerprint = _fingerprint(stage, run, config)
        outcome = getattr(stage.task, stage.name)(run, config)
        entry = asdict(outcome) | {
            "fingerprint": fingerprint,
            "inputs": inputs,
            "outputs": _digests(run, stage.writes),
            "dropped": run.drop_reasons(stage.name),
            "seconds": round(time.monotonic() - started, 2),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        run.remember(stages=run.record()["stages"] | {stage.name: entry})
        _clear_stale(run)
    for listener in listeners:
        listener(stage.name, entry)
    return entry


def is_current(stage: Stage, run: Run, config: Config) -> bool:
    entry = run.record()["stages"].get(stage.name)
    return (
        has_output(stage, run)
        and not entry["retry"]
        and entry["inputs"] == _digests(run, stage.inputs(config))
        and entry["fingerprint"] == _fingerprint(stage, run, config)
    )


def has_output(stage: Stage, run: Run) -> bool:
    """Whether the stage's files are there as it wrote them."""
    entry = run.record()["stages"].get(stage.name)
    if entry is None or entry["outputs"] != _digests(run, stage.writes):
        return False
    if stage.name == "train":
        return models.current(run) is not None and (run.path / "model").exists()
    return stage.name != "evaluate" or (run.path / "evaluation.json").exists()


def missing_before(stage: Stage, run: Run, config: Config) -> list[Stage]:
    missing: set[Stage] = set()
    waiting = parents(stage, config)
    while waiting:
        earlier = waiting.pop()
        if earlier not in missing and not has_output(earlier, run):
            missing.add(earlier)
            waiting += parents(earlier, config)
    return [earlier for earlier in STAGES.values() if earlier in missing]


def _fingerprint(stage: Stage, run: Run, config: Config) -> str:
    return key(stage.task.VERSION, stage.task.settings(run, config))


def _digests(run: Run, tables: tuple[str, ...]) -> dict[str, str | None]:
    return {table: run.digest(table) for table in tables}


def _clear_stale(run: Run) -> None:
    """Remove tables made from rows that have changed. The cache rebuilds them without a model."""
    entries = run.record()["stages"]
    for stage in STAGES.values():
        if stage.name in entries and stage.writes and stage is not WRITER["training"]:
            inputs = entries[stage.name]["inputs"]
            if inputs != _digests(run, tuple(inputs)):
                for path in (*map(run.file, stage.writes), run.drops_file(stage.name)):
                    path.unlink(missing_ok=True)
