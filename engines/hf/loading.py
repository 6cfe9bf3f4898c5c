"""Put a transformers model on the best device, and take it off again."""

import gc
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM
from transformers.utils import logging

from ..checkpoint import Checkpoint
from . import onednn
from .rounding import merged, narrow

# No bars as weights load and save. Downloads keep theirs.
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


def load_language_model(checkpoint: Checkpoint, trust_remote_code: bool, dtype: torch.dtype) -> Any:
    """The model on the CPU, with its adapter merged if it has one."""
    if checkpoint.base:
        from peft import PeftModel

        base = load_language_model(checkpoint.base, trust_remote_code, dtype)
        return merged(PeftModel.from_pretrained(base, checkpoint.name), dtype).requires_grad_(True)
    config = checkpoint.load(AutoConfig, trust_remote_code=trust_remote_code)
    auto_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    if config.dtype == torch.float32:
        return narrow(
            checkpoint.load(auto_class, trust_remote_code=trust_remote_code, dtype=config.dtype), dtype
        )
    return checkpoint.load(auto_class, trust_remote_code=trust_remote_code, dtype=dtype)


def for_inference(model: Any) -> Any:
    """Move the model to the best device. It cannot be trained or saved afterwards."""
    model = model.to(best_device()).eval().requires_grad_(False)
    onednn.prepack(model, torch.float32, classifier_dtype())
    return model


def release_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
