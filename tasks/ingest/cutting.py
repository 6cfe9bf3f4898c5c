"""Cut a context that is too long for the model, by whole passages."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from ...engines.checkpoint import find_checkpoint
from ...engines.choose import engine_name, open_engine
from ...schemas.config import Config
from ...schemas.tables import Message
from ...text.words import contains
from .question import Question


def cutting_identity(config: Config) -> list[object]:
    served = engine_name(config.sample) == "openai"
    model = config.sample.base_url if served else find_checkpoint(config.model, config.revision).identity
    return [model, config.template_arguments, config.sample.max_tokens, config.train.max_length]


class Cutter:
    """A prompt must leave room for a whole answer, in sampling and in training."""

    def __init__(self, config: Config) -> None:
        self._config = config

    def __call__(self, question: Question) -> Question | None:
        """With as many of its passages as fit, the earlier first. None if no passage does."""
        if not question.passages or question.in_chat or self._spare(question) >= 0:
            return question
        kept, room = [], self._spare(replace(question, passages=[]))
        for passage in question.passages:
            if (size := self._measure[1](f"{passage}\n\n")) <= room:
                kept, room = [*kept, passage], room - size
        while kept and self._spare(replace(question, passages=kept)) < 0:
            kept.pop()
        cut = replace(question, passages=kept, passages_cut=len(question.passages) - len(kept))
        if _holds_answer(question) and not _holds_answer(cut):
            cut.answers = []
        return cut if kept else None

    def _spare(self, question: Question) -> int:
        config = self._config
        prompt = question.prompt(config.ingest.template, config.sample.system)
        context, count, render = self._measure
        limit = min(context, config.train.max_length)
        return limit - min(config.sample.max_tokens + 1, limit // 2) - count(render(prompt))

    @cached_property
    def _measure(self) -> tuple[int, Callable[[str], int], Callable[[list[Message]], str]]:
        """The model's context, how it counts tokens, and how it renders a prompt."""
        if engine_name(self._config.sample) == "openai":
            with open_engine(self._config, self._config.sample) as server:
                return server.context(), server.count_tokens, str
        from ...engines.chat import ChatFormat

        chat = ChatFormat(find_checkpoint(self._config.model, self._config.revision), self._config)
        return chat.context, lambda text: len(chat.encode(text)), chat.render


def _holds_answer(question: Question) -> bool:
    return any(contains(question.shown, answer) for answer in question.answers or [])
