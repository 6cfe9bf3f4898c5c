"""ANAH-v2's three steps on small models: is there a fact, which evidence, what verdict."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from ..engines.checkpoint import find_checkpoint
from ..schemas.config import Config
from . import facts, features
from .base import Annotator, Sentence, Verdict, Verdicts
from .standalone import plain, resolve

if TYPE_CHECKING:
    from .checker import Checker
    from .evidence import Embedder

_VERSION = 1
_CHUNK = 128


class Grounded(Annotator):
    def __init__(self, config: Config) -> None:
        super().__init__(config)

    def identity(self) -> dict[str, Any]:
        return {
            "grounded": _VERSION,
            "checker": find_checkpoint(self.settings.checker).identity,
            "embedder": find_checkpoint(self.settings.embedder).identity,
            "weights": features.weights(),
        }

    def annotate(self, sentences: Sequence[Sentence]) -> Verdicts:
        from .evidence import find_evidence
        from .reference import Reference

        index_once = lru_cache(_CHUNK)(Reference)
        for start in range(0, len(sentences), _CHUNK):
            chunk = dict(enumerate(sentences[start : start + _CHUNK], start))
            claims = {i: resolve(plain(s.text), s.subject) for i, s in chunk.items()}
            vectors = self._embedder(list(claims.values()))
            filler = self._filler.is_filler(vectors)
            keep = []
            for (index, sentence), is_filler in zip(chunk.items(), filler, strict=True):
                if facts.plainly_no_fact(sentence) or is_filler and not facts.particulars(sentence):
                    yield index, Verdict("no_fact", 0.0)
                elif not self._checker.fits(claims[index]):
                    yield index, Verdict("failed", note="the sentence is longer than the checker's window")
                else:
                    keep.append(index)
            references = [index_once(chunk[i].reference, chunk[i].topic, chunk[i].question) for i in keep]
            texts = [claims[i] for i in keep]
            evidence = find_evidence(texts, references, vectors[[i - start for i in keep]], self._embedder)
            premises = [
                " ".join(r.readable[n] for n in sorted(e)) for r, e in zip(references, evidence, strict=True)
            ]
            checked = self._checker(list(zip(premises, texts, strict=True)))
            for index, reference, numbers, (yes, no) in zip(keep, references, evidence, checked, strict=True):
                measured = features.word_features(claims[index], chunk[index], reference, numbers)
                p = features.p_hallucination(measured | features.checker_features(yes, no))
                label = "supported" if p < 0.5 else "contradicted" if no > 0.5 else "unverifiable"
                yield index, Verdict(label, p, [reference.passages[n] for n in sorted(numbers)])

    def close(self) -> None:
        if [self.__dict__.pop(name, None) for name in ("_checker", "_embedder")] != [None, None]:
            from ..engines.loading import release_memory

            release_memory()

    @cached_property
    def _checker(self) -> "Checker":
        from .checker import Checker

        return Checker(find_checkpoint(self.settings.checker))

    @cached_property
    def _embedder(self) -> "Embedder":
        from .evidence import Embedder

        return Embedder(find_checkpoint(self.settings.embedder))

    @cached_property
    def _filler(self) -> facts.FillerModel:
        return facts.FillerModel(self._embedder)
