"""Judge each distinct sentence once, and keep its verdict."""

from dataclasses import asdict
from typing import Any

from ..schemas.config import Annotate, Config
from ..schemas.errors import FactloomError
from ..store.cache import Cache
from ..store.keys import key
from ..store.progress import progress
from .base import Sentence, Verdict
from .choose import open_annotator


def verdict_key(annotator: str, document_id: str, sentence: Sentence) -> str:
    return key(annotator, document_id, sentence.question, sentence.topic, sentence.subject, sentence.text)


def judge_missing(config: Config, sentences: dict[str, Sentence], cache: Cache) -> dict[str, Verdict]:
    """Put verdicts in the cache, except the failures worth another try, which are returned."""
    if not sentences:
        return {}
    keys = sorted(sentences, key=lambda k: sentences[k].reference)
    unanswered = dict(enumerate(keys))
    passing: dict[str, Verdict] = {}
    with open_annotator(config) as annotator, progress("annotate", len(keys), "sentences") as bar:
        for index, verdict in annotator.annotate([sentences[k] for k in keys]):
            if verdict.passing:
                passing[unanswered.pop(index)] = verdict
            else:
                cache[unanswered.pop(index)] = asdict(verdict)
            bar.update()
    if unanswered:
        raise FactloomError(f"{config.annotate.annotator} gave no verdict on {len(unanswered)} sentences.")
    return passing


def read_verdict(stored: dict[str, Any], settings: Annotate) -> Verdict:
    claims = [(text, read_verdict(claim, settings)) for text, claim in stored["claims"]]
    return Verdict(**stored | {"claims": claims})
