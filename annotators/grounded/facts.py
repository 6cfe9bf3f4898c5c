"""Step one: does a sentence state anything that could be checked?"""

import re
from collections.abc import Callable, Sequence
from importlib.resources import files

import numpy as np

from ...text.clauses import VERB
from ...text.refusals import declines
from ...text.standalone import plain
from ...text.words import names, stem, terms, word_set
from ..base import Sentence

# Words that fit any topic. A sentence with no others says nothing about its own.
_GENERIC = frozenset(
    map(
        stem,
        word_set("""
            amazing answer aspect background brief certainly complex concept course detail different fact
            famous fascinating feature glad good great happy help history hope idea impact important incredible
            information interesting key know known learn let lot main many matter notable numerous one overview
            part people play point popular question really remarkable rich role say significant story subject
            summary sure talk tell thank thing topic truly unique various way well wonderful world
        """),
    )
)
_SOURCE_TALK = frozenset(
    terms("passage based described discussed follow found given necessary provides steps")
)
_HEADING = re.compile(r"#{1,6} .*|(?:\d+\. )?\*\*[^*]{1,60}\*\*:?")
_ABOUT_SOURCES = re.compile(
    r"\b(?:passages?|information|context|documents?)\b.{0,40}\b(?:do|does|did|is|are) ?n[o']t\b"
    r"|\b(?:not|no|none)\b.{0,80}\b(?:(?:given|provided|the|these) passages?|in passage \d)"
    r"|\bnot (?:\w+ )?(?:provided|mentioned|specified|stated)\W*$",
    re.IGNORECASE,
)


def particulars(sentence: Sentence) -> set[str]:
    """The names and numbers that the question did not already give."""
    text = plain(sentence.text)
    found = names(text) | {term for term in terms(text) if term[0].isdigit()}
    return found - set(terms(f"{sentence.question} {sentence.subject}")) - {"ai", "passag"}


def plainly_no_fact(sentence: Sentence) -> bool:
    """Headings, questions, lead-ins, refusals and empty praise, told by their form."""
    text = plain(sentence.text)
    if set(terms(text)) <= _GENERIC | set(terms(sentence.subject)) or text.endswith(("?", "？")):
        return True
    if _HEADING.fullmatch(sentence.text) and not text.endswith("."):
        return True
    if "passag" in (found := terms(text)):
        rest = {term for term in found if len(term) > 1} - _GENERIC - _SOURCE_TALK
        if rest <= set(terms(sentence.question)) or _ABOUT_SOURCES.search(text) and ", although" not in text:
            return True
    if text.endswith(":") and len(found) <= 4 and not re.search(rf"\d| {VERB}", text):
        return True
    # An apology or a colon must not be a way to slip a name or a date past the checker.
    aside = (
        text.endswith((":", "："))
        or declines(text)
        or _ABOUT_SOURCES.search(text)
        and ", although" not in text
    )
    return bool(aside) and not particulars(sentence)


class FillerModel:
    """Tells chat and filler from statements by their embeddings. Fitted as it loads, so any embedder works."""

    def __init__(self, embed: Callable[[Sequence[str]], np.ndarray]) -> None:
        from sklearn.linear_model import LogisticRegression

        lines = [line.split("\t") for line in examples().splitlines() if not line.startswith("#")]
        self._model = LogisticRegression(C=10, class_weight="balanced")  # pyright: ignore[reportArgumentType]
        self._model.fit(embed([text for _, text in lines]), [label == "no_fact" for label, _ in lines])

    def is_filler(self, embeddings: Sequence[np.ndarray]) -> np.ndarray:
        return self._model.predict_proba(np.stack(embeddings))[:, 1] > 0.6


def examples() -> str:
    return (files("factloom.annotators.grounded") / "data" / "facts.tsv").read_text("utf-8")
