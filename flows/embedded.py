"""Run the pipeline from the command line, on Prefect's embedded server unless one is configured."""

import atexit
import os
import secrets
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from ..engines.processes import no_orphans
from ..runtime import commands
from ..runtime.chain import Chain
from ..runtime.checks import check, located
from ..runtime.folder import config_for
from ..runtime.graph import SHARDED, stages_until
from ..store.run import Run


def run_pipeline(
    source: str, run: Run, file: Path | None, settings: Sequence[str], until: str | None
) -> None:
    config = config_for(run, file, settings)
    stages = stages_until(until, config)
    # Not worth the seconds that a server takes to start.
    if commands.nothing_to_do(Run(run.path, source=located(source)), config, stages):
        commands.run_pipeline(Chain(), source, run, file, settings, until)
        return
    check(source, config, stages)
    if run.exists():
        with run.locked():
            pass  # A busy folder is refused now, not after the server has started.
    with _prefect():
        from .pipeline import pipeline

        pipeline(source, str(run.path), str(file.absolute()) if file else "", list(settings), stages[-1].name)


def run_stage(name: str, run: Run, settings: Sequence[str]) -> None:
    """As a flow if there is a server to show it, or work for Ray; a temporary server would only delay the stage."""
    run.record()
    config = config_for(run, None, settings)
    samples = name in (*SHARDED, "evaluate") or name == "train" and config.train.rounds > 1
    if not (os.environ.get("PREFECT_API_URL") or config.ray.address and samples):
        commands.run_stage(Chain(), name, run, settings)
        return
    with _prefect():
        from .pipeline import STAGE_FLOWS

        STAGE_FLOWS[name](str(run.path), list(settings))


def run_comparison(run: Run, variants: Sequence[str], seeds: int, settings: Sequence[str]) -> None:
    from ..runtime.comparison import plan

    plan(run, variants, seeds, settings)
    with _prefect():
        from .pipeline import compare

        compare(str(run.path), list(variants), seeds, list(settings))


def run_explanation(source: str, run: Run, file: Path | None, settings: Sequence[str]) -> None:
    """As a flow if there is a server to show it, like a single stage."""
    if not os.environ.get("PREFECT_API_URL"):
        commands.explain_file(source, run, file, settings)
        return
    config_for(run, file, settings)  # So that no credential reaches the server.
    with _prefect():
        from .pipeline import explain

        explain(source, str(run.path), str(file.absolute()) if file else "", list(settings))


@contextmanager
def _prefect() -> Iterator[None]:
    # Not Prefect's own database: that may belong to another version, and starting on it would migrate it.
    database = user_cache_path("factloom", ensure_exists=True) / f"prefect-{version('prefect')}.db"
    for name, value in {
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database}",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # A failure is reported once, by the command.
        # Nobody sees the embedded server's logs.
        "PREFECT_LOGGING_LEVEL": "INFO" if os.environ.get("PREFECT_API_URL") else "CRITICAL",
        "PREFECT_LOGGING_EXTRA_LOGGERS": "factloom" if os.environ.get("PREFECT_API_URL") else "",
        "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
        "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    }.items():
        os.environ.setdefault(name, value)
    from prefect import settings

    # The embedded server listens on loopback, where other users and web pages could reach it.
    password = f"factloom:{secrets.token_urlsafe()}"
    locked: Any = {
        settings.PREFECT_API_AUTH_STRING: password,
        settings.PREFECT_SERVER_API_AUTH_STRING: password,
    }
    embedded = not settings.get_current_settings().api.url
    with no_orphans(), settings.temporary_settings(locked if embedded else {}):
        if embedded:
            _start_deaf_to_signals()
        yield


def _start_deaf_to_signals() -> None:
    """A stopping run reports to its server, and retries for over a minute if that has stopped first."""
    from prefect import get_client
    from prefect.server.api.server import SubprocessASGIServer

    def start() -> None:
        # The server inherits this thread's mask.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        get_client(sync_client=True)  # The first client starts it.
        if server := SubprocessASGIServer().server_process:
            atexit.register(server.kill)  # Just before Prefect would ask it to stop, and wait in vain.

    with ThreadPoolExecutor(1) as thread:
        thread.submit(copy_context().run, start).result()
