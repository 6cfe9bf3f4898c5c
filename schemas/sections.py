"""What the config's sections are built from: a model, and where it runs."""

from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from .secrets import Arguments


def _absolute_if_local(name: str) -> str:
    """A run remembers its config, and may be picked up from another working folder."""
    path = Path(name).expanduser()
    return str(path.absolute()) if name and path.exists() else name


NameOrPath = Annotated[str, AfterValidator(_absolute_if_local)]

# Marks a setting that says where or how fast work is done. It is no part of what made a result.
RESOURCE = "resource"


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

    model: NameOrPath = Field(default="HuggingFaceTB/SmolLM2-135M-Instruct", min_length=1)
    """Hub name, or the folder of a model or of a LoRA adapter."""
    revision: str | None = None
    """Hub revision. For a served model, any text: change it when the weights behind the name change."""
    trust_remote_code: bool = False
    """Allow Python code that comes with the model to run."""
    template_arguments: Arguments = {}
    """Passed to the chat template, such as `enable_thinking = false`."""


class Engine(Section):
    """Where a language model runs."""

    engine: Literal["auto", "vllm", "openai", "transformers"] = "auto"
    """`auto` is `openai` if `base_url` is set, else `vllm` where it is installed, else `transformers`."""
    vllm: Arguments = {}
    """Arguments of `vllm.LLM`, such as `tensor_parallel_size`."""
    batch_size: Annotated[int, RESOURCE] = Field(default=128, ge=1)
    """Sequences at a time on transformers."""
    dtype: Literal["auto", "bfloat16", "float32"] = "auto"
    """On transformers. `auto` is bfloat16 on a GPU and float32 on a CPU."""
    base_url: str | None = None
    """An OpenAI-compatible server, such as `http://localhost:8000/v1`."""
    served_model: str | None = None
    """The model's name on that server, if it differs from `model`."""
    api_key_env: Annotated[str, RESOURCE] = Field(default="OPENAI_API_KEY", pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The environment variable that holds the server's key."""
    concurrency: Annotated[int, RESOURCE] = Field(default=32, ge=1)
    """Requests in flight at a time."""
    timeout: Annotated[float, RESOURCE] = Field(default=300, gt=0)
    """Seconds to wait for each answer."""
    retries: Annotated[int, RESOURCE] = Field(default=4, ge=0)
    """Further tries after a timeout, a 429, a 5xx, or a reply without an answer."""

    @model_validator(mode="after")
    def _check_server(self) -> Self:
        if self.engine == "openai" and not self.base_url:
            raise ValueError("the openai engine needs base_url, such as http://localhost:8000/v1")
        url = urlsplit(self.base_url or "")
        if self.base_url and (url.scheme not in ("http", "https") or not url.netloc):
            raise ValueError("base_url must look like http://localhost:8000/v1")
        if "@" in url.netloc or url.query:
            raise ValueError(
                "the config is saved with the run, so it cannot hold credentials: put a server's key in "
                "the variable that api_key_env names"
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
    template_arguments: Arguments = {}
    """As `template_arguments`, for this model."""


class Search(Section):
    """A particle search under an expert's reward."""

    expert: NameOrPath | None = None
    """The language model whose probability of the text is the global reward. Its tokenizer may differ."""
    power: float = Field(default=0.5, gt=0)
    """The reward is that probability to this power."""
    particles: int = Field(default=10, ge=1)
    """Sequences kept at each step."""
    candidates: int = Field(default=3, ge=1)
    """Tokens by which each is extended."""
    mode: Literal["sample", "greedy"] = "sample"
    """`sample` resamples without bias; `greedy` keeps the top candidates."""
