"""Run a command as a flow if there is a server to show it, or work for Ray, which gets an embedded server.

Otherwise a server would only delay it.
"""

import atexit
import os
import re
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
from ..runtime.folder import config_for
from ..runtime.graph import SHARDED, stages_until
from ..store.run import Run


def run_pipeline(
    source: str, run: Run, file: Path | None, settings: Sequence[str], until: str | None
) -> None:
    config = config_for(run, file, settings)
    if not (_has_server() or config.ray.address):
        commands.run_pipeline(Chain(), source, run, file, settings, until)
        return
    last = stages_until(until, config)[-1].name
    with _prefect():
        from .pipeline import pipeline

        pipeline(source, str(run.path), str(file.absolute()) if file else "", list(settings), last)


def run_stage(name: str, run: Run, settings: Sequence[str]) -> None:
    run.record()
    config = config_for(run, None, settings)
    samples = name in (*SHARDED, "evaluate") or name == "train" and config.train.rounds > 1
    if not (_has_server() or config.ray.address and samples):
        commands.run_stage(Chain(), name, run, settings)
        return
    with _prefect():
        from .pipeline import STAGE_FLOWS

        STAGE_FLOWS[name](str(run.path), list(settings))


def run_comparison(run: Run, variants: Sequence[str], seeds: int, settings: Sequence[str]) -> None:
    from ..runtime import comparison

    run.record()
    if not (config_for(run, None, settings).ray.address or _has_server()):
        comparison.run_comparison(Chain(), run, variants, seeds, settings)
        return
    comparison.plan(run, variants, seeds, settings)  # So that no credential reaches the server.
    with _prefect():
        from .pipeline import compare

        compare(str(run.path), list(variants), seeds, list(settings))


def run_explanation(source: str, run: Run, file: Path | None, settings: Sequence[str]) -> None:
    if not _has_server():
        commands.explain_file(source, run, file, settings)
        return
    config_for(run, file, settings)  # So that no credential reaches the server.
    with _prefect():
        from .pipeline import explain

        explain(source, str(run.path), str(file.absolute()) if file else "", list(settings))


def _has_server() -> bool:
    """Prefect takes seconds to import, so it is asked only where one of its files might name a server."""
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    files = (
        Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")),
        Path(".env"),
        Path("prefect.toml"),
    )
    if any(file.is_file() and re.search(rb"(?i)api[\W_]+url", file.read_bytes()) for file in files):
        from prefect.settings import get_current_settings

        return bool(get_current_settings().api.url)
    return bool(os.environ.get("PREFECT_API_URL"))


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
