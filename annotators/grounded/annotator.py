"""ANAH-v2's three steps on small models: is there a fact, which evidence, what verdict."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from ...engines.checkpoint import find_checkpoint, model_name
from ...store.keys import key
from ...text.reference import Reference
from ...text.standalone import plain, resolve
from ..base import Annotator, Sentence, Verdict, Verdicts
from ..llm.asking import chunks
from . import facts, features
from .evidence import Embedder, find_evidence

if TYPE_CHECKING:
    from .checker import Checker

_VERSION = 1
_CHUNK = 512
_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


class Grounded(Annotator):
    def identity(self) -> dict[str, Any]:
        return {
            "grounded": _VERSION,
            "checker": find_checkpoint(self.settings.checker).identity,
            "embedder": find_checkpoint(_EMBEDDER).identity,
            "fitted": key(features.weights(), facts.examples()),
        }

    def judged_by(self) -> str:
        return model_name(find_checkpoint(self.settings.checker).identity)

    def languages(self) -> list[str] | None:
        return self.settings.languages or ["en"]

    def annotate(self, sentences: Sequence[Sentence]) -> Verdicts:
        for index, found in self.measure(sentences):
            yield index, found if isinstance(found, Verdict) else found.verdict()

    def measure(self, sentences: Sequence[Sentence]) -> Iterator[tuple[int, features.Measured | Verdict]]:
        """What a verdict is computed from, or the verdict itself where there is nothing to check."""
        index_once = lru_cache(_CHUNK)(Reference)
        for chunk in chunks(sentences, _CHUNK):
            claims = {index: resolve(plain(s.text), s.subject) for index, s in chunk.items()}
            vectors = dict(zip(claims, self._embedder(list(claims.values())), strict=True))
            for index, is_filler in zip(chunk, self._filler.is_filler(list(vectors.values())), strict=True):
                if facts.plainly_no_fact(chunk[index]) or is_filler and not facts.particulars(chunk[index]):
                    yield index, Verdict("no_fact", 0.0)
                elif not self._checker.fits(claims[index]):
                    yield index, Verdict("failed", note="the sentence is longer than the checker's window")
                else:
                    continue
                del claims[index]
            texts = list(claims.values())
            references = [index_once(chunk[i].reference, chunk[i].topic, chunk[i].question) for i in claims]
            evidence = find_evidence(texts, references, [vectors[i] for i in claims], self._embedder)
            premises = [" ".join(found.readable) for found in evidence]
            indices = list(claims)
            for place, *probabilities in self._checker(list(zip(premises, texts, strict=True))):
                index = indices[place]
                yield index, features.measure(texts[place], chunk[index], evidence[place], *probabilities)

    def close(self) -> None:
        if [vars(self).pop(name, None) for name in ("_checker", "_embedder")] != [None, None]:
            from ...engines.hf.loading import release_memory

            release_memory()

    @cached_property
    def _checker(self) -> Checker:
        from .checker import Checker

        return Checker(find_checkpoint(self.settings.checker))

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(find_checkpoint(_EMBEDDER))

    @cached_property
    def _filler(self) -> facts.FillerModel:
        return facts.FillerModel(self._embedder)
