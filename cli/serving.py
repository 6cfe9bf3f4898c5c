"""The `serve` command."""

import os
import signal
from contextlib import nullcontext
from pathlib import Path

from ..engines.processes import no_orphans
from ..flows.server import own_server
from ..flows.serving import serve
from ..runtime.checks import check, located
from ..runtime.folder import config_for
from ..runtime.graph import stages_until
from ..schemas.errors import InputError
from ..schemas.settings import load_config
from ..store.run import Run
from .output import console, safe


def run_server(
    source: str | None,
    out: Path | None,
    file: Path | None,
    settings: list[str],
    *,
    until: str | None,
    cron: str | None,
    timezone: str | None,
    port: int,
    api_url: str | None,
) -> None:
    if cron and not (source and out):
        raise InputError("A schedule needs to know what to run: factloom serve INPUT --out RUN --cron ...")
    # Checked here, so that a mistake shows now and not at night, and so that no credential reaches the server.
    config = config_for(Run(out), file, settings) if out else load_config(None, file, settings)
    stages = stages_until(until, config)
    if source:
        check(source, config, stages)
    defaults = {
        "input": source and located(source),
        "out": out and str(Run(out).path),
        "config_file": file and str(file.absolute()),
        "settings": settings,
        "until": until,
    }
    if api_url:
        os.environ["PREFECT_API_URL"] = api_url
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with no_orphans(sweep=True), nullcontext() if api_url else own_server(port, _say):
        serve({name: value for name, value in defaults.items() if value}, cron, timezone, _say)


def _say(line: str) -> None:
    console.print(safe(line), soft_wrap=True)
