"""What this machine has, and what a model needs of it. Without a GPU, torch is not imported."""

import os
import shutil
from functools import cache
from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# Weights may fill this much of a GPU when it samples. The rest is for the cache of keys and values.
_WEIGHTS_SHARE = 0.75


def has_gpu() -> bool:
    """An NVIDIA or AMD driver's own tool is installed, and the GPUs are not hidden."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(map(shutil.which, ("nvidia-smi", "rocm-smi")))


@cache
def gpu_memories() -> list[int]:
    """In bytes, for each GPU that this process may use."""
    if not has_gpu():
        return []
    import torch

    return [
        torch.cuda.get_device_properties(number).total_memory for number in range(torch.cuda.device_count())
    ]


def main_memory() -> int:
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 1 << 62)


def gpus_to_sample(parameters: int) -> int:
    """The fewest that hold a model in 16 bits: a power of two, as tensor parallelism needs."""
    count, memories = 1, gpu_memories()
    while 2 * count <= len(memories) and 2 * parameters > _WEIGHTS_SHARE * count * min(memories):
        count *= 2
    return count
