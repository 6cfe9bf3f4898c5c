"""Whether each stage of a run is current. One digest decides: of its settings, its inputs and its identities."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ..schemas.config import Config
from ..store import models
from ..store.keys import file_digest, key
from ..store.listing import digest_of
from ..store.run import Entry, Run, Selection
from .graph import STAGES, Stage, steps, upstream


def made_from(settings: dict[str, Any] | None, inputs: dict[str, Any], identities: dict[str, Any]) -> Entry:
    made = {"settings": settings, "inputs": inputs, "identities": identities}
    return made | {"digest": key(made)}


def would_make(stage: Stage, run: Run, config: Config, identities: dict[str, Any] | None = None) -> Entry:
    """What the stage would record if it ran now. Unless the identities are given, a hub or a server may be asked."""
    settings, inputs = stage.settings(config), run.digests(stage.inputs(config))
    if stage.name == "ingest" and isinstance(source := run.source, Selection):
        settings = source.run.made("ingest").get("settings")
    elif stage.name == "ingest":
        inputs["file"] = digest_of(str(run.source)) if run.source else None
    if stage.name == "annotate" and (corrected := run.corrections_file()):
        inputs["corrections"] = file_digest(corrected)
    if stage.shows_all:
        entries = [run.made(other.name) for other in upstream(stage, config)]
        files = [_digest(run.path / name) for name in ("evaluation.json", "comparison.json")]
        inputs["results"] = key([(entry.get("digest"), entry.get("outputs")) for entry in entries], files)
    if identities is not None:
        return made_from(settings, inputs, identities)
    return made_from(settings, inputs, {"version": stage.task.VERSION} | stage.task.identities(run, config))


def has_output(stage: Stage, run: Run) -> bool:
    """Whether the stage's files are there as it wrote them."""
    if not run.made(stage.name) or stage.name == "train" and models.current(run) is None:
        return False
    return stage.file is None or (run.path / stage.file).exists()


def is_current(stage: Stage, run: Run, config: Config, made: Entry | None = None) -> bool:
    entry = run.made(stage.name)
    if not has_output(stage, run) or entry["retry"]:
        return False
    if made is None and any(run.digest(table) is None for table in stage.inputs(config)):
        return False
    return entry["digest"] == (made or would_make(stage, run, config))["digest"]


def statuses(run: Run, config: Config) -> dict[str, dict[str, Any]]:
    """Each stage's state (done, stale, missing or running), with the figures of its last run.

    The identities are taken as recorded, so this is quick, and safe while a run is going.
    """
    record, found = run.record(), {}
    for stage, own in steps(STAGES.values(), config, record.get("policy")):
        entry = record["stages"].get(stage.name, {})
        made = would_make(stage, run, own, entry.get("identities", {}))
        earlier = [found[other.name]["state"] for other in upstream(stage, own)]
        fresh = is_current(stage, run, own, made) and {"done", "missing"}.issuperset(earlier)
        state = "missing" if not entry else "done" if fresh else "stale"
        used = entry.get("settings") or {}
        found[stage.name] = {
            "state": "running" if _running(record) == stage.name else state,
            "rows": run.count(stage.writes[0]) if stage.writes and has_output(stage, run) else None,
            "dropped": entry.get("dropped", {}),
            "tokens": entry.get("counts", {}).get("tokens"),
            **{field: entry.get(field) for field in ("seconds", "finished", "summary", "settings", "inputs")},
            "changed": [
                name for name, value in used.items() if (made["settings"] or {}).get(name, value) != value
            ],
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


def _digest(path: Path) -> str | None:
    return file_digest(path) if path.is_file() else None
