"""Serve a deployment for the pipeline and for each stage, on a Prefect server of our own or an existing one."""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from platformdirs import user_data_path

from ..schemas.errors import FactloomError, InputError

_START_SECONDS = 180


@contextmanager
def own_server(port: int, say: Callable[[str], None]) -> Iterator[None]:
    """Whoever reaches a Prefect server can run code, so: loopback, a password, one origin, CSRF tokens."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise InputError(
            f"Port {port} is in use. Choose another with --port, or attach with --api-url."
        ) from None
    home, origin = user_data_path("factloom", ensure_exists=True), f"http://127.0.0.1:{port}"
    home.chmod(0o700)
    file = home / "password"
    if not file.exists():
        file.touch(0o600)
        file.write_text(f"admin:{secrets.token_urlsafe()}\n")
    chosen = os.environ.get("PREFECT_SERVER_API_AUTH_STRING")
    password = chosen or file.read_text().strip()
    os.environ.setdefault(
        "PREFECT_SERVER_DATABASE_CONNECTION_URL", f"sqlite+aiosqlite:///{home / 'prefect.db'}"
    )
    os.environ.update(PREFECT_API_URL=f"{origin}/api", PREFECT_API_AUTH_STRING=password)
    settings = {
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_CSRF_PROTECTION_ENABLED": "true",
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin,
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
    }
    command = [
        "-P",
        "-m",
        "prefect",
        "--no-prompt",
        "server",
        "start",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with (home / "server.log").open("w") as log:
        # In a session of its own, so that on Ctrl-C it outlasts the runs that report to it.
        server = subprocess.Popen(
            [sys.executable, *command],
            env=os.environ | settings,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _listens(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise FactloomError(f"Prefect's server did not start. See {home / 'server.log'}")
            time.sleep(0.2)
        say(f"The UI is at {origin}")
        say(f"Sign in with the text of {'PREFECT_SERVER_API_AUTH_STRING' if chosen else file}")
        yield
    finally:
        server.terminate()
        server.wait()


def serve(
    defaults: dict[str, Any], cron: str | None, timezone: str | None, say: Callable[[str], None]
) -> None:
    """`defaults` fill the pipeline's form, and are the parameters of its scheduled runs."""
    # A run starts in this folder, where the user's own files must not take the place of libraries.
    os.environ["PYTHONSAFEPATH"] = "1"
    os.environ.setdefault("PREFECT_LOGGING_EXTRA_LOGGERS", "factloom")
    import httpx
    from prefect.exceptions import PrefectException, TerminationSignal
    from prefect.runner import Runner
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from .pipeline import STAGE_FLOWS, compare, explain, pipeline

    try:
        schedule = Cron(cron, timezone=timezone) if cron else None
    except ValueError as error:
        raise InputError(f"Cannot read the schedule: {error}") from None
    by_module: Any = {"entrypoint_type": EntrypointType.MODULE_PATH}
    folder = {"run_folder": defaults["out"]} if "out" in defaults else {}
    deployments: list[Any] = [
        pipeline.to_deployment("pipeline", parameters=defaults, schedule=schedule, **by_module)
    ]
    deployments.append(explain.to_deployment("explain", **by_module))
    for name, flow in (STAGE_FLOWS | {"compare": compare}).items():
        deployments.append(flow.to_deployment(name, parameters=folder, **by_module))
    runner = Runner(limit=1, query_seconds=3)  # One at a time, since each run wants all the GPUs.
    try:
        for deployment in deployments:
            runner.add_deployment(deployment)
        say(f"Serving {len(deployments)} deployments, one run at a time. Stop with Ctrl-C.")
        with suppress(KeyboardInterrupt, TerminationSignal):
            asyncio.run(runner.start())
    except (httpx.HTTPError, PrefectException, RuntimeError) as error:
        raise FactloomError(
            f"Cannot serve on {os.environ['PREFECT_API_URL']}: {error}\n"
            "If the server has a password, put it in PREFECT_API_AUTH_STRING."
        ) from None


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
