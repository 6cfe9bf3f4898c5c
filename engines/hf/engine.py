"""The engine for machines without vLLM."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..base import Request
from ..checkpoint import Checkpoint
from ..local import LocalEngine, Prompts
from ..memory import kept, release_memory

if TYPE_CHECKING:
    from .language_model import LanguageModel


class TransformersEngine(LocalEngine):
    def identity(self) -> dict[str, Any]:
        return super().identity() | {"engine": "transformers", "dtype": self.settings.dtype}

    def close(self) -> None:
        if vars(self).pop("language_model", None) is not None:
            release_memory()

    @cached_property
    def language_model(self) -> LanguageModel:
        from .language_model import LanguageModel

        model = kept(_loaded, self.checkpoint, self.model.trust_remote_code, self.settings.dtype)
        return LanguageModel(model, self.chat.stop_tokens, self.settings.batch_size)

    def _generate(self, prompts: Prompts, requests: dict[int, Request]) -> Iterator[tuple[int, list[int]]]:
        return self.language_model.generate(prompts, requests)

    def _score(self, prompts: Prompts, label_tokens: list[int]) -> Iterator[tuple[int, list[float]]]:
        return self.language_model.score(prompts, label_tokens)


def _loaded(checkpoint: Checkpoint, trust_remote_code: bool, dtype: str) -> Any:
    from .loading import for_inference, inference_dtype, load_language_model

    return for_inference(load_language_model(checkpoint, trust_remote_code, inference_dtype(dtype)))
