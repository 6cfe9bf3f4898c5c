"""Format 1 did not record what made a result."""

from pathlib import Path
from typing import Any

from ...schemas.config import Config
from ...schemas.secrets import is_secret, without_secrets
from ...schemas.settings import as_sections, known_keys, load_config
from ...store import models
from ...store.files import edit_json, read_json
from ...store.keys import file_digest, key
from ...store.lineage import MADE
from ...store.run import FORMAT_VERSION, Entry, Run
from ...tasks.train.fitting import write_record
from ...tasks.train.recipe import recipe_for
from ..graph import STAGES
from ..status import made_from
from .tables import rewrite_tables

_DEFAULTS = Path(__file__).parent / "format-1-defaults.json"
_MODEL = ("model", "revision", "template_arguments", "seed")
# Format 1 kept no settings, only a digest of these parts of the config, besides each stage's own section.
_ALSO = {"sample": _MODEL, "probe": _MODEL, "pair": ("probe",), "rank": ("probe", "seed"), "train": _MODEL}


def migrate_results(root: Run) -> None:
    for folder in root.path.glob(f"models/{'[0-9a-f]' * 12}"):
        edit_json(folder / "config.json", without_secrets)
        edit_json(folder / "evaluation.json", _evaluation)
    for file in root.path.glob("evaluations/*/evaluation.json"):
        edit_json(file, _evaluation)
    edit_json(root.path / "comparison.json", _comparison)


def migrate(run: Run, system: str | None) -> None:
    record = run.record()
    old = _flat(read_json(_DEFAULTS), record["config"])
    known = dict(known_keys())
    given = {
        name: value
        for name, value in _flat(read_json(_DEFAULTS), record["config"], False).items()
        if name in known
    }
    remembered = as_sections(
        {name: value for name, value in without_secrets(given).items() if name != "evaluate.model"}
    )
    config = load_config(remembered)
    renew = rewrite_tables(run, record["stages"], config.sample.system or system)
    entries = {}
    for name, stage in STAGES.items():
        if entry := record["stages"].get(name):
            source = Path(record["input"] or "")
            file = {"file": file_digest(source) if source.is_file() else None} if name == "ingest" else {}
            sections = as_sections(old)
            digest = key(
                {part: sections[part] for part in (name, *_ALSO.get(name, ())) if part in sections},
                file.get("file"),
            )
            # The remembered config describes a result only if that digest says so. Format 1's covered too
            # little of an evaluation. Models' identities are unknown, so their stages run again, from the cache.
            settings = stage.settings(config) if entry["config"] == digest and name != "evaluate" else None
            entries[name] = {
                part: value for part, value in entry.items() if part not in ("fingerprint", "config")
            }
            entries[name] |= made_from(settings, renew(entry["inputs"]) | file, {"version": 1})
            entries[name]["outputs"] = renew(entry["outputs"])
    edit_json(run.path / "evaluation.json", _evaluation)
    _record_model(run, config, entries)
    run.remember(format=FORMAT_VERSION, config=remembered, stages=entries)


def _flat(
    defaults: dict[str, Any], given: dict[str, Any], filled: bool = True, prefix: str = ""
) -> dict[str, Any]:
    """By dotted key. With `filled`, the defaults too."""
    values = {}
    for name, default in defaults.items():
        if isinstance(default, dict) and default:
            values |= _flat(default, given.get(name, {}), filled, f"{prefix}{name}.")
        elif filled or name in given:
            values[prefix + name] = given.get(name, default)
    return values


def _record_model(run: Run, config: Config, entries: dict[str, Entry]) -> None:
    """Only if its rows are still there to say what it was trained on."""
    entry, folder = entries.get("train"), models.current(run)
    if entry and folder and entry["settings"] and run.holds(entry["inputs"]) and config.train.rounds == 1:
        made = {part: entry[part] for part in MADE}
        write_record(run, recipe_for(run, config).config, made, folder, entries)


def _evaluation(old: dict[str, Any]) -> dict[str, Any]:
    note = (
        "An earlier release measured this, with intervals that are too narrow. Run the evaluate stage again."
    )
    if "made" in old:
        return old
    here = "/" not in old["model"]
    return old | {
        "trained_here": here,
        "split": "both",
        "second_annotator": False,
        "notes": [note],
        "made": None,
    }


def _comparison(old: dict[str, Any]) -> dict[str, Any]:
    for trial in old["runs"]:
        trial["settings"] = [own for own in trial["settings"] if not _holds_secret(*own.split("=", 1))]
    return {"made": None} | old


def _holds_secret(name: str, value: str) -> bool:
    return is_secret(name.rpartition(".")[2], value)
