"""Choose the way of training that fits this machine, from an estimate of the memory that each way needs."""

import logging
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from typing import Any, NamedTuple

from transformers import AutoConfig

from ..engines.checkpoint import find_checkpoint
from ..engines.devices import gpu_memories, main_memory
from ..engines.hf.loading import parameter_count
from ..schemas.config import Config
from ..schemas.errors import FactloomError, InputError
from ..schemas.training import Train

# Above this, full fine-tuning is done only if asked for.
_LARGE = 2e9
_USABLE_SHARE = 0.9
# Bytes for a trained weight: itself, its gradient and Adam's two moments.
_TRAINED_BYTES = 16
# Of the libraries, and of the logits that exist at a time.
_FIXED_BYTES = 2e9
_TOKENS_ON_A_GPU, _TOKENS_ON_A_CPU = 4096, 512

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    lora: bool
    quantize: bool
    fsdp: bool
    checkpointing: bool
    processes: int
    batch_tokens: int
    parameters: int
    needed: float
    room: float
    """Those two are the bytes of one process."""

    @property
    def method(self) -> str:
        name = "QLoRA" if self.quantize else "LoRA" if self.lora else "full fine-tuning"
        extras = [*["FSDP"] * self.fsdp, *["checkpointing"] * self.checkpointing]
        return f"{name} with {' and '.join(extras)}" if extras else name

    def smaller(self, largest: int) -> Plan:
        """After running out of memory. A pass holds at least one example, and `largest` is the tokens of the largest."""
        if self.batch_tokens <= largest and self.checkpointing:
            raise FactloomError(
                f"Training ran out of memory on one prompt at a time ({self}). Lower rank.size or train.max_length, "
                "or set train.lora=true or train.quantize=true. The last checkpoint is kept."
            )
        log.warning("Out of memory; going on with smaller passes.")
        return self._replace(
            batch_tokens=self.batch_tokens // 2,
            checkpointing=self.checkpointing or self.batch_tokens <= largest,
        )

    def __str__(self) -> str:
        where = "in each process" if self.processes > 1 else "of the GPU" if gpu_memories() else "of memory"
        return (
            f"{self.parameters / 1e9:.2g}B parameters by {self.method}: about {self.needed / 1e9:.0f} GB "
            f"{where}, where there are {self.room / 1e9:.0f} GB"
        )


def plan_training(config: Config) -> Plan:
    """The fastest that the settings allow and that fits."""
    checkpoint = find_checkpoint(config.model, config.revision)
    shape = (checkpoint.base or checkpoint).load(AutoConfig, trust_remote_code=config.trust_remote_code)
    if shape.is_encoder_decoder:
        raise InputError(f"{checkpoint.name} is an encoder-decoder model. Training takes causal models.")
    plans = list(
        _plans(config.train, shape.get_text_config(), parameter_count(checkpoint, config.trust_remote_code))
    )
    if fitting := [plan for plan in plans if plan.needed <= _USABLE_SHARE * plan.room]:
        return fitting[0]
    if not plans:
        raise InputError('train.quantize needs LoRA, no FSDP, and bitsandbytes: pip install ".[qlora]".')
    least = min(plans, key=lambda plan: plan.needed)
    if len(plans) == 1 or least.needed <= least.room:
        return least  # The estimate is rough, and must not overrule a user who has set everything.
    qlora = "" if least.quantize else ' To allow QLoRA, leave train.lora unset and pip install ".[qlora]".'
    raise InputError(
        f"The model does not fit: at the least, {least}. To only make data, add --until rank.{qlora}"
    )


def _plans(settings: Train, shape: Any, parameters: int) -> Iterator[Plan]:
    def choices(setting: bool | None, may: bool = True, must: bool = False) -> tuple[bool, ...]:
        return (setting,) if setting is not None else (True,) if must else (False, True) if may else (False,)

    gpus = gpu_memories()
    processes = settings.processes or max(min(len(gpus), settings.batch_size), 1)
    tokens = settings.batch_tokens or (_TOKENS_ON_A_GPU if gpus else _TOKENS_ON_A_CPU)
    half = settings.precision == "bf16" or settings.precision == "auto" and bool(gpus)
    layers, width = shape.num_hidden_layers, shape.hidden_size
    for quantize, lora, fsdp, checkpointing in product(
        choices(settings.quantize, may=bool(gpus)),
        choices(settings.lora, must=parameters > _LARGE),
        choices(settings.fsdp if gpus[1:] or processes > 1 else False),
        choices(settings.gradient_checkpointing),
    ):
        if quantize and (fsdp or not lora or not find_spec("bitsandbytes")):
            continue
        # Sharding is for memory, so it takes every GPU, even one that gets no prompt of a step.
        own = settings.processes or len(gpus) if fsdp else processes
        trained = 20 * layers * width * settings.lora_rank if lora else parameters
        unquantized = 2 * shape.vocab_size * width
        frozen = 0.55 * parameters + 2 * unquantized if quantize else lora * parameters * (2 if half else 4)
        # Autocast keeps a 16-bit copy of each trained weight.
        weights = (frozen + trained * (_TRAINED_BYTES + 2 * half)) / (own if fsdp else 1)
        # A layer keeps about 30 values for each token and unit of width, and twice as many under LoRA.
        kept = (layers + 60 if checkpointing else layers * (60 if lora else 30)) * width * (2 if half else 4)
        room = min(gpus) if gpus else main_memory() / own
        needed = weights + kept * max(tokens, 1024) + _FIXED_BYTES
        yield Plan(lora, quantize, fsdp, checkpointing, own, tokens, parameters, needed, room)
