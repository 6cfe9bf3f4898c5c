"""The model under training: loading it, spreading it over processes, saving it."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig

from ..engines.checkpoint import find_checkpoint
from ..engines.hf import onednn
from ..engines.hf.loading import blank_model, inference_dtype, load_language_model
from ..engines.hf.rounding import merged, narrow
from ..schemas.config import Config
from ..schemas.errors import InputError
from . import sharding
from .packing import Scorer, probed
from .plan import Plan


class Policy:
    def __init__(self, config: Config, plan: Plan, accelerator: Accelerator, known_answers: bool) -> None:
        self._config, self._plan, self._accelerator = config, plan, accelerator
        self._checkpoint = find_checkpoint(config.model, config.revision)
        # From 3e-5, which trains a 135M model, to the Mask-DPO paper's 5e-7 at 8B.
        rate = min((1e-4 if known_answers else 3e-5) * 135e6 / plan.parameters, 1e-4) * (
            10 if plan.lora else 1
        )
        self.learning_rate = config.train.learning_rate or rate
        self._dtype = inference_dtype(config.train.precision)
        # In bf16 an update smaller than 1/256 of a weight would be lost, so only frozen weights are held so.
        self._stored = self._dtype if plan.lora else torch.float32
        if plan.fsdp:
            self.wrapped = self.scorer = self._sharded()
        else:
            model = self._quantized() if plan.quantize else self._loaded().to(accelerator.device)
            self.scorer, self._adapted = Scorer(model), self._add_adapter(model)
            if self._dtype == torch.float32:
                onednn.for_training(model)
            self.wrapped = accelerator.prepare_model(self.scorer)
        if plan.checkpointing:
            self.checkpoint_layers()
        self.parameters = [parameter for parameter in self.scorer.parameters() if parameter.requires_grad]

    def __call__(self, examples: Any) -> torch.Tensor:
        with torch.autocast(self._accelerator.device.type, self._dtype, self._dtype != torch.float32):
            return self.wrapped(examples)

    def accumulating(self, last: bool) -> AbstractContextManager[Any]:
        """DDP exchanges gradients once a step. FSDP does so each pass, or it would hold them unsharded."""
        return nullcontext() if last or self._plan.fsdp else self._accelerator.no_sync(self.wrapped)

    def checkpoint_layers(self) -> None:
        # The method's newer name is missing from the older transformers that vLLM may pin.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            self.scorer.model.gradient_checkpointing_enable({"use_reentrant": False})
        for module in self.scorer.model.modules():
            # Layers checkpoint only in training mode. Their children stay out of it, so nothing drops out.
            module.training |= hasattr(module, "gradient_checkpointing")

    def save(self, folder: Path) -> None:
        """Write a standard Hugging Face model to folder/model, and the adapter, if any, beside it."""
        model, adapted = self.scorer.model, self._adapted
        trained = {name: own for name, own in model.named_parameters() if own.requires_grad}
        trained = sharding.gathered(model) if self._plan.fsdp else trained
        if not self._accelerator.is_main_process:
            return
        if self._plan.fsdp or self._plan.quantize:
            adapted = self._add_adapter(model := self._loaded())
            model.load_state_dict(trained, strict=False)
        if adapted:
            adapted.save_pretrained(folder / "adapter")
        # On a GPU, vLLM would narrow float32 weights itself, to the nearest.
        dtype = self._dtype if inference_dtype() == torch.float32 else inference_dtype()
        (merged(adapted, dtype) if adapted else narrow(model, dtype)).save_pretrained(folder / "model")

    def _loaded(self) -> Any:
        return load_language_model(self._checkpoint, self._config.trust_remote_code, self._stored).eval()

    def _quantized(self) -> Any:
        remote = self._config.trust_remote_code
        if self._checkpoint.base or hasattr(
            self._checkpoint.load(AutoConfig, trust_remote_code=remote), "quantization_config"
        ):
            raise InputError(
                f"QLoRA starts from whole, unquantized weights, which {self._checkpoint.name} does not hold."
            )
        bits = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=self._dtype,
        )
        options = {
            "quantization_config": bits,
            "dtype": self._dtype,
            "device_map": {"": self._accelerator.device},
        }
        model = self._checkpoint.load(AutoModelForCausalLM, trust_remote_code=remote, **options).eval()
        for module in model.modules():
            # Out of training mode, a 4-bit layer may repack its weights into a form that has no backward pass.
            module.training = type(module).__name__ == "Linear4bit"
        return model

    def _sharded(self) -> Scorer:
        whole = self._loaded() if self._accelerator.is_main_process else None
        found: Any = [None if whole is None else (probed(whole), whole.config._attn_implementation)]
        ((probe, attention),) = broadcast_object_list(found)
        blank = narrow(
            blank_model(self._checkpoint, self._config.trust_remote_code).float(), self._stored
        ).eval()
        blank.set_attn_implementation(attention)
        if whole is not None:
            self._add_adapter(whole)
        scorer, self._adapted = Scorer(blank, probe), self._add_adapter(blank)
        sharding.shard(scorer, whole, self._dtype, self._accelerator)
        return scorer

    def _add_adapter(self, model: Any) -> Any:
        """In place. None without LoRA."""
        if not self._plan.lora:
            return None
        from peft import LoraConfig, get_peft_model

        rank = self._config.train.lora_rank
        transposed = any(type(module).__name__ == "Conv1D" for module in model.modules())
        adapter = LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=transposed
        )
        return get_peft_model(model, adapter)
