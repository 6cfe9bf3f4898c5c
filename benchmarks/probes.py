"""Sentences made from a reference by rule, whose right label is known: the tricks that fool word overlap."""

import random
import re
from collections.abc import Iterator
from pathlib import Path

from factloom.annotators.base import Sentence
from factloom.store.sources import read_source
from factloom.text.sentences import split_sentences
from factloom.text.words import FUNCTION_WORDS

_VAGUE = (
    "The {} is closely tied to the {}, which shapes its {}.",
    "It is a kind of {} that brings together {} and {}.",
    "The {} is based on {} and leads to {}.",
)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_LISTED = re.compile(r",| and | or ")


def probes(articles: Path, each: int = 3) -> Iterator[tuple[str, Sentence]]:
    """The kind and the sentence. Only `copied` is true."""
    for _, row in read_source(str(articles), "question"):
        chance, text = random.Random(row["topic"]), row["reference"]
        sentences = [text[start:end] for start, end in split_sentences(text) if 60 < end - start < 200]
        for kind, change in _CHANGES.items():
            changed = (change(sentence, chance) for sentence in chance.sample(sentences, len(sentences)))
            for _, sentence in zip(range(each), filter(None, changed), strict=False):
                yield (
                    kind,
                    Sentence(sentence, text, row["question"], row["topic"], row["topic"].replace("_", " ")),
                )


def _negated(sentence: str, _: random.Random) -> str | None:
    changed, count = re.subn(r"^([^,]*? (?:is|was|are|were)) ", r"\1 not ", sentence)
    return changed if count and not re.search(r"\b(?:not|no|never)\b", sentence) else None


def _swapped(sentence: str, _: random.Random) -> str | None:
    found = list(_NAME.finditer(sentence))
    if (
        len(found) < 2
        or found[0][0] == found[1][0]
        or _LISTED.search(sentence, found[0].end(), found[1].start())
    ):
        return None  # The order of a list does not matter.
    a, b = found[:2]
    return sentence[: a.start()] + b[0] + sentence[a.end() : b.start()] + a[0] + sentence[b.end() :]


def _renumbered(sentence: str, chance: random.Random) -> str | None:
    shift = chance.randint(6, 19)
    changed, count = re.subn(r"(?<=[Ii]n )\d{4}\b", lambda year: str(int(year[0]) - shift), sentence, count=1)
    return changed if count else None


def _vague(sentence: str, chance: random.Random) -> str | None:
    found = sorted(set(re.findall(r"(?<=\bthe )[a-z]{5,}", sentence)) - FUNCTION_WORDS)
    return chance.choice(_VAGUE).format(*chance.sample(found, 3)) if len(found) > 2 else None


_CHANGES = {
    "copied": lambda sentence, _: sentence,
    "negated": _negated,
    "swapped": _swapped,
    "renumbered": _renumbered,
    "vague": _vague,
}
