"""Linear layers on oneDNN, for CPUs with AVX-512. torch's own use MKL, which has half the speed on AMD's."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from ..devices import main_memory

_operations: Any = torch.ops.mkldnn


def prepack(model: torch.nn.Module, *dtypes: torch.dtype) -> None:
    """For inference: weights in oneDNN's layout are up to 1.5 times as fast again on small batches."""
    layers = _layers(model, *dtypes)
    # They are a second copy, since an architecture may read a layer's own weight.
    roomy = 4 * sum(layer.weight.nbytes for layer in layers) < main_memory()
    for layer in layers:
        weight = layer.weight.detach()
        packed = _operations._reorder_linear_weight(weight, 128) if roomy else weight
        layer.forward = partial(_linear, weight=packed, bias=layer.bias)


def for_training(model: torch.nn.Module) -> None:
    """In float32, and not under autocast."""
    for layer in _layers(model, torch.float32):
        layer.forward = partial(_trainable, layer)


def is_faster() -> bool:
    """With AVX2 alone, MKL is a quarter faster."""
    return bool(torch.cpu.get_capabilities().get("avx512_f")) and torch.backends.mkldnn.is_available()


def _layers(model: torch.nn.Module, *dtypes: torch.dtype) -> list[torch.nn.Linear]:
    if not is_faster():
        return []
    linear = (layer for layer in model.modules() if type(layer) is torch.nn.Linear and layer.weight.is_cpu)
    return [
        layer for layer in linear if layer.weight.dtype in dtypes and _agrees_with_torch(layer.weight.dtype)
    ]


@cache
@torch.no_grad()
def _agrees_with_torch(dtype: torch.dtype) -> bool:
    """These operators are private, so a release of torch may change or drop them."""
    rows, weight = torch.linspace(-1, 1, 96).sin().view(2, 6, 8).to(dtype)
    expected = torch.nn.functional.linear(rows, weight, weight[:, 0])
    try:
        forms = (weight, weight.T.contiguous().T, _operations._reorder_linear_weight(weight, 128))
        return all(
            _linear(rows, own, weight[:, 0].contiguous()).allclose(expected, 0.02, 0.02) for own in forms
        )
    except AttributeError, RuntimeError, TypeError:
        return False


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _operations._linear_pointwise(input, weight, bias, "none", [], "")


def _trainable(layer: torch.nn.Linear, input: Tensor) -> Any:
    # oneDNN refuses a sum over no rows, which an empty mask or an unused expert would ask for.
    linear = _Linear.apply if input.numel() else torch.nn.functional.linear
    return linear(input, layer.weight, layer.bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(input if ctx.needs_input_grad[1] else None, weight)
        return _linear(input, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (input, weight) = gradients, ctx.saved_tensors
        of_input, of_weight, of_bias = ctx.needs_input_grad
        rows = gradient.reshape(-1, len(weight))
        return (
            _linear(gradient, weight.T) if of_input else None,
            _linear(rows.T, input.reshape(len(rows), -1).T) if of_weight else None,
            rows.sum(dim=0) if of_bias else None,
        )
