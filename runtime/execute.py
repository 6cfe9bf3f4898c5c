"""Run one stage if it is out of date, and keep the run's record true."""

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime

from ..engines.memory import holds_gpu, release_memory
from ..schemas.config import Config
from ..schemas.errors import InputError
from ..store.run import Entry, Run
from ..tasks.base import Job, Nest
from .graph import STAGES, WRITER, Stage, parents
from .status import has_output, is_current, this_process, would_make


def execute(stage: Stage, run: Run, config: Config, nest: Nest, spread: Callable[[], None] | None) -> Entry:
    """The caller holds the run's lock."""
    require_inputs(stage, run, config)
    made = would_make(stage, run, config)
    reused = is_current(stage, run, config, made)
    if not reused:
        entry = _compute(stage, run, config, Job(made, nest, spread))
        entries = run.record()["stages"] | {stage.name: entry}
        run.remember(stages={name: entries[name] for name in STAGES if name in entries})
    _clear_stale(run)  # Also if reused: the run that computed it may have been killed just here.
    return run.record()["stages"][stage.name] | {"reused": reused}


def require_inputs(stage: Stage, run: Run, config: Config) -> None:
    missing: set[Stage] = set()
    waiting = parents(stage, config)
    while waiting:
        earlier = waiting.pop()
        if earlier not in missing and not has_output(earlier, run):
            missing.add(earlier)
            waiting += parents(earlier, config)
    if names := [name for name, earlier in STAGES.items() if earlier in missing]:
        raise InputError(
            f"{stage.name} has no input yet. Missing {'stages' if names[1:] else 'stage'}: {', '.join(names)}.\n"
            f"Start with: factloom {names[0]} {run.path}"
        )


def _compute(stage: Stage, run: Run, config: Config, job: Job) -> Entry:
    started = time.monotonic()
    run.remember(running={"stage": stage.name, **this_process()})
    try:
        outcome = getattr(stage.task, stage.name)(run, config, job)
    finally:
        run.remember(running=None)
        if holds_gpu():
            release_memory()  # The next stage may want all of it, and in another process.
    seconds = round(time.monotonic() - started, 2)
    timings = run.record()["stages"].get(stage.name, {}).get("timings", [])
    computed = outcome.counts.get("computed")
    return {
        **asdict(outcome),
        **job.made,
        "outputs": run.digests(stage.writes),
        "dropped": run.drop_reasons(stage.name),
        "seconds": seconds,
        "timings": [*timings, [computed, seconds]][-5:] if computed else timings,
        "finished": datetime.now(UTC).isoformat(timespec="milliseconds"),
    }


def _clear_stale(run: Run) -> None:
    """Remove tables made from rows that have changed. The cache rebuilds them without a model."""
    entries = run.record()["stages"]
    for stage in STAGES.values():
        if (
            stage.name in entries
            and stage is not WRITER["training"]
            and not run.holds(entries[stage.name]["inputs"])
        ):
            for path in (*map(run.file, stage.writes), run.drops_file(stage.name)):
                path.unlink(missing_ok=True)
