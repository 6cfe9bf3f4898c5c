"""Cut a Markdown document into the passages that an assistant would retrieve."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .sentences import split_sentences

# In bytes, which follow tokens more closely than characters do in Chinese.
_SIZE = 900
# A long section counts as several topics of this many passages, so that part of it can be held out.
_TOPIC_PASSAGES = 6
_BLOCK = re.compile(
    r"(?ms)^```.*?(?:^```|\Z)|^(?P<level>#{1,6}) +(?P<heading>[^\n]+)|(?:^(?!#{1,6} |```)[^\n]+\n?)+"
)


class Chunk(NamedTuple):
    topic: str
    heading: str
    """The document's title, and the headings above the passage."""
    body: str

    @property
    def text(self) -> str:
        return f"{self.heading}\n{self.body}"


def chunks(title: str, markdown: str) -> Iterator[Chunk]:
    for headings, blocks in _sections(markdown):
        under = [own for own in headings if own != title]
        for number, body in enumerate(_packed((piece for block in blocks for piece in _pieces(block)), "\n")):
            part = [f"part {number // _TOPIC_PASSAGES + 1}"] * (number >= _TOPIC_PASSAGES)
            section = ", ".join([*under[-1:], *part])
            yield Chunk(f"{title} ({section})" if section else title, " > ".join([title, *under]), body)


def _sections(markdown: str) -> Iterator[tuple[list[str], list[str]]]:
    above: dict[int, str] = {}
    blocks: list[str] = []
    for block in _BLOCK.finditer(markdown):
        if not block["heading"]:
            blocks.append(re.sub(r"\n\s*\n", "\n", block[0].strip()))
            continue
        yield list(above.values()), blocks
        level, blocks = len(block["level"]), []
        above = {own: text for own, text in above.items() if own < level} | {
            level: block["heading"].strip("#* ")[:200]
        }
    yield list(above.values()), blocks


def _pieces(block: str) -> Iterator[str]:
    """A long table is cut between rows, and each piece keeps the header."""
    if len(block.encode()) <= _SIZE:
        yield block
    elif block.startswith("|") and len(rows := block.splitlines()) > 2:
        yield from ("\n".join([*rows[:2], piece]) for piece in _packed(rows[2:], "\n"))
    else:
        spans = (range(start, end, _SIZE) for start, end in split_sentences(block))
        yield from _packed((block[at : min(at + _SIZE, span.stop)] for span in spans for at in span), " ")


def _packed(pieces: Iterable[str], separator: str) -> Iterator[str]:
    packed = ""
    for piece in filter(str.strip, pieces):
        if packed and len(f"{packed}{piece}".encode()) > _SIZE:
            yield packed
            packed = ""
        packed = f"{packed}{separator}{piece}" if packed else piece
    if packed:
        yield packed
