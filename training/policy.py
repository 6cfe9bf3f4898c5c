"""The model under training: loading it, spreading it over processes, saving it."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import AutoConfig, AutoModelForCausalLM

from ..engines.checkpoint import Checkpoint
from ..engines.hf import onednn
from ..engines.hf.loading import inference_dtype, load_language_model
from ..engines.hf.rounding import merged, narrow
from ..schemas.config import Config
from ..schemas.errors import InputError
from .packing import Scorer

_LARGE = 2e9


class Policy:
    def __init__(
        self, checkpoint: Checkpoint, config: Config, accelerator: Accelerator, known_answers: bool = False
    ) -> None:
        settings, self._accelerator = config.train, accelerator
        size = _parameter_count(checkpoint.base or checkpoint, config.trust_remote_code)

        def unless_set(setting: bool | None, default: bool) -> bool:
            return default if setting is None else setting

        lora = unless_set(settings.lora, size > _LARGE)
        self.sharded = accelerator.num_processes > 1 and unless_set(settings.fsdp, size > _LARGE and not lora)
        # From 3e-5, which trains a 135M model, to the Mask-DPO paper's 5e-7 at 8B.
        rate = min((1e-4 if known_answers else 3e-5) * 135e6 / size, 1e-4) * (10 if lora else 1)
        self.learning_rate = settings.learning_rate or rate
        self._dtype = inference_dtype(settings.precision)

        # In bf16 an update smaller than 1/256 of a weight would be lost, so only frozen weights are held so.
        stored = self._dtype if lora and not self.sharded else torch.float32
        model = load_language_model(checkpoint, config.trust_remote_code, stored).eval()
        self.scorer = Scorer(model if self.sharded else model.to(accelerator.device))
        self._adapted = _add_adapter(model, settings.lora_rank) if lora else None
        if self._dtype == torch.float32 and not self.sharded:
            onednn.for_training(model)
        if unless_set(settings.gradient_checkpointing, size > _LARGE):
            # The method's newer name is missing from the older transformers that vLLM may pin.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                model.gradient_checkpointing_enable({"use_reentrant": False})
            for module in model.modules():
                # Layers checkpoint only in training mode. Their children stay out of it, so nothing drops out.
                module.training = hasattr(module, "gradient_checkpointing")
        self.wrapped: Any = self._shard() if self.sharded else accelerator.prepare_model(self.scorer)
        self.parameters = [parameter for parameter in self.scorer.parameters() if parameter.requires_grad]

    def __call__(self, examples: Any) -> torch.Tensor:
        with torch.autocast(self._accelerator.device.type, self._dtype, self._dtype != torch.float32):
            return self.wrapped(examples)

    def accumulating(self, last: bool) -> AbstractContextManager[Any]:
        """DDP exchanges gradients once a step. FSDP does so each pass, or it would hold them unsharded."""
        return nullcontext() if last or self.sharded else self._accelerator.no_sync(self.wrapped)

    def save(self, folder: Path) -> None:
        """Write a standard Hugging Face model to folder/model, and the adapter, if any, beside it."""
        model = self.scorer.model
        if self.sharded:
            options = StateDictOptions(full_state_dict=True, cpu_offload=True)
            whole = get_model_state_dict(model, options=options)
            if self._accelerator.is_main_process:
                with torch.device("meta"):
                    blank = type(model)(model.config)
                blank.generation_config = model.generation_config
                if self._adapted:
                    self._adapted = _add_adapter(blank, self._adapted.peft_config["default"].r)
                blank.load_state_dict(whole, assign=True)
                blank.tie_weights()
                model = blank
        if self._accelerator.is_main_process:
            if self._adapted:
                self._adapted.save_pretrained(folder / "adapter")
            # On a GPU, vLLM would narrow float32 weights itself, to the nearest.
            dtype = self._dtype if inference_dtype() == torch.float32 else inference_dtype()
            model = merged(self._adapted, dtype) if self._adapted else narrow(model, dtype)
            model.save_pretrained(folder / "model")

    def _shard(self) -> Any:
        mesh = init_device_mesh(self._accelerator.device.type, (self._accelerator.num_processes,))
        precision = MixedPrecisionPolicy(self._dtype, torch.float32, cast_forward_inputs=False)
        model = self.scorer.model
        for layer in [m for m in model.modules() if type(m).__name__ in (model._no_split_modules or ())]:
            fully_shard(layer, mesh=mesh, mp_policy=precision)
        return fully_shard(self.scorer, mesh=mesh, mp_policy=precision)


def _add_adapter(model: Any, rank: int) -> Any:
    from peft import LoraConfig, get_peft_model

    transposed = any(type(module).__name__ == "Conv1D" for module in model.modules())
    adapter = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=transposed)
    return get_peft_model(model, adapter)


def _parameter_count(checkpoint: Checkpoint, trust_remote_code: bool) -> int:
    config = checkpoint.load(AutoConfig, trust_remote_code=trust_remote_code)
    if config.is_encoder_decoder:
        raise InputError(f"{checkpoint.name} is an encoder-decoder model. Training takes causal models.")
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config, trust_remote_code=trust_remote_code).num_parameters()
