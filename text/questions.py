"""Whether a written question is worth asking."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from .words import CJK, contains, terms, words

_ASKS = re.compile(
    r"(?i)(?:(?:in|on|at|by|for|from|to|of|with|during) )?(?:who|whom|whose|what|which|when|where"
    r"|how (?:many|much|long|old|often|far|high|large|big|tall|wide))\b"
)
# These point at a text that whoever asks has not seen.
_LEANS = re.compile(
    r"(?i)\b(?:he|she|him|his|her|they|them|their|it|this|these|those|such|here|above|also|other|another|latter|former"
    r"|passage|text|sentence|paragraph|context|statement|mentioned|described|following|author|according)\b|文中|上文|[这他她它该此]"
)
_SEVERAL = re.compile(r"(?i)\?.|\b(?:and|or) (?:who|what|which|when|where|why|how)\b")
_NAMES = re.compile(r"(?<=\s)[\"“]?[A-Z]\w+|\d[\d,.]*")
# Words by which a question asks for a kind of thing, and which its passage need not have.
_KINDS = frozenset(
    terms(
        "year date day name named called number type kind many long old city country place located happen occur"
    )
)
_MOST_WORDS, _LEAST_TERMS, _SAME_SHARE = 22, 3, 0.7


def stands_alone(question: str, heading: str) -> bool:
    """It is one question, and names what it is about."""
    if not question.endswith(("?", "？")) or _LEANS.search(question) or _SEVERAL.search(question):
        return False
    own = set(terms(question))
    return len(own) >= _LEAST_TERMS and bool(_NAMES.search(question) or own.intersection(terms(heading)))


def asks_for_a_fact(question: str) -> bool:
    """For English."""
    return bool(_ASKS.match(question)) and len(words(question)) <= _MOST_WORDS


def rests_on(question: str, answer: str, fact: str, heading: str = "") -> bool:
    """The fact has its answer, its names and nearly all else that it assumes. It does not give its answer away."""
    own, known = set(terms(question)) - _KINDS, set(terms(f"{heading} {fact}"))
    allowed = len(own) // (3 if re.search(f"[{CJK}]", question) else 5)
    new = set(terms(answer)) - set(terms(question))
    return (
        contains(fact, answer)
        and known.issuperset(terms(" ".join(_NAMES.findall(question))))
        and len(own - known) <= allowed
        and 2 * len(new) > len(set(terms(answer)))
    )


def distinct(asked: Iterable[tuple[str, str]]) -> Iterator[bool]:
    """For each question and answer: whether it is the first in those words, or in nearly those with that answer."""
    by_answer: dict[frozenset[str], list[frozenset[str]]] = defaultdict(list)
    seen: set[frozenset[str]] = set()
    for question, answer in asked:
        own, alike = frozenset(terms(question)), by_answer[frozenset(terms(answer))]
        is_new = own not in seen and all(
            len(own & other) < _SAME_SHARE * min(len(own), len(other)) for other in alike
        )
        if is_new:
            seen.add(own)
            alike.append(own)
        yield is_new
