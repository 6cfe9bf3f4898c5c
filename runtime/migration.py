"""Bring a run folder from format 1 to format 2. Each step can be repeated, so a killed migration does no harm."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..schemas.config import Config
from ..schemas.inputs import prompt_for
from ..schemas.secrets import is_secret, without_secrets
from ..schemas.settings import as_sections, known_keys, load_config
from ..store import models
from ..store.files import read_json, write_json
from ..store.keys import file_digest, key
from ..store.lineage import MADE
from ..store.run import FORMAT_VERSION, Entry, Run
from ..tasks.train.fitting import as_trained, write_record
from .graph import STAGES, WRITER
from .status import made_from

_DEFAULTS = Path(__file__).parent / "data" / "format-1-defaults.json"
_MODEL = ("model", "revision", "template_arguments", "seed")
# Format 1 kept no settings, only a digest of these parts of the config, besides each stage's own section.
_ALSO = {"sample": _MODEL, "probe": _MODEL, "pair": ("probe",), "rank": ("probe", "seed"), "train": _MODEL}


def migrate(root: Run) -> None:
    """The caller holds the run's lock."""
    system = root.record()["config"].get("sample", {}).get("system")
    for folder in ("models", "evaluations", "rounds", "comparison"):
        for file in (root.path / folder).rglob("run.json"):
            if b'"format": 1,' in file.read_bytes():
                _migrate(Run(file.parent, root.path), system)
    for folder in root.path.glob(f"models/{'[0-9a-f]' * 12}"):
        _edit(folder / "config.json", without_secrets)
        _edit(folder / "evaluation.json", _evaluation)
    for file in root.path.glob("evaluations/*/evaluation.json"):
        _edit(file, _evaluation)
    _edit(root.path / "comparison.json", _comparison)
    _migrate(root, system)


def _migrate(run: Run, system: str | None) -> None:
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
    renewed = _rewrite_tables(run, record["stages"], config.sample.system or system)

    def renew(digests: dict[str, Any]) -> dict[str, Any]:
        return {table: renewed.get((table, digest), digest) for table, digest in digests.items()}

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
    _edit(run.path / "evaluation.json", _evaluation)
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


def _rewrite_tables(
    run: Run, entries: dict[str, Entry], system: str | None
) -> dict[tuple[str, str], str | None]:
    """Add the new columns, and put atomic pairs in order. Gives each table's new digest by its old one."""
    rewritten = []
    if run.file("questions").exists():
        rewritten.append("questions")
        run.replace(
            "questions",
            [row | {"prompt": prompt_for(row["question"], system)} for row in run.rows("questions")],
        )
    if run.file("annotations").exists():
        rewritten.append("annotations")
        run.replace("annotations", (row | {"wrong_words": []} for row in run.rows("annotations")))
    for table in ("pairs", "lists") if run.file("atomic").exists() else ():
        if run.file(table).exists():
            rewritten.append(table)
            run.replace(table, run.in_question_order(run.rows(table)))
    return {
        (table, entry["outputs"][table]): run.digest(table)
        for table in rewritten
        if (entry := entries.get(WRITER[table].name))
    }


def _record_model(run: Run, config: Config, entries: dict[str, Entry]) -> None:
    """Only if its rows are still there to say what it was trained on."""
    entry, folder = entries.get("train"), models.current(run)
    if entry and folder and entry["settings"] and run.holds(entry["inputs"]) and config.train.rounds == 1:
        made = {part: entry[part] for part in MADE}
        write_record(run, as_trained(run, config), made, folder, entries)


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


def _edit(file: Path, change: Callable[[Any], Any]) -> None:
    if file.exists():
        write_json(file, change(read_json(file)))
