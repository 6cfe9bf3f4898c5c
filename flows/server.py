"""Our own Prefect server."""

import asyncio
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

from platformdirs import user_data_path

from ..schemas.errors import FactloomError, InputError

_START_SECONDS = 180
_TRIES, _PAUSE_SECONDS = 40, 0.05
_MAY_BE_EMPTIED = ("input", "out", "run_folder", "config_file", "settings", "variants")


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
        "uvicorn",
        "--factory",
        f"{__name__}:app",
        "--host=127.0.0.1",
        f"--port={port}",
        "--no-access-log",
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


def app() -> Any:
    """For uvicorn."""
    from prefect.server.api.server import create_app

    return patient(create_app())


async def _with_emptied_fields(scope: Any, request: Any) -> Any:
    """The UI's form leaves out a field that was emptied, and Prefect would give it the deployment's value again."""
    from prefect.server.database import provide_database_interface
    from prefect.server.models.deployments import read_deployment

    form = re.fullmatch(r"/api/deployments/([0-9a-f-]{36})/create_flow_run", scope["path"])
    if not (form and b"origin" in dict(scope["headers"])) or request.get("more_body"):
        return request
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # Prefect answers a malformed request.
        if (body := json.loads(request["body"]))["parameters"]:
            async with provide_database_interface().session_context() as session:
                defaults: Any = await read_deployment(session, UUID(form[1]))
            emptied = {
                name: type(own)() for name, own in defaults.parameters.items() if name in _MAY_BE_EMPTIED
            }
            return request | {
                "body": json.dumps(body | {"parameters": emptied | body["parameters"]}).encode()
            }
    return request


def patient(inner: Any) -> Any:
    """While a run writes, SQLite can refuse another write, which Prefect answers with 503. Its UI does not try again."""

    async def outer(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            await inner(scope, receive, send)
            return
        request: list[Any] = []
        for left in reversed(range(_TRIES)):
            response = await _response(inner, dict(scope), request, receive)
            if not (left and response and response[0]["status"] == 503):
                for message in response:
                    await send(message)
                return
            await asyncio.sleep(_PAUSE_SECONDS)

    return outer


async def _response(inner: Any, scope: Any, request: list[Any], receive: Any) -> list[Any]:
    """`request` holds what earlier tries have read of it."""
    earlier, response = iter(list(request)), []

    async def replay() -> Any:
        if (message := next(earlier, None)) is None:
            request.append(message := await _with_emptied_fields(scope, await receive()))
        return message

    async def hold(message: Any) -> None:
        response.append(message)

    try:
        await inner(scope, replay, hold)
    except Exception:
        if not (
            response and response[0]["status"] == 503
        ):  # Starlette raises the error that it has answered.
            raise
    return response


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
