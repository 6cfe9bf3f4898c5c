"""Trained models. Each has a folder under RUN/models, and RUN/model links to the current one."""

import os
import shutil
from pathlib import Path

from .run import Run


def folder(run: Run, model_id: str) -> Path:
    return run.root / "models" / model_id


def current(run: Run) -> Path | None:
    """The folder that holds the current model, its log and its evaluation."""
    model_id = run.record().get("model")
    return folder(run, model_id) if model_id and (folder(run, model_id) / "model").is_dir() else None


def make_current(run: Run, model_id: str) -> None:
    if run.record().get("model") != model_id:
        (run.path / "evaluation.json").unlink(missing_ok=True)  # The earlier model's folder has it too.
    link, draft = run.path / "model", run.path / ".model.draft"
    if link.is_dir() and not link.is_symlink():
        # Copying a run can turn the link into a real folder. Nobody can tell whether it was changed since.
        shutil.move(link, folder(run, f"copy-{link.stat().st_mtime_ns}"))
    draft.unlink(missing_ok=True)
    draft.symlink_to(os.path.relpath(folder(run, model_id) / "model", run.path), target_is_directory=True)
    draft.replace(link)
    run.remember(model=model_id)


def earlier(run: Run) -> list[Path]:
    return sorted(set((run.root / "models").glob("*/")) - {current(run)})
