"""FSDP: the first process reads the weights, and each of the others only ever holds its own part."""

from typing import Any

import torch
from accelerate import Accelerator
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import distribute_tensor

from .packing import Scorer


@torch.no_grad()
def shard(scorer: Scorer, whole: Any | None, dtype: torch.dtype, accelerator: Accelerator) -> None:
    """`scorer` holds a model without weights. `whole` is the same with them, in the first process."""
    model, device = scorer.model, accelerator.device
    mesh = init_device_mesh(device.type, (accelerator.num_processes,))
    precision = MixedPrecisionPolicy(dtype, torch.float32, cast_forward_inputs=False)
    for part in (
        *(m for m in model.modules() if type(m).__name__ in (model._no_split_modules or ())),
        scorer,
    ):
        fully_shard(part, mesh=mesh, mp_policy=precision)
    buffers = dict(model.named_buffers())
    scorer.to_empty(device=device)
    for name, buffer in model.named_buffers():
        buffer.copy_(buffers[name] if whole is None else whole.get_buffer(name))
        torch.distributed.broadcast(buffer, 0)
    for name, own in model.named_parameters():
        full = torch.empty(own.shape, dtype=own.dtype, device=device)
        full = full if whole is None else full.copy_(whole.get_parameter(name))
        own.copy_(distribute_tensor(full, mesh, own.placements))


def gathered(model: Any) -> dict[str, Any]:
    """The trained weights, whole, in the first process."""
    options = StateDictOptions(full_state_dict=True, cpu_offload=True, ignore_frozen_params=True)
    return get_model_state_dict(model, options=options)
