"""Cut a reference of any shape into passages that can be read alone: prose, JSON records, tables."""

import calendar
import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .sentences import LIST_MARKER, split_sentences

# Scraped pages have "sentences" of any length; evidence has to fit a checker's window.
_CHARACTERS = 400
_RECORD_CHARACTERS, _FIELD_CHARACTERS, _DEPTH = 240, 120, 20
_NAMING = ("name", "title", "product", "id")
_ISO_DATE = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)\b")
_HEADING = re.compile(r"#{1,6} (.{1,60})|\*\*([^*]{1,60})\*\*:?|([^.]{1,60}):")


def passages(text: str) -> Iterator[tuple[str, str]]:
    """Each passage as it is quoted, and as a model should read it."""
    for part in [text] if _parsed(text) else re.split(r"\n\s*\n", text) if "{" in text else [text]:
        records = [record] if (record := _parsed(part)) else [_parsed(line) for line in part.splitlines()]
        if records and all(records):
            yield from ((line, line) for record in records for line in _fields(record, "", 0))
        else:
            yield from _prose(part)


def cells(row: str) -> list[str]:
    """Of a row of a Markdown table; none for other text."""
    return (
        [cell.strip() for cell in row.strip().strip("|").split("|")] if row.lstrip().startswith("|") else []
    )


def under_header(header: list[str], row: list[str]) -> str:
    return (
        "; ".join(
            f"{name}: {cell}" if name else cell for name, cell in zip(header, row, strict=False) if cell
        )
        + "."
    )


def heading_of(sentence: str) -> str:
    match = _HEADING.fullmatch(sentence)
    return next(filter(None, match.groups())).strip("*: ") if match else ""


def with_month_names(text: str) -> str:
    return _ISO_DATE.sub(lambda date: f"{int(date[3])} {calendar.month_name[int(date[2])]} {date[1]}", text)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith(("{", "[")):
            return json.loads(text, strict=False)
    return None


def _fields(value: Any, path: str, depth: int) -> Iterator[str]:
    if _is_short(value) or depth > _DEPTH:
        yield f"{path}: {_spoken(value)}."[:_CHARACTERS].removeprefix(": ")
    elif isinstance(value, str):
        yield from (read for _, read in _prose(value))
    elif isinstance(value, list):
        yield from (line for item in value for line in _fields(item, path, depth + 1))
    else:
        named = {re.sub(r"(?<=[a-z])(?=[A-Z]\w\w)|_", " ", key).lower(): own for key, own in value.items()}
        short = {key: own for key, own in named.items() if _is_short(own)}
        whole = under_header(list(short), list(map(_spoken, short.values())))
        # A field means nothing without the name of its record.
        name = next((_spoken(short[key]) for key in _NAMING if key in short), "")
        if together := short and len(whole) <= _RECORD_CHARACTERS:
            yield f"{path}: {whole}".removeprefix(": ")
        for key, own in named.items():
            if not (together and key in short):
                owner = name if depth else ""
                yield from _fields(
                    own, ", ".join(filter(None, [owner or path.rpartition(", ")[2], key])), depth + 1
                )


def _is_short(value: Any) -> bool:
    if isinstance(value, list):
        return (
            not any(isinstance(item, dict | list) for item in value)
            and len(_spoken(value)) < _RECORD_CHARACTERS
        )
    return not isinstance(value, dict) and len(str(value)) < _FIELD_CHARACTERS


def _spoken(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_spoken, value)) or "none"
    return "not known" if value is None else ("no", "yes")[value] if isinstance(value, bool) else str(value)


def _prose(text: str) -> Iterator[tuple[str, str]]:
    if rows := _delimited(text):
        yield from (
            (line, under_header(rows[0], row)[:_CHARACTERS])
            for line, row in zip(text.strip().splitlines()[1:], rows[1:], strict=False)
        )
        return
    header, heading, previous_end = [], "", 0
    for start, end in split_sentences(text):
        sentence = text[start:end]
        if row := cells(sentence):
            if header and "\n\n" not in text[previous_end:start]:
                yield sentence, under_header(header, row)[:_CHARACTERS]
            else:
                header = row
        else:
            header, marker = [], LIST_MARKER.match(sentence)
            heading = heading_of(sentence) or heading * bool(marker or "\n" not in text[previous_end:start])
            under = heading and marker and not heading_of(sentence)
            for piece in _pieces(sentence):
                yield piece, f"{heading}: {piece.removeprefix(marker[0])}" if under and marker else piece
        previous_end = end


def _delimited(text: str) -> list[list[str]]:
    """The rows, if the text is a table with tabs, commas or semicolons."""
    lines = text.strip().splitlines()
    for delimiter in "\t,;|" if len(lines) > 1 and len(lines[0]) < _CHARACTERS else "":
        if delimiter in lines[0] and not lines[0].startswith("|") and not lines[0].endswith("."):
            with suppress(csv.Error):
                rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
                if len(set(map(len, rows))) == 1 and max(map(len, rows[0])) < 30:
                    return rows
    return []


def _pieces(sentence: str) -> Iterator[str]:
    start = 0
    while len(sentence) - start > _CHARACTERS:
        earliest, latest = start + _CHARACTERS // 2, start + _CHARACTERS
        breaks = (sentence.rfind(mark, earliest, latest) for mark in ("; ", ", ", "，", " "))
        cut = next((at + 1 for at in breaks if at >= 0), latest)
        yield sentence[start:cut].strip()
        start = cut
    yield sentence[start:].strip()
