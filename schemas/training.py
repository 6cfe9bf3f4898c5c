"""The settings of training."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from .sections import RESOURCE, Section

PAIRWISE = (
    "dpo", "cdpo", "gdpo", "ipo", "cipo", "gipo", "ropo", "gropo", "simpo", "gsimpo", "hinge", "dpop", "kto",
    "cpo", "sft",
)  # fmt: skip
PAIRS_OF_A_LIST = ("ranknet", "lambdarank")
LISTWISE = ("opo", "pirank", "approx_ndcg", "listmle", "listnet", "bce")
MASKED_DPO = ("ternary", "mask_dpo")
OBJECTIVES = (*MASKED_DPO, *PAIRWISE, *PAIRS_OF_A_LIST, *LISTWISE)
WEIGHTED_BY_PREFERENCE = ("gdpo", "gipo", "gropo", "gsimpo")


class Train(Section):
    objective: str = "ternary"
    """The loss. `mask_dpo` is `dpo` with `mask`. `ternary` is `mask_dpo` too, unless most answers are known."""
    declines: float | None = Field(default=None, gt=0, lt=1)
    """For `ternary`: the share of answerable questions that the model may decline. Unset: 0.9 of its samples' share."""
    drills: int = Field(default=4, ge=0, le=32)
    """For `ternary` on bare answers: practice questions to make from each English passage."""
    mask: bool | None = None
    """Count only the chosen response's good sentences and the rejected one's hallucinated ones."""
    count_no_fact: bool = False
    """Under a mask, count `no_fact` and repeated sentences as good, as the Mask-DPO paper does."""
    end_token: Literal["both", "always"] = "both"
    """`both` counts the end token only if all the compared responses ended; `always` wherever one did."""
    beta: float | None = Field(default=None, gt=0)
    """β. Unset: 2 for SimPO and GSimPO, 0.3 for `mask_dpo` on known answers, else 0.1."""
    sft_weight: float | None = Field(default=None, ge=0)
    """Weight of an SFT term on the chosen side's counted tokens. Unset: 4 under a mask (2 on known answers), else 0."""
    sft_epochs: int = Field(default=0, ge=0)
    """Epochs of SFT before the objective. Their result becomes the reference."""
    learning_rate: float | None = Field(default=None, gt=0)
    """Unset: 3e-5 at 135M parameters, falling to 5e-7 at 8B; 10/3 of that on known answers; ten times with LoRA."""
    schedule: Literal["cosine", "linear", "plateau", "constant"] | None = None
    """How the learning rate falls. `plateau` is linear after a third. Unset: that for `ternary`, else `cosine`."""
    warmup: float = Field(default=0.1, ge=0, lt=1)
    """Share of the steps over which it first rises."""
    epochs: int = Field(default=1, ge=1)
    """Passes over the data."""
    rounds: int = Field(default=1, ge=1)
    """Times to sample, annotate and train, each from the last model. The best on `validation` is kept."""
    seed: int | None = Field(default=None, ge=0, lt=2**32)
    """Unset: `seed`. Set it to train again on the same samples."""
    batch_size: int = Field(default=4, ge=1)
    """Prompts, each with all its responses, in one optimiser step over all processes."""
    batch_tokens: Annotated[int | None, RESOURCE] = Field(default=None, ge=1)
    """Tokens in one forward pass; a step accumulates as many as it needs. Unset: 4096, or 512 on a CPU."""
    max_length: int = Field(default=4096, ge=2)
    """A response that passes this many tokens with its prompt is dropped, never cut."""
    lora: bool | None = None
    """Train an adapter and merge it. Unset: for a model over 2B parameters, or one that does not fit otherwise."""
    quantize: bool | None = None
    """QLoRA: hold the frozen weights in 4 bits. Unset: on a GPU, if nothing else fits."""
    lora_rank: int = Field(default=16, ge=1)
    """The adapter's rank."""
    precision: Literal["auto", "bf16", "float32"] = "auto"
    """`auto` is bf16 on a GPU that has it. Trained weights are held in float32 either way."""
    gradient_checkpointing: Annotated[bool | None, RESOURCE] = None
    """Recompute activations to save memory. Unset: if the model does not fit otherwise."""
    processes: Annotated[int | None, RESOURCE] = Field(default=None, ge=1)
    """Unset: one for each GPU, up to `batch_size` unless they shard the model."""
    fsdp: Annotated[bool | None, RESOURCE] = None
    """Shard the model over the processes. Unset: if it does not fit one GPU."""
    checkpoint_minutes: Annotated[float, RESOURCE] = Field(default=10, ge=0)
    """Time between the checkpoints from which a stopped training resumes."""
    trackers: Annotated[list[str], RESOURCE] = []
    """accelerate's trackers to log to, such as `["tensorboard"]`."""
    simpo_margin: float = Field(default=0.5, ge=0)
    """SimPO's γ."""
    gain: Literal["exponential", "linear"] = "exponential"
    """NDCG's gain: 2^ψ − 1, or ψ."""
    discount: Literal["log", "inverse", "sqrt"] = "log"
    """NDCG's discount at rank i: 1/log2(1 + i), 1/i or 1/√i."""

    # Constants, at their papers' values. Like the settings, they are part of what identifies a model.
    max_grad_norm: ClassVar[float] = 1.0
    policy_warmup: ClassVar[float] = 0.3
    ropo_alpha: ClassVar[float] = 2.0
    ropo_gamma: ClassVar[float] = 0.1
    dpop_lambda: ClassVar[float] = 50.0
    sort_temperature: ClassVar[float] = 1.0
    approx_ndcg_alpha: ClassVar[float] = 25.0

    @field_validator("objective")
    @classmethod
    def _known_objective(cls, name: str) -> str:
        spellings = {known.replace("_", ""): known for known in OBJECTIVES}
        if known := spellings.get(name.lower().replace("-", "").replace("_", "")):
            return known
        raise ValueError(f"choose one of {', '.join(OBJECTIVES)}")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.objective in MASKED_DPO and self.mask is False:
            raise ValueError("mask_dpo without a mask is dpo; set train.objective=dpo")
        if self.mask and self.objective in LISTWISE:
            raise ValueError(
                f"a mask depends on a response's side in a pair, and {self.objective} is no sum over pairs; "
                "to mask lists, use ranknet or lambdarank"
            )
        if self.objective == "sft" and (self.sft_weight or self.sft_epochs):
            raise ValueError("the objective is already sft; unset train.sft_weight and train.sft_epochs")
        return self

    def on_known_answers(self) -> Self:
        """One answer a question is a cleaner signal than an annotator's labels, and bears harder training."""
        beta = self.beta or (0.3 if self.objective in MASKED_DPO else None)
        weight = self.added_sft / 2 if self.sft_weight is None else self.sft_weight
        return self.model_copy(update={"beta": beta, "sft_weight": weight})

    @property
    def loss(self) -> str:
        return "dpo" if self.objective in MASKED_DPO else self.objective

    @property
    def falling(self) -> str:
        return self.schedule or ("plateau" if self.objective == "ternary" else "cosine")

    @property
    def masked(self) -> bool:
        return self.objective in MASKED_DPO or bool(self.mask)

    @property
    def added_sft(self) -> float:
        """A mask pushes most stated facts down, and a model escapes into filler unless the true ones are held up."""
        if self.sft_weight is None:
            return 4.0 if self.masked and self.loss not in ("sft", "cpo") else 0.0
        return self.sft_weight

    @property
    def table(self) -> str:
        return "pairs" if self.loss in PAIRWISE else "lists"

    @property
    def scale(self) -> float:
        return self.beta or (2.0 if self.loss in ("simpo", "gsimpo") else 0.1)
