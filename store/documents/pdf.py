"""A PDF's text. Larger type makes a heading, and ruled cells make a table."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pdfplumber

_HEADING_SIZE, _PARAGRAPH_GAP, _MARGIN = 1.12, 0.6, 0.1


class _Line(NamedTuple):
    top: float
    bottom: float
    text: str
    size: float
    """0 for a table."""
    in_margin: bool = False


def read_pdf(file: Path) -> str:
    with pdfplumber.open(file) as pdf:
        pages = [list(_lines(page)) for page in pdf.pages]
    # A running head or a page number is the same on most pages, but for its digits.
    repeats = Counter(own for page in pages for own in {_pattern(line) for line in page if line.in_margin})
    lines = [
        line
        for page in pages
        for line in page
        if not (line.in_margin and (repeats[_pattern(line)] > max(len(pages) / 2, 1) or line.text.isdigit()))
    ]
    sizes = Counter(size for line in lines if line.size for size in [line.size] * len(line.text.split()))
    larger = sorted(
        (size for size in sizes if size > _HEADING_SIZE * sizes.most_common(1)[0][0]), reverse=True
    )
    text, previous = [], _Line(0, 0, "", -1)
    for line in lines:
        gap = line.top - previous.bottom
        goes_on = gap < _PARAGRAPH_GAP * line.size if gap > -line.size else line.text[0].islower()
        if line.size == previous.size > 0 and goes_on:
            text.append(f" {line.text}")
        else:
            text.append(
                f"\n\n{'#' * min(larger.index(line.size) + 1, 6) + ' ' if line.size in larger else ''}{line.text}"
            )
        previous = line
    return "".join(text)


def _lines(page: Any) -> Iterator[_Line]:
    tables = [table for table in page.find_tables() if len(table.rows) > 1 and len(table.columns) > 1]
    prose = page
    for table in tables:
        prose = prose.outside_bbox(table.bbox, strict=False)
    waiting = [_Line(table.bbox[1], table.bbox[3], _as_markdown(table.extract()), 0) for table in tables]
    # In the order in which it was written, which keeps columns apart.
    for line in prose.extract_text_lines(use_text_flow=True, x_tolerance_ratio=0.15):
        while waiting and waiting[0].top < line["top"]:
            yield waiting.pop(0)
        in_margin = not _MARGIN < line["top"] / page.height < 1 - _MARGIN
        yield _Line(
            line["top"],
            line["bottom"],
            line["text"],
            round(median(c["size"] for c in line["chars"])),
            in_margin,
        )
    yield from waiting
    page.close()


def _as_markdown(rows: list[list[str | None]]) -> str:
    header, *others = ([" ".join((cell or "").replace("|", "/").split()) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *others))


def _pattern(line: _Line) -> str:
    return re.sub(r"\d+", "0", line.text)
