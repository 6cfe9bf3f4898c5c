"""The words and names of a text, in the form in which claim and reference are compared."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"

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
