"""Checkpoints, from which a stopped training goes on as if it had not stopped."""

import shutil
import warnings
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as distributed
from accelerate import Accelerator
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict

# Written last: a checkpoint without it is unfinished.
_PROGRESS = "progress.pt"
_TRAINED_ONLY = StateDictOptions(ignore_frozen_params=True, strict=False)

warnings.filterwarnings("ignore", "torch.distributed is disabled, unavailable or uninitialized")


def save(
    folder: Path, module: Any, optimizer: Any, progress: dict[str, Any], accelerator: Accelerator
) -> None:
    target = folder / f"{len(progress['log']):09}"
    weights, moments = get_state_dict(module, optimizer, options=_TRAINED_ONLY)
    distributed.save({"weights": weights, "moments": moments}, checkpoint_id=target)
    if accelerator.is_main_process:
        torch.save(progress, target / "draft")
        (target / "draft").replace(target / _PROGRESS)
        for earlier in set(folder.iterdir()) - {target}:
            shutil.rmtree(earlier)
    accelerator.wait_for_everyone()


def restore(folder: Path, module: Any, optimizer: Any) -> dict[str, Any] | None:
    """Load the latest checkpoint, if there is one, and give the progress that was saved with it."""
    latest = max(folder.glob(f"*/{_PROGRESS}"), default=None)
    if latest is None:
        return None
    weights, moments = get_state_dict(module, optimizer, options=_TRAINED_ONLY)
    distributed.load({"weights": weights, "moments": moments}, checkpoint_id=latest.parent)
    set_state_dict(
        module, optimizer, model_state_dict=weights, optim_state_dict=moments, options=_TRAINED_ONLY
    )
    return torch.load(latest)
