"""Make practice questions from an English passage by rule. They are clumsy, but only finding their answer matters."""

import random
import re
from collections.abc import Iterator
from typing import NamedTuple

from .sentences import Span, split_sentences
from .words import FUNCTION_WORDS, contains, terms

_FUNCTION = "|".join(sorted(FUNCTION_WORDS))
_CONTENT = rf"(?!(?:{_FUNCTION})\b)[a-z][\w'-]*"
_NAME = re.compile(rf"\b(?!(?i:{_FUNCTION}) )[A-Z][\w'’-]*(?: (?:of (?:the )?|de |von |van )?[A-Z][\w'’-]*)*")
_NUMBER = re.compile(
    r"[$£€]?\b\d(?:[\d,.]*\d)?(?:%|s\b| [mb]illion|\b)|\b(?:two|three|four|five|six|seven|eight|nine|ten)\b"
)
_PHRASE = re.compile(
    r"\b(?:of|as|by|for|with|to|from|into|on|in|is|are|was|were|called|including) (?:(?:the|an?) )?"
    rf"((?:{_CONTENT} ){{0,2}}{_CONTENT})(?=[,.;:]| \(| (?:{_FUNCTION})\b)"
)
_YEAR = re.compile(r"(?:1\d|20)\d\ds?")
_ASIDE = re.compile(r"\([^()]*\)?|[\"“”)]")
_ARTICLES = ("the", "a", "an")
# A question that quotes its sentence whole would teach matching a string, so some words are left out.
_LEFT_OUT, _IN_PLACE, _LEAST_TERMS = 0.12, 0.35, 3


class Drill(NamedTuple):
    question: str
    answer: str


def drills(passage: str, chance: random.Random) -> Iterator[Drill]:
    """In random order, each for one name, number or short phrase."""
    sentences = (passage[start:end] for start, end in split_sentences(passage))
    gaps = [(sentence, span) for sentence in sentences for span in _answers(sentence)]
    chance.shuffle(gaps)
    for sentence, (start, end) in gaps:
        answer = sentence[start:end]
        before = _words(sentence[:start])[-chance.randint(6, 11) :]
        after = _words(sentence[end:])[: chance.randint(4, 8)]
        if (question := _question(before, answer, after, chance)) and not contains(question, answer):
            yield Drill(question, answer)


def _answers(sentence: str) -> Iterator[Span]:
    # Any word has a capital at the start of a sentence.
    names = (match for match in _NAME.finditer(sentence) if match.start() or " " in match[0])
    yield from (match.span() for match in names if terms(match[0]))
    yield from (match.span() for match in _NUMBER.finditer(sentence))
    yield from (match.span(1) for match in _PHRASE.finditer(sentence))


def _words(text: str) -> list[str]:
    return [bare for word in _ASIDE.sub("", text).split() if (bare := word.strip(",.;:"))]


def _question(before: list[str], answer: str, after: list[str], chance: random.Random) -> str | None:
    before = before[:-1] if before and before[-1].lower() in _ARTICLES else before
    last = before[-1].lower() if before else ""
    asking = _asking(last, answer, chance)
    if asking in ("when", "in what year", "where") and last in ("in", "at", "near"):
        before = before[:-1]
    before, after = ([word for word in side if chance.random() > _LEFT_OUT] for side in (before, after))
    if len(before) < 4 or asking == "how many":
        parts = [asking, *after, *before]
    elif chance.random() < _IN_PLACE:
        parts = [*before, asking, *after[:2]]
    else:
        parts = [asking, chance.choice(["did", "was", "is"]), *before, *after[:3]]
    text = " ".join(parts)
    return f"{text[0].upper()}{text[1:]}?" if len(terms(" ".join(before + after))) >= _LEAST_TERMS else None


def _asking(last: str, answer: str, chance: random.Random) -> str:
    """The question word for an answer that follows the word `last`."""
    if _YEAR.fullmatch(answer):
        return chance.choice(["when", "in what year"])
    if _NUMBER.fullmatch(answer):
        return "how much" if answer[0] in "$£€" else "what percentage" if "%" in answer else "how many"
    if answer[0].isupper() and last in ("in", "at", "near"):
        return "where"
    return "who" if answer[0].isupper() and answer.count(" ") == 1 and last in ("", "by") else "what"
