"""Dual-reward decoding in a run folder. It stands beside the stage graph, since it has an input of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..store.run import Run
from ..tasks.tools import explain
from .prepare import config_for, remember


def explain_file(source: str, run: Run, file: Path | None, settings: Sequence[str]) -> dict[str, Any]:
    config = config_for(run, file, settings)
    inputs = explain.read_inputs(source, config)
    explain.identity(config)
    run.create()
    with run.locked():
        remember(run, config)
        return explain.explain(run, config, inputs)
