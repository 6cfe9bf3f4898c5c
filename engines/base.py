"""What every engine does: generate, and score label tokens."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from ..schemas import sections
from ..schemas.tables import Message
from ..text.thinking import answer_start


@dataclass(frozen=True, slots=True)
class Request:
    messages: list[Message]
    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0


class Completion(NamedTuple):
    text: str
    finish_reason: Literal["stop", "length"]
    tokens: int
    in_thinking: bool = False
    """The chat template had opened a thinking block, so the text starts inside one."""

    @property
    def answer_start(self) -> int:
        """Where the answer begins, after any thinking."""
        return answer_start(self.text, self.in_thinking)

    @property
    def answer(self) -> str:
        return self.text[self.answer_start :]


@dataclass(frozen=True, slots=True)
class Failure:
    reason: str
    detail: str
    passing: bool = False
    """Trying again later may succeed."""
    fleeting: bool = False
    """So may trying again now."""
    pause: float | None = None
    """The seconds for which a server has asked us to wait."""


type Generated = Iterator[tuple[int, Completion | Failure]]
type Scored = Iterator[tuple[int, list[float] | Failure]]


class Engine(ABC):
    """Results come as they finish, each with the index of its request. Nothing loads until it is needed."""

    def __init__(self, model: sections.Model, settings: sections.Engine) -> None:
        self.model, self.settings = model, settings

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """All that determines results, and nothing else. Loads no weights."""

    @abstractmethod
    def context(self) -> int:
        """The most tokens in a prompt and its answer."""

    def gpus(self) -> int:
        """How many one copy of the model takes on this machine."""
        return 0

    @abstractmethod
    def count_tokens(self, text: str) -> int: ...

    @abstractmethod
    def generate(self, requests: Sequence[Request]) -> Generated: ...

    @abstractmethod
    def score_labels(self, prompts: Sequence[list[Message]], labels: Sequence[str]) -> Scored:
        """For each prompt, the log-probability that the answer begins with each label's first token."""

    @abstractmethod
    def close(self) -> None:
        """Give back memory, GPUs and processes."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
