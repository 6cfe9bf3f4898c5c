"""Put a transformers model on the best device, and take it off again."""

import os
from functools import cache
from typing import Any

import torch
from accelerate import dispatch_model, infer_auto_device_map, init_empty_weights
from accelerate.utils import get_balanced_memory
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM
from transformers.utils import logging

from ..checkpoint import Checkpoint
from ..devices import gpus_to_sample
from . import fbgemm, onednn
from .rounding import merged, narrow

# Where transformers is to be quiet, as under our commands: no bars as weights load and save. Downloads keep theirs.
if os.environ.get("TRANSFORMERS_VERBOSITY") == "error":
    logging.set_tqdm_hook(lambda bar, arguments, options: bar(*arguments, **options | {"disable": True}))


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def inference_dtype(asked: str = "auto") -> torch.dtype:
    if asked != "auto":
        return torch.float32 if asked == "float32" else torch.bfloat16
    fast_bf16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if fast_bf16 else torch.float32


def classifier_dtype() -> torch.dtype:
    """bfloat16 on CPUs that have it as well: in one pass, unlike in sampling, rounding does not build up."""
    cpu = torch.cpu.get_capabilities()
    fast_cpu = best_device().type == "cpu" and (cpu.get("avx512_bf16") or cpu.get("amx_bf16"))
    return torch.bfloat16 if fast_cpu else inference_dtype()


def blank_model(checkpoint: Checkpoint, trust_remote_code: bool) -> Any:
    """Its shape and its buffers, with weights that take no memory."""
    config = (checkpoint.base or checkpoint).load(AutoConfig, trust_remote_code=trust_remote_code)
    with init_empty_weights():
        model = _auto_class(config).from_config(config, trust_remote_code=trust_remote_code)
    model.tie_weights()
    return model


@cache
def parameter_count(checkpoint: Checkpoint, trust_remote_code: bool) -> int:
    return blank_model(checkpoint, trust_remote_code).num_parameters()


def _auto_class(config: Any) -> Any:
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


def load_language_model(checkpoint: Checkpoint, trust_remote_code: bool, dtype: torch.dtype) -> Any:
    """The model on the CPU, with its adapter merged if it has one."""
    if checkpoint.base:
        from peft import PeftModel

        base = load_language_model(checkpoint.base, trust_remote_code, dtype)
        return merged(PeftModel.from_pretrained(base, checkpoint.name), dtype).requires_grad_(True)
    config = checkpoint.load(AutoConfig, trust_remote_code=trust_remote_code)
    auto_class = _auto_class(config)
    if config.dtype == torch.float32:
        return narrow(
            checkpoint.load(auto_class, trust_remote_code=trust_remote_code, dtype=config.dtype), dtype
        )
    return checkpoint.load(auto_class, trust_remote_code=trust_remote_code, dtype=dtype)


def for_inference(model: Any) -> Any:
    """Move the model to the best device, or over several if it needs them. It cannot be trained or saved afterwards."""
    model.eval().requires_grad_(False)
    if gpus_to_sample(sum(parameter.numel() for parameter in model.parameters())) > 1:
        whole: Any = {"no_split_module_classes": list(model._no_split_modules)}
        return dispatch_model(
            model, infer_auto_device_map(model, get_balanced_memory(model, **whole), **whole)
        )
    model = model.to(best_device())
    if onednn.is_faster():
        onednn.prepack(model, torch.float32, classifier_dtype())
    elif torch.cpu.get_capabilities().get("avx2") and model.can_generate():
        fbgemm.prepack(model)
    return model
