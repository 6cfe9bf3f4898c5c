"""Every setting of a run, with its default and its meaning."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator


def _absolute_if_local(name: str) -> str:
    """A run remembers its config, and may be picked up from another working folder."""
    path = Path(name).expanduser()
    return str(path.absolute()) if name and path.exists() else name


NameOrPath = Annotated[str, AfterValidator(_absolute_if_local)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


class Model(Section):
    """A language model, and how its prompts are rendered."""

    model: NameOrPath = Field("HuggingFaceTB/SmolLM2-135M-Instruct", min_length=1)
    """Hub name, or the folder of a model or of a LoRA adapter."""
    revision: str | None = None
    """Hub revision. For a served model, any text: change it when the weights behind the name change."""
    trust_remote_code: bool = False
    """Allow Python code that comes with the model to run."""
    template_arguments: dict[str, Any] = {}
    """Passed to the chat template, such as `enable_thinking = false`."""


class Engine(Section):
    """Where a language model runs."""

    engine: Literal["auto", "vllm", "openai", "transformers"] = "auto"
    """`auto` is `openai` if `base_url` is set, else `vllm` where it is installed, else `transformers`."""
    vllm: dict[str, Any] = {}
    """Arguments of `vllm.LLM`, such as `tensor_parallel_size`."""
    batch_size: int = Field(128, ge=1)
    """Sequences at a time on transformers."""
    dtype: Literal["auto", "bfloat16", "float32"] = "auto"
    """On transformers. `auto` is bfloat16 on a GPU and float32 on a CPU, where batching then changes no text."""
    base_url: str | None = None
    """An OpenAI-compatible server, such as `http://localhost:8000/v1`."""
    served_model: str | None = None
    """The model's name on that server, if it differs from `model`."""
    api_key_env: str = Field("OPENAI_API_KEY", pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The environment variable that holds the server's key."""
    concurrency: int = Field(32, ge=1)
    """Requests in flight at a time."""
    timeout: float = Field(300, gt=0)
    """Seconds to wait for each answer."""
    retries: int = Field(4, ge=0)
    """Further tries after a timeout, a 429 or a 5xx answer."""

    @model_validator(mode="after")
    def _check_server(self) -> Self:
        if self.engine == "openai" and not self.base_url:
            raise ValueError("the openai engine needs base_url, such as http://localhost:8000/v1")
        url = urlsplit(self.base_url or "")
        if self.base_url and (url.scheme not in ("http", "https") or not url.netloc):
            raise ValueError("base_url must look like http://localhost:8000/v1")
        if "@" in url.netloc or url.query or "hf_token" in self.vllm:
            raise ValueError(
                "the config is saved with the run, so it cannot hold credentials: put a server's key in "
                "the variable that api_key_env names, and a hub token in HF_TOKEN"
            )
        if taken := {"model", "revision", "trust_remote_code"} & set(self.vllm):
            raise ValueError(f"set {min(taken)} beside the model's name, not among vLLM's arguments")
        return self


class Judge(Engine):
    """A language model that judges text."""

    model: NameOrPath | None = None
    """Hub name or folder. Unset: the model being trained."""
    revision: str | None = None
    """As `revision`, for this model."""
    trust_remote_code: bool = False
    """As `trust_remote_code`, for this model."""
    template_arguments: dict[str, Any] = {}
    """As `template_arguments`, for this model."""


class Columns(Section):
    question: str = "question"
    """The input column that holds the question."""
    reference: str = "reference"
    """The document to check answers against."""
    topic: str = "topic"
    """What the question is about."""
    response: str = "response"
    """An answer to use in place of sampled ones."""
    responses: str = "responses"
    """A list of such answers."""
    scores: str = "scores"
    """A number for each of them; higher is better."""
    votes: str = "votes"
    """A list of ratings for each of them."""


class Ingest(Section):
    test_share: float = Field(0.2, ge=0, le=1)
    """Share of the topics held out, half as `validation` and half as `test`."""
    columns: Columns = Columns()
    corpus: NameOrPath | None = None
    """Where rows without a reference find one: a table, a folder of text files, or FActScore's SQLite file."""
    lookup: Literal["auto", "topic", "search"] = "auto"
    """`topic` matches titles, `search` searches for the question. `auto` searches if a row has no topic."""
    search_results: int = Field(3, ge=1)
    """Documents that a search joins into one reference."""
    hub_config: str | None = None
    """The configuration of a hub dataset."""
    hub_split: str = "train"
    """The split of a hub dataset."""


class Sample(Engine):
    n: int = Field(6, ge=1)
    """Responses for each question."""
    max_tokens: int = Field(192, ge=1)
    """The longest response."""
    temperature: float = Field(0.8, ge=0)
    """0 is greedy."""
    top_p: float = Field(1.0, gt=0, le=1)
    """Sample from the likeliest tokens that hold this much probability."""
    system: str | None = None
    """A system prompt, for sampling and training alike."""


class Split(Section):
    clauses: bool = False
    """Cut sentences into clauses, so that one wrong date does not cost a sentence's true half."""


VERIFIERS = ("grounded", "judge", "anah", "anah-v2")
ANAH_V2 = "opencompass/anah-v2"


class Annotate(Section):
    annotator: str = "grounded"
    """`grounded`, `judge`, `anah`, `anah-v2`, `atomic`, or your own as `module:Class`."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """A sentence is hallucinated from this probability up. Unset: the calibration's, or else 0.5."""
    calibration: NameOrPath | None = None
    """A file that `factloom audit --fit` wrote."""
    languages: list[str] | None = Field(None, min_length=1)
    """The languages that the models can judge, such as `["en", "de"]`. Unset: English; `anah`: and Chinese."""
    checker: NameOrPath = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
    """The NLI or MiniCheck model of `grounded`."""
    embedder: NameOrPath = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence-transformers model with which `grounded` ranks evidence."""
    prompts: NameOrPath | None = None
    """A TOML file whose entries replace our prompts."""
    votes: int = Field(1, ge=1)
    """For `anah`: conversations for each sentence. With several they are sampled, and the majority wins."""
    reference_tokens: int | None = Field(None, ge=32)
    """A longer reference is narrowed by retrieval. Unset: what fits the language model's context."""
    claims: Literal["auto", "splitter", "llm"] = "auto"
    """What makes the claims of `atomic`. `auto` is `llm` if `annotate.llm.model` is set."""
    verifier: str = "grounded"
    """The annotator that checks those claims."""
    options: dict[str, Any] = {}
    """Settings for your own annotator."""
    llm: Judge = Judge()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for setting, known in (("annotator", (*VERIFIERS, "atomic")), ("verifier", VERIFIERS)):
            name = getattr(self, setting)
            if name not in known and not re.fullmatch(r"[\w.]+[:.]\w+", name):
                raise ValueError(f"{setting} is one of {', '.join(known)}, or module:Class; got {name!r}")
        if "anah-v2" in (self.annotator, self.verifier) and not (
            self.llm.trust_remote_code or self.llm.base_url
        ):
            raise ValueError(
                f"{ANAH_V2} comes with Python code of its own. To let that run, set "
                "annotate.llm.trust_remote_code=true; or serve the model and set annotate.llm.base_url"
            )
        return self


class Score(Section):
    method: Literal["informative", "anah", "factscore", "reward_model"] = "informative"
    """How a response gets its score. Scores that come with the input are kept as they are."""
    reward_model: NameOrPath | None = None
    """For `reward_model`: a sequence classifier with one output."""

    @model_validator(mode="after")
    def _check_reward_model(self) -> Self:
        if (self.method == "reward_model") != bool(self.reward_model):
            raise ValueError("score.method=reward_model and score.reward_model=NAME go together")
        return self


class Pair(Section):
    strategy: Literal["best_worst", "best_rest", "rest_worst", "all"] = "best_worst"
    """Which responses to a question are paired."""
    min_margin: float = Field(0, ge=0)
    """The least difference in score that makes a pair. A tie never does."""
    soft_label: Literal["bradley_terry", "calibrated", "votes", "judge", "policy", "hard"] = "bradley_terry"
    """The source of `preference`."""
    temperature: float | None = Field(None, gt=0)
    """Bradley–Terry's T. Unset: 0.2 for factuality scores, 1 for other scores."""
    label_noise: float = Field(0, ge=0, lt=0.5)
    """For `votes`: the chance that a vote is flipped."""
    judge: Judge = Judge()


class Rank(Section):
    size: int = Field(8, ge=2)
    """The longest list: the best two, the worst two and the others at random."""


PAIRWISE = (
    "dpo", "cdpo", "gdpo", "ipo", "cipo", "gipo", "ropo", "gropo", "simpo", "gsimpo", "hinge", "dpop", "kto",
    "cpo", "sft",
)  # fmt: skip
PAIRS_OF_A_LIST = ("ranknet", "lambdarank")
LISTWISE = ("opo", "pirank", "approx_ndcg", "listmle", "listnet", "bce")
OBJECTIVES = ("mask_dpo", *PAIRWISE, *PAIRS_OF_A_LIST, *LISTWISE)
_WEIGHTED_BY_PREFERENCE = ("gdpo", "gipo", "gropo", "gsimpo")


class Train(Section):
    objective: str = "mask_dpo"
    """The loss. `mask_dpo` is `dpo` with `mask`."""
    mask: bool | None = None
    """Count only the chosen response's good sentences and the rejected one's hallucinated ones."""
    count_no_fact: bool = False
    """Under a mask, count `no_fact` and repeated sentences as good, as the Mask-DPO paper does."""
    end_token: Literal["both", "always"] = "both"
    """`both` counts the end token only if all the compared responses ended; `always` wherever one did."""
    beta: float | None = Field(None, gt=0)
    """β. Unset: 2 for SimPO and GSimPO, else 0.1."""
    sft_weight: float = Field(0, ge=0)
    """Weight of an added SFT term on the chosen (or best) response's counted tokens."""
    sft_epochs: int = Field(0, ge=0)
    """Epochs of SFT before the objective. Their result becomes the reference."""
    learning_rate: float | None = Field(None, gt=0)
    """Unset: 2e-5 at 135M parameters, falling to 5e-7 at 8B; ten times that with LoRA."""
    schedule: Literal["cosine", "linear", "constant"] = "cosine"
    """How the learning rate falls."""
    warmup: float = Field(0.1, ge=0, lt=1)
    """Share of the steps over which it first rises."""
    epochs: int = Field(2, ge=1)
    """Passes over the data."""
    batch_size: int = Field(4, ge=1)
    """Prompts, each with all its responses, in one optimiser step over all processes."""
    batch_tokens: int | None = Field(None, ge=1)
    """Tokens in one forward pass; a step accumulates as many as it needs. Unset: 4096, or 512 on a CPU."""
    max_length: int = Field(4096, ge=2)
    """A response that passes this many tokens with its prompt is dropped, never cut."""
    max_grad_norm: float = Field(1.0, gt=0)
    """Gradients are clipped to this norm."""
    lora: bool | None = None
    """Train an adapter and merge it. Unset: for models over 2B parameters."""
    lora_rank: int = Field(16, ge=1)
    """The adapter's rank."""
    precision: Literal["auto", "bf16", "float32"] = "auto"
    """`auto` is bf16 on a GPU that has it. Trained weights are held in float32 either way."""
    gradient_checkpointing: bool | None = None
    """Recompute activations to save memory. Unset: for models over 2B parameters."""
    processes: int | None = Field(None, ge=1)
    """Unset: one for each GPU, up to `batch_size`."""
    fsdp: bool | None = None
    """Shard the model over the processes. Unset: in full fine-tuning of a model over 2B parameters."""
    checkpoint_minutes: float = Field(10, ge=0)
    """Time between the checkpoints from which a stopped training resumes."""
    trackers: list[str] = []
    """accelerate's trackers to log to, such as `["tensorboard"]`."""
    policy_warmup: float = Field(0.3, gt=0, lt=1)
    """With the `policy` soft label: the share of the steps that first use Bradley–Terry labels."""
    simpo_margin: float = Field(0.5, ge=0)
    """SimPO's γ."""
    ropo_alpha: float = Field(2.0, ge=0)
    """ROPO's α."""
    ropo_gamma: float = Field(0.1, ge=0)
    """ROPO's γ."""
    dpop_lambda: float = Field(50.0, ge=0)
    """DPOP's λ."""
    sort_temperature: float = Field(1.0, gt=0)
    """NeuralSort's τ, in OPO and PiRank."""
    approx_ndcg_alpha: float = Field(25.0, gt=0)
    """ApproxNDCG's α."""
    gain: Literal["exponential", "linear"] = "exponential"
    """NDCG's gain: 2^ψ − 1, or ψ."""
    discount: Literal["log", "inverse", "sqrt"] = "log"
    """NDCG's discount at rank i: 1/log2(1 + i), 1/i or 1/√i."""

    @field_validator("objective")
    @classmethod
    def _known_objective(cls, name: str) -> str:
        spellings = {known.replace("_", ""): known for known in OBJECTIVES}
        if known := spellings.get(name.lower().replace("-", "").replace("_", "")):
            return known
        raise ValueError(f"choose one of {', '.join(OBJECTIVES)}")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.objective == "mask_dpo" and self.mask is False:
            raise ValueError("mask_dpo without a mask is dpo; set train.objective=dpo")
        if self.mask and self.objective in LISTWISE:
            raise ValueError(
                f"a mask depends on a response's side in a pair, and {self.objective} is no sum over pairs; "
                "to mask lists, use ranknet or lambdarank"
            )
        if self.objective == "sft" and (self.sft_weight or self.sft_epochs):
            raise ValueError("the objective is already sft; unset train.sft_weight and train.sft_epochs")
        return self

    @property
    def loss(self) -> str:
        return self.objective.removeprefix("mask_")

    @property
    def masked(self) -> bool:
        return self.objective == "mask_dpo" or bool(self.mask)

    @property
    def table(self) -> str:
        return "pairs" if self.loss in PAIRWISE else "lists"

    @property
    def scale(self) -> float:
        return self.beta or (2.0 if self.loss in ("simpo", "gsimpo") else 0.1)


class Evaluate(Section):
    n: int | None = Field(None, ge=1)
    """Answers for each held-out question. Unset: `sample.n`."""


class Config(Model):
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds sampling and training. The split of topics does not depend on it."""
    ingest: Ingest = Ingest()
    sample: Sample = Sample()
    split: Split = Split()
    annotate: Annotate = Annotate()
    score: Score = Score()
    pair: Pair = Pair()
    rank: Rank = Rank()
    train: Train = Train()
    evaluate: Evaluate = Evaluate()

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.pair.soft_label == "policy" and self.train.loss not in _WEIGHTED_BY_PREFERENCE:
            raise ValueError(
                f"pair.soft_label=policy gives {self.train.objective} nothing to learn from; "
                f"set train.objective to one of {', '.join(_WEIGHTED_BY_PREFERENCE)}"
            )
        if self.pair.soft_label == "calibrated" and self.score.method == "reward_model":
            raise ValueError(
                "pair.soft_label=calibrated needs a score made of sentence labels, not a reward model"
            )
        if self.train.loss == "kto" and self.pair.strategy == "all":
            raise ValueError("pair.strategy=all would show kto the same response as both good and bad")
        return self

    def judging(self, judge: Judge) -> Model:
        """The model that a judge's settings name, or else the one being trained."""
        fields = set(Model.model_fields)
        own = judge.model_dump(include=fields, exclude_defaults=True)
        return Model(**own if judge.model else self.model_dump(include=fields) | own)
