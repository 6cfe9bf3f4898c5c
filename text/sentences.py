"""Sentence boundaries as character offsets into the untouched text."""

import re
from collections.abc import Iterator

from .words import CJK, word_set

type Span = tuple[int, int]

LIST_MARKER = re.compile(r"(?:[-*+•>]|#{1,6}|\(?\d{1,2}[.)]|\(?[a-z][.)])\s+|\d{1,2}、")
CITATION = r"(?:\[\^?[\w ,.:–-]{0,12}\d\w?\]|【[^】\n]{1,24}】|[¹²³⁴⁵⁶⁷⁸⁹⁰]{1,3})"

_CLOSERS = "\"'”’)]*_」』）》"
_CODE = re.compile(r"^[ \t]*```.*?(?:^[ \t]*```|\Z)", re.MULTILINE | re.DOTALL)
_LINE = re.compile(r"[^\n]*\n?")
_OWN_LINE = re.compile(r"#|\||\*\*[^*]+\*\*:?$")
# A line that ends in one of these words has been wrapped, whatever follows it.
_UNFINISHED = re.compile(
    r"(?:,|\b(?:the|an?|of|in|on|at|to|by|for|from|with|and|or|as|is|was|are|were|than|its|his|her|their))$"
)
_WRAPPED_WIDTH = 50
_STOP = re.compile(
    rf"(?<![.!?…。！？])(?P<stop>[.!?…]++|(?P<wide>[。！？]++))[{re.escape(_CLOSERS)}]*+(?: ?{CITATION})*+"
)
_NEXT = re.compile(r"\s*+[\"'“‘(\[*_]{0,3}(?P<word>\w*)(?P<dot>\.?)")
_LAST_WORD = re.compile(r"[\w.&]+$")
# A stop inside one of these ends no sentence.
_ENCLOSED = re.compile(r'`[^`\n]{1,200}`|"[^"]{1,300}"|“[^“”]{1,300}”|「[^「」]{1,300}」|\([^()]{1,200}\)')
_NEVER_LAST = word_set("Mr Mrs Ms Mx Dr Prof Messrs Mme e.g i.e vs v cf lit viz approx Mt Ste Rev Hon")
# Words that mostly stand before a name or a number, but can end a sentence.
_LEADING = word_set("""
    St Ft Gen Gov Sen Rep Capt Col Lt Sgt Maj Cmdr Adm Pres Fr Sr Jr Fig Figs fig Vol vol pp p No Nos no Op Art Sec
    Ch Eq Ref ca c fl est al Inc Ltd Co Corp Bros Dept Univ Ave Blvd Rd Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct
    Nov Dec Mon Tue Tues Wed Thu Thurs Fri Sat Sun tel ext bzw Nr
""")
# Words that mostly end a phrase, so that a capital after them starts a sentence.
_TRAILING = word_set(
    "a.m p.m etc mg kg km cm mm ml oz lb lbs ft in sq min max hr hrs sec yr yrs incl tsp tbsp"
)
_TIMES = word_set("Monday Tuesday Wednesday Thursday Friday Saturday Sunday Eastern Central Pacific")
_INITIALS = re.compile(r"(?:[^\W\d]{1,2}\.)*[A-Z]|(?:[^\W\d]{1,2}\.)+[^\W\d]{1,2}")
_OPENERS = word_set("""
    He She It They We You I His Her Its Their Our The A An This That These Those There In On At After Before During
    However But When While Although Since Today Later As By For If Many Some Most Both Then Each All No Please Do
""")


def split_sentences(text: str, start: int = 0) -> list[Span]:
    """The sentences of `text[start:]`, in order and without surrounding white space. A code block is one."""
    spans: list[Span] = []
    for block_start, block_end, is_code in _blocks(text, start):
        cuts = [] if is_code else [block_start + cut for cut in _boundaries(text[block_start:block_end])]
        for left, right in zip([block_start, *cuts], [*cuts, block_end], strict=True):
            piece = text[left:right]
            if any(map(str.isalnum, piece)):
                spans.append((right - len(piece.lstrip()), left + len(piece.rstrip())))
    return spans


