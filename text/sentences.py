"""Sentence boundaries as character offsets into the untouched text."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Token

type Span = tuple[int, int]

LIST_MARKER = re.compile(r"(?:[-*+•>]|#{1,6}|\(?\d{1,2}[.)]|\(?[a-z][.)])\s+|\d{1,2}、")

# A line break ends a sentence unless the line was only wrapped; so does Chinese end punctuation.
_HARD_BREAK = re.compile(r"\n(?![ \t]*[a-z](?![.)]\s))|(?<=[.!?:])\r?\n|[。！？]+[”’」』）》]*")
_CLOSERS = "\"'”’)]*_"
_STOPS = (".", "!", "?", "…")
# Words that a full stop follows in mid-sentence, beyond those that spaCy knows.
_ABBREVIATIONS = (
    "approx. ca. cf. al. Capt. Col. Lt. Sgt. Maj. Cmdr. Pres. Hon. Fr. Sr. Ft. Fig. fig. Vol. vol. pp. "
    "No. Nos. Ave. Blvd. Dept. Univ. est. etc. Op. Ste. lit. fl. M.Sc. B.Sc. Ph.D."
)
_NEVER_LAST = {"Mr.", "Mrs.", "Ms.", "Dr.", "Prof.", "e.g.", "i.e.", "vs.", "v.", "cf.", "lit."}
# After an abbreviation ("in the U.S. He left"), only a word like these shows that a sentence begins.
_OPENER = re.compile(
    "He|She|It|They|We|You|His|Her|Its|Their|The|This|That|These|Those|There|In|On|At|After|"
    "Before|During|However|But|When|While|Although|Since|Today|Later|As|By|For|If|Many|Some|Most"
)


def split_sentences(text: str, start: int = 0) -> list[Span]:
    """The sentences of `text[start:]`, in order and without surrounding white space."""
    spans: list[Span] = []
    for block_start, block_end in _blocks(text, start):
        cuts = [block_start + cut for cut in _boundaries(text[block_start:block_end])]
        for left, right in zip([block_start, *cuts], [*cuts, block_end], strict=True):
            piece = text[left:right]
            if any(map(str.isalnum, piece)):
                spans.append((right - len(piece.lstrip()), left + len(piece.rstrip())))
    return spans


def is_complete(sentence: str) -> bool:
    """Whether the last sentence of a response that was cut off had reached its end."""
    body = sentence.rstrip(_CLOSERS + "」』）》")
    if not body.endswith((*_STOPS, "。", "！", "？")) or LIST_MARKER.fullmatch(body + " "):
        return False
    # "It is 3." may have been about to go on as 3.5, and "by Dr." with a name.
    last = _english().tokenizer(body.split()[-1])[-1].text
    return not re.search(r"(?<![\d,])\d{1,3}\.$", body) and not (last[0].isalpha() and last.endswith("."))


@cache
def _english() -> Language:
    import spacy

    nlp = spacy.blank("en")
    for abbreviation in _ABBREVIATIONS.split():
        nlp.tokenizer.add_special_case(abbreviation, [{"ORTH": abbreviation}])  # pyright: ignore
    return nlp


def _blocks(text: str, start: int) -> Iterator[Span]:
    for match in _HARD_BREAK.finditer(text, start):
        yield start, match.end()
        start = match.end()
    yield start, len(text)


def _boundaries(block: str) -> Iterator[int]:
    marker = LIST_MARKER.match(block, len(block) - len(block.lstrip()))
    skipped = marker.end() if marker else 0
    stop: Token | None = None
    previous_end = 0
    for token in _english().tokenizer(block[skipped:]):
        word = token.text
        if word.isspace():
            continue
        attached, previous_end = token.idx == previous_end, token.idx + len(word)
        if stop is not None and attached and not word.strip(_CLOSERS):
            continue
        if stop is not None and _begins_sentence(stop, token, attached):
            yield skipped + token.idx
        stop = token if word.rstrip(_CLOSERS).endswith(_STOPS) else None


def _begins_sentence(stop: Token, token: Token, attached: bool) -> bool:
    word = token.text
    if stop.text[0].isalnum() and stop.text.endswith("."):
        return stop.text not in _NEVER_LAST and bool(_OPENER.fullmatch(word))
    if attached:
        # Scraped text loses the space after a full stop: "in the river.The town".
        return stop.text == "." and bool(_OPENER.fullmatch(word))
    if word[0].islower():
        return stop.text == "." and bool(stop.whitespace_) and stop.i > 0 and len(stop.nbor(-1)) > 3
    return word[0] not in ",;:.!?)–—"
