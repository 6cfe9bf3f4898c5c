"""Where each stage of a run stands, from its record and files alone: quick, and safe while a run is going."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ..schemas.config import Config
from ..store import models
from ..store.keys import file_digest, key
from ..store.run import Run
from .graph import STAGES, Stage, upstream

_MODEL = ("model", "revision", "template_arguments", "seed")
# The parts of the config that bear on a stage, besides its own section.
_ALSO = {"sample": _MODEL, "probe": _MODEL, "pair": ("probe",), "rank": ("probe", "seed"), "train": _MODEL}


def config_digest(stage: Stage, run: Run, config: Config) -> str:
    """Coarser than a stage's fingerprint, which may have to ask a hub or a server."""
    source = Path(run.record()["input"] or "") if stage.name == "ingest" else None
    content = file_digest(source) if source and source.is_file() else None
    return key(config.model_dump(include={stage.name, *_ALSO.get(stage.name, ())}), content)


def digests(run: Run, tables: tuple[str, ...]) -> dict[str, str | None]:
    return {table: run.digest(table) for table in tables}


def has_output(stage: Stage, run: Run) -> bool:
    """Whether the stage's files are there as it wrote them."""
    entry = run.record()["stages"].get(stage.name)
    if entry is None or entry["outputs"] != digests(run, stage.writes):
        return False
    if stage.name == "train" and models.current(run) is None:
        return False
    return stage.file is None or (run.path / stage.file).exists()


def covers_its_inputs(stage: Stage, run: Run, config: Config) -> bool:
    """Whether the stage's output is whole, and was made from its input tables as they are now."""
    entry = run.record()["stages"].get(stage.name)
    return (
        has_output(stage, run)
        and not entry["retry"]
        and entry["inputs"] == digests(run, stage.inputs(config))
    )


def statuses(run: Run, config: Config) -> dict[str, dict[str, Any]]:
    """Each stage's state (done, stale, missing or running), with the figures of its last run."""
    record, found = run.record(), {}
    for name, stage in STAGES.items():
        entry = record["stages"].get(name)
        if entry is None:
            state = "missing"
        else:
            earlier = [found[other.name] for other in upstream(stage, config)]
            fresh = (
                covers_its_inputs(stage, run, config)
                and entry["config"] == config_digest(stage, run, config)
                and all(other["state"] in ("done", "missing") for other in earlier)
                and not (
                    stage.shows_all
                    and any((other["finished"] or "") > entry["finished"] for other in earlier)
                )
            )
            state = "done" if fresh else "stale"
        entry = entry or {}
        found[name] = {
            "state": "running" if _running(record) == name else state,
            "rows": run.count(stage.writes[0]) if stage.writes and has_output(stage, run) else None,
            "dropped": entry.get("dropped", {}),
            "tokens": entry.get("counts", {}).get("tokens"),
            **{field: entry.get(field) for field in ("seconds", "finished", "summary")},
        }
    return found


def this_process() -> dict[str, Any]:
    process = psutil.Process()
    return {"host": socket.gethostname(), "pid": process.pid, "started": round(process.create_time())}


def _running(record: dict[str, Any]) -> str | None:
    """A killed run cannot clear its mark, so the process is looked for."""
    mark = record.get("running")
    if mark and mark["host"] != socket.gethostname():
        return mark["stage"]
    with suppress(psutil.Error):
        if mark and abs(psutil.Process(mark["pid"]).create_time() - mark["started"]) < 2:
            return mark["stage"]
    return None
