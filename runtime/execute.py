"""Run one stage if it is out of date, and keep the run's record true. Imports no Prefect."""

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from ..schemas.config import Config
from ..schemas.errors import InputError
from ..store.keys import key
from ..store.run import Run
from ..tasks.shards import Spread
from .graph import STAGES, WRITER, Stage, parents
from .status import config_digest, covers_its_inputs, digests, has_output, this_process

# Told each stage's name and its entry in the record as it ends. The terminal's output hangs here.
listeners: list[Callable[[str, dict[str, Any]], None]] = []


def execute(stage: Stage, run: Run, config: Config, spread: Spread | None = None) -> dict[str, Any]:
    """The caller holds the run's lock."""
    if missing := missing_before(stage, run, config):
        names = [earlier.name for earlier in missing]
        raise InputError(
            f"{stage.name} has no input yet. Missing {'stages' if names[1:] else 'stage'}: {', '.join(names)}.\n"
            f"Start with: factloom {names[0]} {run.path}"
        )
    reused, settings = is_current(stage, run, config), config_digest(stage, run, config)
    entry = run.record()["stages"][stage.name] if reused else _compute(stage, run, config, spread)
    run.remember(stages=run.record()["stages"] | {stage.name: entry | {"config": settings}})
    _clear_stale(run)  # Also if reused: the run that computed it may have been killed just here.
    entry |= {"reused": reused}
    for listener in listeners:
        listener(stage.name, entry)
    return entry


def _compute(stage: Stage, run: Run, config: Config, spread: Spread | None) -> dict[str, Any]:
    started, inputs = time.monotonic(), digests(run, stage.inputs(config))
    fingerprint = _fingerprint(stage, run, config)
    run.remember(running={"stage": stage.name, **this_process()})
    try:
        outcome = getattr(stage.task, stage.name)(run, config, *([spread] if spread else []))
    finally:
        run.remember(running=None)
    seconds = round(time.monotonic() - started, 2)
    timings = run.record()["stages"].get(stage.name, {}).get("timings", [])
    computed = outcome.counts.get("computed")
    return asdict(outcome) | {
        "fingerprint": fingerprint,
        "inputs": inputs,
        "outputs": digests(run, stage.writes),
        "dropped": run.drop_reasons(stage.name),
        "seconds": seconds,
        "timings": [*timings, [computed, seconds]][-5:] if computed else timings,
        "finished": datetime.now(UTC).isoformat(timespec="milliseconds"),
    }


def is_current(stage: Stage, run: Run, config: Config) -> bool:
    entry = run.record()["stages"].get(stage.name)
    return covers_its_inputs(stage, run, config) and entry["fingerprint"] == _fingerprint(stage, run, config)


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


def _clear_stale(run: Run) -> None:
    """Remove tables made from rows that have changed. The cache rebuilds them without a model."""
    entries = run.record()["stages"]
    for stage in STAGES.values():
        if stage.name in entries and stage.writes and stage is not WRITER["training"]:
            inputs = entries[stage.name]["inputs"]
            if inputs != digests(run, tuple(inputs)):
                for path in (*map(run.file, stage.writes), run.drops_file(stage.name)):
                    path.unlink(missing_ok=True)
