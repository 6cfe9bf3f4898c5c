"""Describe a run's results from their own records, and never from the config that it remembers today."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..schemas.config import Config
from ..schemas.settings import values_of
from ..store import models
from ..store.run import Entry, Run

_UNKNOWN = "not recorded"
# They hold the addresses of servers, or whatever a user put there.
_PRIVATE = ("base_url", "options", "vllm")


def short_name(model: str) -> str:
    """Without the folders of this machine."""
    path = Path(model)
    return "/".join(path.parts[-2:] if path.name == "model" else [path.name]) if path.is_absolute() else model


def annotator_name(made: Entry) -> str:
    if not (settings := made.get("settings")):
        return _UNKNOWN
    name, model = settings["annotate.annotator"], made["identities"].get("judged_by", "")
    name += ", tuned," if settings.get("annotate.tuned") else ""
    return f"{name} on {short_name(model)}" if "/" in model else name


def data_facts(run: Run) -> dict[str, str]:
    """What made the rows, for each stage that has had a part in them."""
    sample, annotate, score, pair = map(run.made, ("sample", "annotate", "score", "pair"))
    facts = {}
    if sample:
        model = _setting(sample, "sample.served_model") or _setting(sample, "model")
        model = short_name(model) if model else f"a model that is {_UNKNOWN}"
        origins = {
            "policy": f"sampled from {model}",
            "input": "given in the input",
            "search": f"from {model} by dual-reward search (off-policy)",
        }
        facts["Responses"] = ", ".join(origins[source] for source in run.distinct("responses", "source"))
    if annotate and run.count("annotations"):
        facts["Annotator"] = annotator_name(annotate)
    if corrected := annotate.get("counts", {}).get("corrected"):
        facts["Corrections"] = f"{corrected:,} sentences have your label in the annotator's place"
    if score:
        facts["Score"] = ", ".join(run.distinct("scores", "method"))
    if pair:
        facts["Soft label"] = _setting(pair, "pair.soft_label") or _UNKNOWN
    return facts


def model_facts(run: Run) -> dict[str, str]:
    if not (folder := models.current(run)):
        return {}
    if not (settings := models.record(folder).get("settings")):
        return {"Model": f"{folder.name}, whose training is {_UNKNOWN}"}
    objective = (
        f"masked {settings['train.objective']}" if settings["train.mask"] else settings["train.objective"]
    )
    return {"Model": f"{folder.name}, trained from {short_name(settings['model'])} with {objective}"}


def public_settings(entries: Iterable[Entry]) -> dict[str, Any]:
    """Without the addresses of servers and the folders of this machine. An earlier stage's value comes first."""
    found: dict[str, Any] = {}
    for entry in entries:
        for key, value in (entry["settings"] or {}).items():
            if key.rpartition(".")[2] not in _PRIVATE:
                found.setdefault(
                    key, short_name(value) if isinstance(value, str) and Path(value).is_absolute() else value
                )
    return found


def changed_settings(entries: Iterable[Entry]) -> str:
    defaults = values_of(Config(), *Config.model_fields)
    changed = (
        f"{k}={json.dumps(v, ensure_ascii=False)}"
        for k, v in public_settings(entries).items()
        if v != defaults.get(k)
    )
    return ", ".join(changed) or "the defaults"


def _setting(entry: Entry, key: str) -> Any:
    return (entry["settings"] or {}).get(key)
