"""What the commands do. The terminal and Prefect's flows both call these, each with its own chain."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..schemas.config import Config
from ..schemas.settings import Setting
from ..store.run import Entry, Run
from .chain import Chain
from .checks import check, located
from .folder import config_for, working
from .graph import STAGES, Stage, ancestors, stages_until, steps
from .status import is_current, made_from, statuses

log = logging.getLogger(__name__)


def run_pipeline(
    chain: Chain, source: str, run: Run, file: Path | None, settings: Sequence[Setting], until: str | None
) -> dict[str, Entry]:
    run = Run(run.path, source=located(source))
    config = config_for(run, file, settings)
    stages = stages_until(until, config)
    if not nothing_to_do(run, config, stages):
        check(source, config, stages)
    with working(run, config):
        return chain.run(run, steps(stages, config))


def nothing_to_do(run: Run, config: Config, stages: Sequence[Stage]) -> bool:
    return run.exists() and all(is_current(stage, run, config) for stage in stages)


def run_stage(chain: Chain, name: str, run: Run, settings: Sequence[str]) -> dict[str, Entry]:
    run.record()
    config, stages = config_for(run, None, settings), [STAGES[name]]
    with working(run, config):
        found = statuses(run, config)
        if name == "sample" and "sample.system" in found["ingest"]["changed"]:
            stages.insert(0, STAGES["ingest"])  # It builds the prompts.
        for earlier in ancestors(stages[-1], config):
            if (changed := found[earlier.name]["changed"]) and earlier not in stages:
                log.warning(
                    "%s uses rows that %s made with another %s.", name, earlier.name, ", ".join(changed)
                )
        return chain.run(run, steps(stages, config))


def correct(chain: Chain, run: Run, source: str) -> tuple[int, int]:
    """Store the corrections, and redo the data that depends on them. Gives how many are new, and how many there are."""
    from ..tasks.tools.correct import take_corrections

    run.record()
    config = config_for(run)
    with run.locked():
        counts, done = take_corrections(run, source), run.record()["stages"]
        later = stages_until(None, config)[list(STAGES).index("annotate") :]
        chain.run(
            run, steps([own for own in later if own.name in done.keys() - {"train", "evaluate"}], config)
        )
    return counts


def explain_file(source: str, run: Run, file: Path | None, settings: Sequence[str]) -> dict[str, Any]:
    """Dual-reward decoding stands beside the chain, since it has an input of its own."""
    from ..schemas.settings import values_of
    from ..tasks.ingest.reading import source_digest
    from ..tasks.tools import explain

    config = config_for(run, file, settings)
    inputs = explain.read_inputs(source, config)
    used = values_of(config, "explain", *STAGES["sample"].also, "sample.system", "sample.dtype")
    made = made_from(
        used, {"file": source_digest(source)}, {"source": located(source), "engine": explain.identity(config)}
    )
    with working(run, config):
        return explain.explain(run, config, inputs, made)
