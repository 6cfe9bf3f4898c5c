"""What this machine has, told without the seconds that importing torch takes."""

import os
import shutil


def has_gpu() -> bool:
    """An NVIDIA or AMD driver's own tool is installed, and the GPUs are not hidden."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(map(shutil.which, ("nvidia-smi", "rocm-smi")))
