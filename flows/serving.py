"""Serve a deployment for the pipeline and for each stage."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..schemas.errors import FactloomError, InputError


def serve(
    defaults: dict[str, Any], cron: str | None, timezone: str | None, say: Callable[[str], None]
) -> None:
    """`defaults` fill the pipeline's form, and are the parameters of its scheduled runs."""
    # A run starts in this folder, where the user's own files must not take the place of libraries.
    os.environ["PYTHONSAFEPATH"] = "1"
    os.environ.setdefault("PREFECT_LOGGING_EXTRA_LOGGERS", "factloom")
    import httpx
    from prefect import get_client
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.exceptions import PrefectException, TerminationSignal
    from prefect.runner import Runner

    from .deployments import end_abandoned_runs, register

    try:
        schedule = CronSchedule(cron=cron, timezone=timezone) if cron else None
    except ValueError as error:
        raise InputError(f"Cannot read the schedule: {error}") from None
    runner = Runner(limit=1, query_seconds=3)  # One at a time, since each run wants all the GPUs.
    try:
        with get_client(sync_client=True) as client:
            served = register(client, runner, defaults, schedule)
            end_abandoned_runs(client, [own.id for own in served])
        schedules = sum(len(own.schedules) for own in served)
        say(f"The pipeline's deployment is named {served[0].name}. Schedules: {schedules or 'none'}.")
        say(f"Serving {len(served)} deployments, one run at a time. Stop with Ctrl-C.")
        with suppress(KeyboardInterrupt, TerminationSignal):
            asyncio.run(runner.start())
    except (httpx.HTTPError, PrefectException, RuntimeError) as error:
        raise FactloomError(
            f"Cannot serve on {os.environ['PREFECT_API_URL']}: {error}\n"
            "If the server has a password, put it in PREFECT_API_AUTH_STRING."
        ) from None