def is_complete(sentence: str) -> bool:
    """Whether the last sentence of a response that was cut off had reached its end."""
    stop = next((stop for stop in _STOP.finditer(sentence) if stop.end() == len(sentence)), None)
    if stop is None or LIST_MARKER.fullmatch(sentence + " "):
        return False
    # "It is 3." may have been about to go on as 3.5, and "by Dr." with a name.
    word = _word_before(sentence, stop.start())
    return stop[0] != "." or not (
        re.fullmatch(r"\d{1,3}", word) or word in _NEVER_LAST or _may_be_short(word)
    )


def _blocks(text: str, start: int) -> Iterator[tuple[int, int, bool]]:
    """Lines, joined where they were only wrapped."""
    for code in [*_CODE.finditer(text, start), None]:
        previous = ""
        for line in _LINE.finditer(text, start, code.start() if code else len(text)):
            if not _continues(previous, line[0].strip()):
                yield start, line.start(), False
                start = line.start()
            previous = line[0].strip()
        yield start, code.start() if code else len(text), False
        if code:
            yield *code.span(), True
            start = code.end()


def _continues(previous: str, line: str) -> bool:
    if (
        not (previous and line)
        or _OWN_LINE.match(previous)
        or _OWN_LINE.match(line)
        or LIST_MARKER.match(line)
    ):
        return False
    if "\t" in previous or previous.rstrip(_CLOSERS).endswith((".", "!", "?", ":", "。", "！", "？", "：")):
        return False
    if _UNFINISHED.search(previous[-8:]) or line[0].islower() and ":" not in line[:30]:
        return True
    is_field = ":" in previous[:30] or ":" in line[:30] or LIST_MARKER.match(previous)
    return len(previous) >= _WRAPPED_WIDTH and not is_field and previous[-1].islower() and " " in line


def _boundaries(block: str) -> Iterator[int]:
    if block.lstrip().startswith("|"):
        return
    marker = LIST_MARKER.match(block, len(block) - len(block.lstrip()))
    enclosed = (match.span() for match in _ENCLOSED.finditer(block))
    inside = (0, 0)
    for stop in _STOP.finditer(block, marker.end() if marker else 0):
        while inside[1] <= stop.start():
            inside = next(enclosed, (len(block), len(block) + 1))
        if not (inside[0] < stop.start() and stop.end() < inside[1]) and _ends_sentence(block, stop):
            yield stop.end()


def _ends_sentence(block: str, stop: re.Match[str]) -> bool:
    following, before = _NEXT.match(block, stop.end()), _word_before(block, stop.start())
    word = following["word"] if following else ""
    if stop["wide"] or re.match(f"[{CJK}]", word) and stop["stop"] in ("!", "?"):
        return block[stop.end() : stop.end() + 1] not in ("，", "。", "、", "的")
    if not block[stop.end() : stop.end() + 1].isspace():
        # Scraped text loses the space after a full stop: "in the river.The town".
        return (
            stop["stop"] == "."
            and word in _OPENERS
            and len(word) > 1
            and len(before) > 2
            and "." not in before
        )
    if not word:
        return block[stop.end() : stop.end() + 8].lstrip()[:1] not in ",;:.!?)–—"
    if stop["stop"] != ".":
        return not word[0].islower() or stop[0] != "..." and len(stop[0]) == 1 and before.islower()
    if before in _NEVER_LAST:
        return False
    if before in _TRAILING:
        return word[0].isupper() and word not in _TIMES and not (word.isupper() and len(word) > 1)
    if before in ("No", "no"):
        return not word[0].isdigit()
    if _may_be_short(before):
        return word in _OPENERS and not (following and following["dot"] and len(word) == 1)
    return not word[0].islower() or len(stop[0]) == 1


def _word_before(text: str, end: int) -> str:
    match = _LAST_WORD.search(text, max(end - 24, 0), end)
    return match[0] if match else ""


def _may_be_short(word: str) -> bool:
    return word in _LEADING and word not in ("No", "no") or bool(_INITIALS.fullmatch(word))
