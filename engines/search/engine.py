"""The particle search as an engine."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...schemas import sections
from ...schemas.errors import InputError
from ...schemas.tables import Message
from ..base import Failure, Request
from ..hf.engine import TransformersEngine
from ..local import Prompts

if TYPE_CHECKING:
    from .particles import Particle

_VERSION = 1


class SearchEngine(TransformersEngine):
    def __init__(self, model: sections.Model, settings: sections.Engine, search: sections.Search) -> None:
        super().__init__(model, settings)
        self.search = search
        self.expert = (
            TransformersEngine(sections.Model(model=search.expert), settings) if search.expert else None
        )

    def identity(self) -> dict[str, Any]:
        search = self.search.model_dump() | {
            "expert": self.expert and self.expert.identity(),
            "version": _VERSION,
        }
        return super().identity() | {"search": search}

    def context(self) -> int:
        return min(shared_limit(engine) for engine in (self, self.expert) if engine)

    def close(self) -> None:
        super().close()
        if self.expert:
            self.expert.close()

    def too_long(self, messages: list[Message], answer_tokens: int) -> Failure | None:
        for engine in filter(None, (self, self.expert)):
            # Another tokenizer may need more tokens for the same text.
            needed = len(prompt_tokens(engine, messages, "")) + answer_tokens * (1 if engine is self else 2)
            if needed > shared_limit(engine):
                return Failure(
                    "prompt_too_long", f"{needed} tokens; {engine.model.model} reads {shared_limit(engine)}"
                )
        return None

    def particles(
        self,
        requests: Sequence[Request],
        starts: Sequence[str],
        ends: Callable[[list[int]], bool],
        steered: bool = True,
    ) -> Iterator[tuple[int, list[Particle]]]:
        """`starts` holds the text with which each answer has already begun."""
        from .particles import ParticleSearch, Query

        expert = self.expert if steered else None
        search = ParticleSearch(
            self.search,
            self.language_model.model,
            expert and expert.language_model.model,
            self._translate,
            ends,
        )
        queries = []
        for request, start in zip(requests, starts, strict=True):
            own, theirs = (
                prompt_tokens(engine, request.messages, start) for engine in (self, expert or self)
            )
            queries.append(Query(own, theirs, request.max_tokens, request.temperature, request.seed))
        size = max(self.settings.batch_size // self.search.particles, 1)
        for first in range(0, len(queries), size):
            yield from ((first + place, found) for place, found in search(queries[first : first + size]))

    def _generate(self, prompts: Prompts, requests: dict[int, Request]) -> Iterator[tuple[int, list[int]]]:
        from .particles import best, drawn

        indices, asked = list(requests), list(requests.values())
        for place, found in self.particles(
            asked, [""] * len(asked), lambda text: text[-1] in self.chat.stop_tokens
        ):
            yield (
                indices[place],
                (best(found) if self.search.mode == "greedy" else drawn(found, asked[place].seed)).tokens,
            )

    @cached_property
    def _same_tokens(self) -> bool:
        return (
            self.expert is None or self.expert.chat.tokenizer.get_vocab() == self.chat.tokenizer.get_vocab()
        )

    def _translate(self, tokens: list[int]) -> list[int]:
        if self._same_tokens or self.expert is None:
            return tokens
        theirs = self.expert.chat.response_tokens(self.chat.decode(tokens))[0]
        # An expert without a chat template has no token that ends an answer, only one that ends a document.
        ended = tokens[-1] in self.chat.stop_tokens and self.expert.chat.tokenizer.chat_template
        return [*theirs, self.expert.chat.end_token] if ended else theirs


def prompt_tokens(engine: TransformersEngine, messages: list[Message], start: str) -> list[int]:
    return engine.chat.encode(engine.chat.render(messages)) + engine.chat.response_tokens(start)[0]


def shared_limit(engine: TransformersEngine) -> int:
    if not engine.language_model.sharing_limit:
        raise InputError(
            f"The search needs a causal model with standard attention; {engine.model.model} is not one."
        )
    return min(engine.language_model.sharing_limit, engine.chat.context)
