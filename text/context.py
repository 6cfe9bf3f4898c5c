"""A sentence in its place: what has to be read with it, and what it then states."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .clauses import VERB
from .passages import cells, heading_of, under_header, with_month_names
from .sentences import LIST_MARKER, split_sentences
from .standalone import plain, resolve
from .words import CJK, terms, words

_REFERS_BACK = re.compile(
    r"(?:[^,]{1,40}, )?(?:he|she|it|they|his|her|its|their|this|that|these|those|both|the (?:former|latter))\b"
    r"|[他她它其这该]",
    re.IGNORECASE,
)
_POLAR_QUESTION = re.compile(
    r"(?:.*, )?(?:is|are|was|were|am|do|does|did|can|could|will|would|should|may|must|has|have|had) (?!.* or )"
    r"(?!you (?:tell|explain|describe|give|help|list|know))|.*(?:吗|是否|是不是)",
    re.IGNORECASE,
)
_POLARITY = re.compile(
    r"(?:(?P<yes>yes|yeah|yep|correct|true|是的?|对的?)|no|nope|false|不是的?|不对?|没有|否)(?:\W*$|\s*[,;:—–，-]\s*)",
    re.IGNORECASE,
)
_GIVES_ANSWER = re.compile(
    r"(?i)\bthe (?:\w+ )?answer(?: to (?:the|this|your) question)? (?:is|would be)\b(?! not\b)|答案是"
)
# "Yes, it does."
_ECHO = re.compile(r"(?:it|he|she|they|you|we|there|that)\W\w+(?:\W(?:not|t))?\W*", re.IGNORECASE)
_SHORT_WORDS, _LEAD_CHARACTERS = 7, 240


class Place(NamedTuple):
    lead: str = ""
    """The question, heading, table header or sentence that it depends on."""
    is_frame: bool = False
    """It is a heading, a table's header or code, and states nothing."""


class Statement(NamedTuple):
    lead: str
    text: str
    is_answer: bool = False
    """`text` is a question, to which the sentence says yes or no."""
    denied: bool = False
    implied: bool = False
    """The sentence goes on to say more, so only the opposite of this would make it wrong."""


def places(sentences: Sequence[str], question: str, subjects: Sequence[str]) -> Iterator[Place]:
    """`sentences` are those of one response, in order, and `subjects` whom their pronouns stand for."""
    previous = request = _request(question[-_LEAD_CHARACTERS:], subjects[0]) if subjects else ""
    heading, header, answered = "", "", False
    for number, (sentence, subject) in enumerate(zip(sentences, subjects, strict=True), 1):
        text, title = plain(sentence), heading_of(sentence) if number < len(sentences) else ""
        is_row, is_item = bool(cells(sentence)), bool(LIST_MARKER.match(sentence))
        if sentence.startswith("```") or is_row and not header or title and is_title(sentence):
            yield Place(is_frame=True)
        elif is_row:
            yield Place(header)
        elif is_item and heading and not title:
            yield Place(f"{heading}:")
        elif request.endswith(("?", "？")) and _GIVES_ANSWER.search(text):
            yield Place(request)
            previous, answered = text[-_LEAD_CHARACTERS:], True
        else:
            opens = not answered and (_is_short(text) or _POLARITY.match(text))
            yield Place(previous if opens or refers_back(text) else "")
            previous, answered = resolve(text, subject)[-_LEAD_CHARACTERS:], answered or not is_item
        header = (header or sentence) if is_row else ""
        if title or text.endswith((":", "：")):
            heading = (title or text[:-1])[-_LEAD_CHARACTERS // 2 :]


def statements(sentence: str, lead: str) -> list[Statement]:
    """What is to be checked. A yes or a no states the question, or its opposite."""
    text = with_month_names(plain(sentence))
    if cells(sentence) and cells(lead):
        return [Statement("", under_header(cells(plain(lead)), cells(text)))]
    answer = _POLARITY.match(text)
    if not (answer and _POLAR_QUESTION.match(lead) and lead.endswith(("?", "？"))):
        return [Statement(lead, text)]
    rest = text[answer.end() :]
    rest = "" if _ECHO.fullmatch(rest) else rest
    asked = Statement("", f"{lead} Yes.", True, denied=not answer["yes"], implied=bool(rest))
    return [Statement(lead, rest[:1].upper() + rest[1:]), asked] if rest else [asked]


def is_title(sentence: str) -> bool:
    """A heading that is too slight to state anything."""
    title = heading_of(sentence)
    return bool(title) and len(words(title)) < _SHORT_WORDS and not re.search(rf"\d|\.$| {VERB}", title)


def refers_back(sentence: str) -> bool:
    return bool(_REFERS_BACK.match(sentence))


def _request(prompt: str, subject: str) -> str:
    """Its last question, or else its last sentence on the subject. "Be brief." may follow either."""
    about = set(terms(subject))
    return max(
        (prompt[start:end] for start, end in reversed(split_sentences(prompt))),
        key=lambda own: 2 if own.endswith(("?", "？")) else not about.isdisjoint(terms(own)),
        default="",
    )


def _is_short(text: str) -> bool:
    return len(words(text)) - len(re.findall(f"[{CJK}]", text)) / 2 < _SHORT_WORDS
