"""What the engines that hold their own weights share: rendering, limits and decoding."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count, groupby, islice
from typing import TYPE_CHECKING, Any

from ..schemas.tables import Message
from ..text.thinking import left_open
from .base import Completion, Engine, Failure, Generated, Request, Scored
from .checkpoint import Checkpoint, find_checkpoint
from .devices import gpus_to_sample

if TYPE_CHECKING:
    from .chat import ChatFormat

# By the index of the request.
type Prompts = dict[int, list[int]]


class LocalEngine(Engine):
    @cached_property
    def checkpoint(self) -> Checkpoint:
        return find_checkpoint(self.model.model, self.model.revision)

    @cached_property
    def chat(self) -> ChatFormat:
        from .chat import ChatFormat

        return ChatFormat(self.checkpoint, self.model)

    def identity(self) -> dict[str, Any]:
        return {"model": self.checkpoint.identity, "template": self.model.template_arguments}

    def context(self) -> int:
        return self.chat.context

    def gpus(self) -> int:
        from .hf.loading import parameter_count

        return gpus_to_sample(parameter_count(self.checkpoint, self.model.trust_remote_code))

    def count_tokens(self, text: str) -> int:
        return len(self.chat.encode(text))

    def generate(self, requests: Sequence[Request]) -> Generated:
        prompts, thinking, too_long = self._encode([request.messages for request in requests], [])
        yield from too_long.items()
        if not prompts:
            return
        fitted = {index: self._fit(requests[index], len(tokens)) for index, tokens in prompts.items()}
        for index, tokens in self._generate(prompts, fitted):
            ended = bool(tokens) and tokens[-1] in self.chat.stop_tokens
            text = self.chat.decode(tokens[:-1] if ended else tokens)
            yield index, Completion(text, "stop" if ended else "length", len(tokens), index in thinking)

    def score_labels(self, prompts: Sequence[list[Message]], labels: Sequence[str]) -> Scored:
        encoded, _, too_long = self._encode(prompts, self.chat.skipped_thinking)
        yield from too_long.items()
        if encoded:
            yield from self._score(encoded, self.chat.label_tokens(labels))

    @abstractmethod
    def _generate(self, prompts: Prompts, requests: dict[int, Request]) -> Iterator[tuple[int, list[int]]]:
        """The new tokens of each request, with the stop token if it reached one."""

    @abstractmethod
    def _score(self, prompts: Prompts, label_tokens: list[int]) -> Iterator[tuple[int, list[float]]]: ...

    def _fit(self, request: Request, prompt_length: int) -> Request:
        room = self.context() - (0 if self.chat.config.is_encoder_decoder else prompt_length)
        return replace(request, max_tokens=min(request.max_tokens, room))

    def _encode(
        self, conversations: Sequence[list[Message]], lead: list[int]
    ) -> tuple[Prompts, set[int], dict[int, Failure]]:
        prompts: Prompts = {}
        thinking: set[int] = set()
        too_long: dict[int, Failure] = {}
        runs = [(messages, len(list(same))) for messages, same in groupby(conversations)]
        rendered = [self.chat.render(messages) for messages, _ in runs]
        indices = count()
        for (_, size), text, tokens in zip(runs, rendered, self.chat.encode_all(rendered), strict=True):
            tokens = tokens + lead
            # The model's own limit comes first: asking the engine for its limit may load it.
            limit = self.chat.context if len(tokens) >= self.chat.context else self.context()
            for index in islice(indices, size):
                if len(tokens) >= limit:
                    too_long[index] = Failure(
                        "prompt_too_long", f"{len(tokens)} tokens; the model reads {limit}"
                    )
                    continue
                prompts[index] = tokens
                if left_open(text):
                    thinking.add(index)
        return prompts, thinking, too_long
