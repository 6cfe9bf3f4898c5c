"""Linear layers that hold 16-bit weights and compute in float32, for decoding on CPUs with AVX2.

A step of a few rows takes as long as reading the weights does. Most models are published in 16 bits, so nothing is lost.
"""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from ..devices import main_memory

_operations: Any = torch.ops.quantized
# float16 holds every bfloat16 weight but the tiniest, which it rounds by no more than this.
_NEGLIGIBLE = 2**-25


def prepack(model: torch.nn.Module) -> None:
    """A layer that was fine-tuned in float32 is left alone: rounding would undo what it learnt."""
    layers = [
        layer
        for layer in model.modules()
        if type(layer) is torch.nn.Linear and layer.weight.is_cpu and layer.weight.dtype == torch.float32
    ]
    # The packed weights are a second copy, since an architecture may read a layer's own.
    if not _agrees_with_torch() or 3 * sum(layer.weight.nbytes for layer in layers) > main_memory():
        return
    for layer in layers:
        if (layer.weight - layer.weight.half()).abs_().max() <= _NEGLIGIBLE:
            layer.forward = partial(_linear, packed=_operations.linear_prepack_fp16(layer.weight, layer.bias))


@cache
def _agrees_with_torch() -> bool:
    """These operators are private, and only some builds have them."""
    rows, weight = torch.arange(96.0).view(2, 6, 8)
    try:
        found = _linear(rows, _operations.linear_prepack_fp16(weight, weight[:, 0].contiguous()))
    except AttributeError, RuntimeError, TypeError:
        return False
    return found.equal(torch.nn.functional.linear(rows, weight, weight[:, 0]))


def _linear(input: Tensor, packed: Any) -> Tensor:
    return _operations.linear_dynamic_fp16(input, packed)
