"""What the annotators that ask a language model share: the engine, and a reference that fits it."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

from ...engines.base import Engine
from ...engines.checkpoint import model_name
from ...engines.choose import open_engine
from ...schemas.config import Config
from ...text.reference import indexed
from ...text.standalone import plain, resolve
from ..base import Annotator, Sentence
from .prompts import load_prompts

# Enough to fill a GPU, and little enough that verdicts reach the cache as the work goes on.
_CHUNK = 512
# A narrowed reference is read anew for each sentence, so it is kept short even where more would fit.
_NARROWED_TOKENS = 768


class Asking(Annotator):
    section: str
    """Its part of the prompts file."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.prompts = load_prompts(self.section, self.settings.prompts)
        self._reference_tokens = lru_cache(maxsize=64)(lambda text: self.engine.count_tokens(text))

    @cached_property
    def engine(self) -> Engine:
        return open_engine(self.config.judging(self.settings.llm), self.settings.llm)

    def identity(self) -> dict[str, Any]:
        return {
            "engine": self.engine.identity(),
            "prompts": self.prompts,
            "reference_tokens": self.settings.reference_tokens,
        }

    def judged_by(self) -> str:
        identity = self.engine.identity()
        return model_name(identity.get("root") or identity["model"])

    def languages(self) -> list[str] | None:
        return self.settings.languages or ["en"]

    def gpus(self) -> int:
        return self.engine.gpus()

    def close(self) -> None:
        if "engine" in self.__dict__:
            self.engine.close()

    def fields(self, sentence: Sentence) -> dict[str, str]:
        return {"question": sentence.question, "sentence": resolve(plain(sentence.text), sentence.subject)}

    def reference_for(self, sentence: Sentence, around: str, answer_tokens: int) -> str:
        """The whole reference if it fits beside the text `around` it, else its best passages."""
        # The margin is for the chat template.
        room = self.engine.context() - self.engine.count_tokens(around) - answer_tokens - 64
        room = min(room, self.settings.reference_tokens or room)
        tokens = self._reference_tokens(sentence.reference)
        if tokens <= room:
            return sentence.reference
        reference = indexed(sentence.reference, sentence.topic, sentence.question)
        room = min(room, self.settings.reference_tokens or _NARROWED_TOKENS)
        characters = len(sentence.reference) * room // tokens
        while True:
            excerpt = reference.excerpt(self.fields(sentence)["sentence"], characters)
            if characters < 100 or self.engine.count_tokens(excerpt) <= room:
                return excerpt
            characters = characters * 3 // 4


def chunks(sentences: Sequence[Sentence], size: int = _CHUNK) -> Iterator[dict[int, Sentence]]:
    for start in range(0, len(sentences), size):
        yield dict(enumerate(sentences[start : start + size], start))
