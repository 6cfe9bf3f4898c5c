"""Whether a response gives an accepted answer, and does not merely hold its words among others."""

import re
from collections.abc import Collection, Sequence

from .context import is_title
from .numbers import quantities
from .sentences import LIST_MARKER, Span
from .standalone import plain
from .words import CJK, contains, terms, words

# Content words beyond those of the question and of the answer.
_MOST_EXTRA = 10
# A longer accepted answer is a phrase, which a response may put in its own words.
_PHRASE_TERMS, _PHRASE_SHARE = 4, 0.75
_FRAMING = set(
    terms("answer question passage text context document according based provided given states mentions")
)
_ITEM_BREAK = re.compile(r"[,;] |\n|[，、；]| and | or ")
_ALTERNATIVE = re.compile(r" or |或")
_DENIED = r"\b(?:not|never|t|than|instead of) (?:(?:the|a|an|in|on|at|by|from) )*"
_MOST_LEAD_INS = 2
_SHORT_WORDS = 8


def is_short(answer: str) -> bool:
    """A longer answer is an explanation, which has many right wordings. A Chinese character is half a word."""
    return 0 < len(words(answer)) - len(re.findall(f"[{CJK}]", answer)) / 2 <= _SHORT_WORDS


def opening(sentences: Sequence[str]) -> range:
    """The sentences that give the answer: the first after any lead-in, and all of a list."""
    first = 0
    while first < min(_MOST_LEAD_INS, len(sentences) - 1) and _leads_in(sentences[first]):
        first += 1
    end = first + 1
    while end < len(sentences) and LIST_MARKER.match(sentences[first]) and LIST_MARKER.match(sentences[end]):
        end += 1
    return range(first, end)


def with_what_they_introduce(sentences: Sequence[str], kept: Collection[int]) -> list[int]:
    """`kept` without any lead-in that is left with nothing to lead in to."""
    return [
        place
        for place in kept
        if not _leads_in(sentences[place])
        or any(own and place + own in kept for own in opening(sentences[place:]))
    ]


def gives(text: str, accepted: Sequence[str], question: str) -> bool:
    """`text` is the opening."""
    text = "\n".join(map(plain, text.splitlines()))
    known = set(terms(" ".join([question, *accepted]))) | _FRAMING
    extra = set(terms(text)) - known
    if sum(0.5 if re.match(f"[{CJK}]", term) else 1 for term in extra) > _MOST_EXTRA:
        return False
    items = [terms(item) for item in _ITEM_BREAK.split(text)]
    rivals = sum(len(item) <= 3 and not known.issuperset(item) for item in items)
    offers_choice = _ALTERNATIVE.search(text) and not _ALTERNATIVE.search(" ".join(accepted))
    if len(items) > 2 and rivals > 1 or offers_choice and rivals:
        return False
    return any(holds(text, answer) and not _denies(text, answer, question) for answer in accepted)


def quoted_at(text: str, accepted: Sequence[str], start: int = 0) -> Span | None:
    """Where the text has the longest of the answers that it gives word for word."""
    for answer in sorted(filter(None, (own.rstrip(".,;:") for own in accepted)), key=len, reverse=True):
        whole = re.compile(rf"(?<![^\W{CJK}]){re.escape(answer)}(?![^\W{CJK}])", re.IGNORECASE)
        if found := whole.search(text, start):
            return found.span()
    return None


def holds(text: str, answer: str) -> bool:
    """In the same words, as the same amount, or for a phrase, in most of its words."""
    if contains(text, answer):
        return True
    amounts, wanted = quantities(answer), set(terms(answer))
    found = all(any(amount.holds(own) for own in quantities(text)) for amount in amounts)
    if len(amounts) == 1 and not words(answer[: amounts[0].start] + answer[amounts[0].end :]):
        return found
    return (
        found
        and len(wanted) >= _PHRASE_TERMS
        and len(wanted.intersection(terms(text))) >= _PHRASE_SHARE * len(wanted)
    )


def _denies(text: str, answer: str, question: str) -> bool:
    denied = re.compile(_DENIED + re.escape(" ".join(words(answer.lower()))) + r"\b")
    return bool(denied.search(" ".join(words(text.lower())))) and not re.search(r"\bnot\b|n't", question)


def _leads_in(sentence: str) -> bool:
    text = plain(sentence)
    return (
        text.endswith((":", "：", "?", "？"))
        or is_title(sentence)
        and sentence.startswith("#")
        or _greets(text)
    )


def _greets(text: str) -> bool:
    """As "Great question!" does, and "Paris!" does not."""
    return text.endswith(("!", "！")) and bool(
        re.match(r"(?i)sure|certainly|of course|hi\b|hello|.*question|当然|好的", text)
    )
