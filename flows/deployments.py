"""Register our deployments without undoing what was changed in the UI, or what another `serve` registered."""

import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

import psutil
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from ..store.keys import key
from .pipeline import STAGE_FLOWS, compare, explain, pipeline

_OUR_SCHEDULE = "serve"
# What a user can set in the UI, besides parameters and schedules.
_EDITABLE = ("tags", "description", "enforce_parameter_schema")


def register(
    client: Any, runner: Runner, defaults: dict[str, Any], schedule: CronSchedule | None
) -> list[Any]:
    """Gives the deployments as the server has them, the pipeline's first."""
    suffix, folder = (
        _suffix(client, defaults.get("out")),
        {"run_folder": defaults["out"]} if "out" in defaults else {},
    )
    wanted = [(pipeline, "pipeline", defaults, schedule), (explain, "explain", {}, None)]
    wanted += [(flow, name, folder, None) for name, flow in (STAGE_FLOWS | {"compare": compare}).items()]
    ids = [
        runner.add_deployment(_deployment(client, flow, name + suffix, *rest)) for flow, name, *rest in wanted
    ]
    return list(map(client.read_deployment, ids))


def _suffix(client: Any, out: str | None) -> str:
    """The plain names belong to the first run folder that was served."""
    first = _existing(client, pipeline, "pipeline")
    own = _marks({"out": out})["out"]
    if first is None or _last_given(first).get("out", _marks({"out": None})["out"]) == own:
        return ""
    return f"-{re.sub(r'[^\w-]', '-', Path(out or 'any').name)}-{own[:4]}"


def _deployment(
    client: Any, flow: Any, name: str, given: dict[str, Any], schedule: CronSchedule | None
) -> Any:
    """A value from the command line replaces the server's only if it has changed since the last `serve`."""
    marks = _marks(given | ({"cron": schedule.model_dump()} if schedule else {}))
    version = " ".join(["serve", *(f"{field}:{mark}" for field, mark in marks.items())])
    existing = _existing(client, flow, name)
    last, kept = (_last_given(existing), existing.parameters) if existing else ({}, {})
    changed = {field for field in marks.keys() | last.keys() if marks.get(field) != last.get(field)}
    known = flow.parameters.properties
    parameters = {field: own for field, own in kept.items() if field not in changed and field in known}
    parameters |= {field: own for field, own in given.items() if field in changed}
    deployment = flow.to_deployment(
        name, version=version, parameters=parameters, entrypoint_type=EntrypointType.MODULE_PATH
    )
    if existing:
        deployment = deployment.model_copy(update={field: getattr(existing, field) for field in _EDITABLE})
    theirs = existing.schedules if existing else []
    ours = [
        own for own in theirs if "cron" in changed and (own.slug == _OUR_SCHEDULE or own.schedule == schedule)
    ]
    for own in ours:
        client.delete_deployment_schedule(own.deployment_id, own.id)
    fields = ("schedule", "active", "parameters", "slug")
    schedules = [{field: getattr(own, field) for field in fields} for own in theirs if own not in ours]
    schedules += (
        [{"schedule": schedule, "active": True, "slug": _OUR_SCHEDULE}]
        if schedule and "cron" in changed
        else []
    )
    deployment.schedules = [DeploymentScheduleCreate(**own) for own in schedules]
    return deployment


def _existing(client: Any, flow: Any, name: str) -> Any:
    with suppress(ObjectNotFound):
        return client.read_deployment_by_name(f"{flow.name}/{name}")


def _marks(values: dict[str, Any]) -> dict[str, str]:
    return {field: key(value)[:8] for field, value in values.items()}


def _last_given(deployment: Any) -> dict[str, str]:
    """The deployment's version holds a digest of each value. Without one, all its values came from `serve`."""
    version = deployment.version or ""
    return (
        dict(re.findall(r"(\w+):(\w+)", version))
        if version.startswith("serve")
        else _marks(deployment.parameters)
    )


def end_abandoned_runs(client: Any, deployments: Sequence[UUID]) -> None:
    """A `serve` that was killed could not say that its run had died with it."""
    running: Any = {
        "deployment_id": {"any_": deployments},
        "state": {"type": {"any_": ["RUNNING", "PENDING", "CANCELLING"]}},
    }
    for run in client.read_flow_runs(flow_run_filter=FlowRunFilter(**running)):
        host, _, pid = (run.infrastructure_pid or "").rpartition(":")
        if host == socket.gethostname() and pid.isdigit() and not psutil.pid_exists(int(pid)):
            client.set_flow_run_state(
                run.id, Crashed(message="Its process has gone. Finished rows are kept."), force=True
            )
