"""Trained models. Each has a folder under RUN/models, and RUN/model links to the current one."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

from ..schemas.tables import TABLES
from .files import draft_for, read_json
from .run import Run

RECORD, SEEN, PLAN = "record.json", "seen.json", "plan.json"
_FOLDER = re.compile(r"[0-9a-f]{12}(\.unfinished)?")
# What training and evaluating leave in a model's folder.
_OURS = re.compile(
    rf"""
    (config|record|seen|plan|progress|evaluation)\.json | (training|drills)\.parquet | dropped/train\.parquet
    | (job|error)\.pickle | checkpoints/\d+/[^/]+ | factloom/events\.out\.tfevents\.[^/]+
    | model/(
        (config|generation_config|tokenizer|tokenizer_config|special_tokens_map|added_tokens|vocab)\.json
        | model(-\d+-of-\d+)?\.safetensors(\.index\.json)? | tokenizer\.model | merges\.txt | chat_template\.jinja
        | README\.md | (configuration|modeling|tokenization)_\w+\.py
    )
    | adapter/(README\.md | adapter_config\.json | adapter_model\.safetensors)
    | ((before|after|validation|open_questions)/)+
        (run\.json | ({"|".join(TABLES)})/part-0\.parquet | dropped/\w+\.parquet)
    """,
    re.VERBOSE,
)


def folder(run: Run, model_id: str) -> Path:
    return run.root / "models" / model_id


def current(run: Run) -> Path | None:
    """The folder that holds the current model, its log and its evaluation."""
    model_id = run.record().get("model")
    return folder(run, model_id) if model_id and (folder(run, model_id) / "model").is_dir() else None


def record(folder: Path | None) -> dict[str, Any]:
    """What made the model in this folder, if that is known."""
    return read_json(folder / RECORD) if folder and (folder / RECORD).exists() else {}


def folder_of(model: str) -> Path | None:
    """The folder around a model that factloom trained, in whichever run."""
    path = Path(model).resolve()
    return path.parent if (path.parent / SEEN).exists() and path.name in ("model", "adapter") else None


def seen_by(model: str) -> set[str]:
    """The marks of the topics and the text that a model was trained on, as far as factloom trained it."""
    return set(read_json(own / SEEN)) if (own := folder_of(model)) else set()


def make_current(run: Run, model_id: str) -> None:
    if run.record().get("model") != model_id:
        (run.path / "evaluation.json").unlink(missing_ok=True)  # The earlier model's folder has it too.
    link = run.path / "model"
    if link.exists() and not link.is_symlink():
        # Copying a run can turn the link into a real folder. Nobody can tell whether it was changed since.
        shutil.move(link, folder(run, f"copy-{link.stat().st_mtime_ns}"))
    draft = draft_for(link)
    draft.symlink_to(os.path.relpath(folder(run, model_id) / "model", run.path), target_is_directory=True)
    draft.replace(link)
    run.remember(model=model_id)


def prune(run: Run) -> tuple[int, dict[Path, Path]]:
    """Delete the earlier models. Gives their number, and each folder that was kept with a file that is not ours."""
    deleted, kept = 0, {}
    for own in sorted(set((run.root / "models").glob("*/")) - {current(run)}):
        files = (file for file in own.rglob("*") if file.is_symlink() or not file.is_dir())
        foreign = (file for file in files if not _OURS.fullmatch(file.relative_to(own).as_posix()))
        if own.is_symlink() or not _FOLDER.fullmatch(own.name):
            kept[own] = own
        elif file := next(foreign, None):
            kept[own] = file
        else:
            shutil.rmtree(own)
            deleted += 1
    return deleted, kept
