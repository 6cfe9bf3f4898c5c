"""The words and names of a text, in the form in which claim and reference are compared."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise

import Stemmer

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"

PARTICULAR = re.compile(r"[A-Z][\w'’-]*(?: [A-Z][\w'’-]*)*|\d[\d,.]*\d|\d")

_WORD = re.compile(rf"[{CJK}]|[^\W\d_{CJK}]+|\d+(?:[.,]\d+)*")
_ACCENT = re.compile("[\u0300-\u036f]")
_STEMMER = Stemmer.Stemmer("english")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


FUNCTION_WORDS = word_set("""
    a about above across additionally after again against all along already also although always am among
    an and another any are aren around as at be because been before being below between both but by can
    cannot could couldn d did didn do does doesn doing don down during each either etc even ever every
    finally for from further furthermore had hadn has hasn have haven having he her here hers herself him
    himself his how however i if in including indeed instead into is isn it its itself just ll m may me
    meanwhile might more moreover most much must my namely neither never no nor not now of off often on
    once only onto or other others otherwise our out over overall own per rather re s same shall she should
    since so some still such t than that the their them themselves then there therefore these they this
    those though through throughout thus to too toward towards under until up upon us ve very via was wasn
    we well were weren what when where whereas whether which while who whom whose why will with within
    without would yes yet you your yourself st nd rd th
""")


def words(text: str) -> list[str]:
    """Words, numbers and Chinese characters, without accents."""
    return _WORD.findall(text if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", text)))


def word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _WORD.finditer(text)]


def carried_over(spans: Sequence[tuple[int, int]], text: str, other: str) -> list[tuple[int, int]]:
    """Where the words that these spans touch stand in another wording of the text. Neighbours are joined."""
    ours, theirs = word_spans(text), word_spans(other)
    sides = (
        [own[start:end].lower() for start, end in found] for own, found in ((text, ours), (other, theirs))
    )
    carried: list[tuple[int, int]] = []
    last = -2
    for here, there, size in (
        SequenceMatcher(None, *sides, autojunk=False).get_matching_blocks() if spans else ()
    ):
        for (start, end), place in zip(ours[here : here + size], range(there, there + size), strict=True):
            if any(a < end and start < b for a, b in spans):
                carried.append(
                    (carried.pop()[0] if place == last + 1 else theirs[place][0], theirs[place][1])
                )
                last = place
    return carried


@lru_cache(maxsize=200_000)
def stem(word: str) -> str:
    return word.replace(",", "") if word[0].isdigit() else _STEMMER.stemWord(word.lower())


def terms(text: str) -> list[str]:
    """The stems of the words that carry content."""
    return [stem(word) for word in words(text) if word.lower() not in FUNCTION_WORDS]


def names(text: str) -> set[str]:
    """The stems of capitalised words. The first word counts only as the start of a longer name."""
    found = words(text)
    first = 0 if len(found) > 1 and found[1][0].isupper() else 1
    return {
        stem(word)
        for word in found[first:]
        if word[0].isupper() and len(word) > 1 and word.lower() not in FUNCTION_WORDS
    }


def contains(answer: str, accepted: str) -> bool:
    """Whatever the case, accents, punctuation and articles."""

    def normal(text: str) -> str:
        return f" {' '.join(word for word in words(text.lower()) if word not in ('a', 'an', 'the'))} "

    return bool(normal(accepted).strip()) and normal(accepted) in normal(answer)


def pieces(start: int, end: int, marked: Sequence[Mapping[str, int]]) -> list[tuple[int, int, bool]]:
    """A span cut at the marked spans within it, each piece with whether it is marked."""
    edges = [start, *(own[edge] for own in marked for edge in ("start", "end")), end]
    return [(left, right, bool(n % 2)) for n, (left, right) in enumerate(pairwise(edges)) if left < right]
