"""Narrow trained weights without losing the training.

Fine-tuning a large model moves most weights by less than half the gap between two bfloat16 numbers, so rounding to the
nearest puts them back. Rounding at random, in proportion to the distances, keeps each change on average.
"""

from typing import Any

import torch
from torch import Tensor


@torch.no_grad()
def narrow(model: Any, dtype: torch.dtype) -> Any:
    """The model's weights in this type. Its buffers, such as rotary frequencies, stay as they are."""
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data = _rounded(parameter.data, dtype, generator)
    return model


@torch.no_grad()
def merged(adapted: Any, dtype: torch.dtype) -> Any:
    """A PEFT model's base, with the adapter added in float32, one layer at a time."""
    from peft.tuners.tuners_utils import BaseTunerLayer

    generator = torch.Generator().manual_seed(1)
    for layer in (module for module in adapted.modules() if isinstance(module, BaseTunerLayer)):
        weight: Any = layer.get_base_layer().weight
        weight.data = weight.data.float()
        layer.merge()
        weight.data = _rounded(weight.data, dtype, generator)
    return narrow(adapted.unload(), dtype)


def _rounded(values: Tensor, dtype: torch.dtype, generator: torch.Generator) -> Tensor:
    if values.is_meta or (values.dtype, dtype) != (torch.float32, torch.bfloat16):
        return values.to(dtype) if values.is_floating_point() else values
    # bfloat16 is the upper half of a float32. Noise in the lower half carries over as often as it should.
    own = torch.Generator(values.device).manual_seed(int(torch.randint(1 << 31, (), generator=generator)))
    bits = torch.randint(1 << 16, values.shape, generator=own, dtype=torch.int32, device=values.device)
    return bits.add_(values.view(torch.int32)).bitwise_and_(-1 << 16).view(torch.float32).to(dtype)
