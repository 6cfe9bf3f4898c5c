"""Judge each distinct sentence once, and keep its verdict."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ..engines.memory import halving
from ..schemas.config import Config
from ..schemas.errors import FactloomError
from ..store.cache import Cache
from ..store.keys import key
from ..store.progress import progress
from ..text.language import unreadable
from .base import Annotator, Sentence, Verdict, Verdicts
from .calibration import adjusted, load_calibration
from .choose import open_annotator


class Judging:
    """The configured annotator, with its calibration and threshold."""

    def __init__(self, config: Config) -> None:
        self._config = config
        with open_annotator(config) as annotator:
            self.annotator_key, self.languages = key(annotator.identity()), annotator.languages()
            self.judged_by, self.reads_in_place = annotator.judged_by(), annotator.reads_in_place
        self.calibration = load_calibration(config.annotate, self.annotator_key)
        self._key = key(self.annotator_key, self.languages)

    def identity(self) -> dict[str, Any]:
        return {
            "annotator": self._key,
            "judged_by": self.judged_by,
            "calibration": self.calibration and self.calibration.model_dump(),
        }

    def key(self, document_id: str, sentence: Sentence) -> str:
        about = (document_id, sentence.question, sentence.topic, sentence.subject)
        return key(self._key, *about, sentence.text, *filter(None, (sentence.lead, sentence.is_frame)))

    def fill(self, cache: Cache, sentences: Mapping[str, Sentence]) -> dict[str, Verdict]:
        """Put verdicts in the cache, except the failures worth another try, which are returned."""
        keys = sorted((k for k in sentences if k not in cache), key=lambda k: sentences[k].reference)
        passing: dict[str, Verdict] = {}
        if keys:
            with progress("annotate", len(keys), "sentences") as bar:
                for index, verdict in self._verdicts([sentences[k] for k in keys]):
                    if verdict.passing:
                        passing[keys[index]] = verdict
                    else:
                        cache[keys[index]] = _stored(verdict)
                    bar.update()
        return passing

    def read(self, stored: dict[str, Any]) -> Verdict:
        return self.adjust(_restored(stored))

    def adjust(self, verdict: Verdict) -> Verdict:
        return adjusted(verdict, self.calibration, self._config.annotate.threshold)

    def _verdicts(self, sentences: Sequence[Sentence]) -> Verdicts:
        with open_annotator(self._config) as annotator:
            yield from halving(partial(judge_all, annotator), sentences)


def judge_all(annotator: Annotator, sentences: Sequence[Sentence]) -> Iterator[tuple[int, Verdict]]:
    """Exactly one verdict for each sentence. One in a language that the annotator cannot read is `failed`."""
    readable, languages = [], annotator.languages()
    for index, sentence in enumerate(sentences):
        if note := unreadable(sentence.text, sentence.reference, languages):
            yield index, Verdict("failed", note=note)
        else:
            readable.append(index)
    waiting, name = dict(enumerate(readable)), type(annotator).__name__
    for place, verdict in annotator.annotate([sentences[index] for index in readable]) if readable else ():
        if place not in waiting:
            raise FactloomError(f"{name} gave a verdict for the index {place!r}, which needed none.")
        yield waiting.pop(place), verdict
    if waiting:
        raise FactloomError(f"{name} gave no verdict on {len(waiting)} sentences.")


def _stored(verdict: Verdict) -> dict[str, Any]:
    fields = {name: getattr(verdict, name) for name in Verdict.__slots__}
    return fields | {"claims": [(text, _stored(claim)) for text, claim in verdict.claims]}


def _restored(stored: dict[str, Any]) -> Verdict:
    stored["claims"] = [(text, _restored(claim)) for text, claim in stored["claims"]]
    return Verdict(**stored)
