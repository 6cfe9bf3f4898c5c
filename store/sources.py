"""Read users' tables: JSONL, JSON, CSV, Excel, Parquet, or a dataset on the hub."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..schemas.errors import InputError
from ..schemas.logs import is_filled
from ..schemas.tables import Row
from .decoding import read_text
from .files import read_rows
from .listing import DOCUMENT_ENDINGS, TABLE_ENDINGS, ending, files_of

# Each row with its place in the source, such as "line 7", for messages.
type Located = Iterator[tuple[str, Row]]

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def column_name(name: object) -> str:
    """Headers match whatever their case and spacing."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def is_hub_dataset(source: str) -> bool:
    path = Path(source).expanduser()
    return (
        not path.exists()
        and path.suffix.lower() not in (*TABLE_ENDINGS, *DOCUMENT_ENDINGS, ".gz")
        and bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source))
    )


def read_source(
    source: str,
    needed: Sequence[str],
    hub_config: str | None = None,
    hub_split: str = "train",
    verbatim: bool = False,
) -> Located:
    """The rows that are not blank, keyed by `column_name`. Any of the columns `needed` marks a sheet's header.

    With `verbatim` a cell keeps its line ends and its leading space, for offsets that count them.
    """
    try:
        rows = (
            _hub(source, hub_config, hub_split)
            if is_hub_dataset(source)
            else _files(source, needed, verbatim)
        )
        for place, row in rows:
            if not isinstance(row, dict):
                raise InputError(f"{source}, {place}: expected an object with fields, found {str(row)[:60]}")
            named = {column_name(name): value for name, value in row.items()}
            if len(named) < len(row):
                raise InputError(f"{source}, {place}: two fields differ only in case or spacing: {list(row)}")
            if any(
                value is not None and (not isinstance(value, str) or value.strip()) for value in row.values()
            ):
                yield place, named
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {source}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from None


def _files(source: str, needed: Sequence[str], verbatim: bool) -> Iterator[tuple[str, Any]]:
    if (files := files_of(source)) == [Path(source).expanduser()]:
        yield from _file(files[0], needed, verbatim)
        return
    if not (shards := [file for file in files if ending(file) in TABLE_ENDINGS and file.suffix != ".txt"]):
        raise InputError(f"{source} has no documents, and no file that ends in {', '.join(TABLE_ENDINGS)}.")
    for file in shards:
        yield from ((f"{file.name}, {place}", row) for place, row in _file(file, needed, verbatim))


def _text(path: Path, verbatim: bool) -> str:
    return read_text(path) if verbatim else re.sub(r"\r\n?", "\n", read_text(path))


def _file(path: Path, needed: Sequence[str], verbatim: bool) -> Iterator[tuple[str, Any]]:
    path.stat()
    match ending(path):
        case ".jsonl" | ".ndjson" | ".json":
            return _json(path, needed, verbatim)
        case ".csv" | ".tsv" | ".txt":
            return _csv(path, needed, verbatim)
        case ".xlsx" | ".xls" | ".ods":
            return _workbook(path, needed)
        case ".parquet":
            return _numbered(read_rows(path))
    raise InputError(
        f"Cannot tell what kind of file {path} is. Its name must end in one of {', '.join(TABLE_ENDINGS)}."
    )


def _numbered(rows: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _json(path: Path, needed: Sequence[str], verbatim: bool) -> Iterator[tuple[str, Any]]:
    """A run of JSON values, which covers JSON Lines and one array alike.

    Not pyarrow's reader: it turns a topic such as "2001-09-11" into a timestamp, and refuses a mix of 1984
    and "Dune".
    """
    text, decoder, space = (
        _text(path, verbatim),
        json.JSONDecoder(strict=False),
        re.compile(r"[\s\ufeff]*"),
    )
    start, line = 0, 1
    while (skipped := space.match(text, start)) and skipped.end() < len(text):
        line += skipped[0].count("\n")
        try:
            value, start = decoder.raw_decode(text, skipped.end())
        except json.JSONDecodeError as error:
            at = line if ending(path) != ".json" else error.lineno
            raise InputError(f"{path}, line {at}: not valid JSON ({error.msg}).") from None
        if isinstance(value, dict) and set(needed).isdisjoint(map(column_name, value)):
            value = _unwrapped(value, needed)
        yield from _numbered(value) if isinstance(value, list) else [(f"line {line}", value)]
        line += text.count("\n", skipped.end(), start)


def _unwrapped(value: Row, needed: Sequence[str]) -> Any:
    """The rows of {"data": [...]}, whatever its key."""
    lists = [own for own in value.values() if isinstance(own, list) and own and isinstance(own[0], dict)]
    rows = [own for own in lists if set(needed) & set(map(column_name, own[0]))]
    return rows[0] if len(rows) == 1 else value


def _csv(path: Path, needed: Sequence[str], verbatim: bool) -> Iterator[tuple[str, Any]]:
    csv.field_size_limit(1 << 30)
    text = _text(path, verbatim)
    if not text.strip():
        return
    lines = list(islice(io.StringIO(text, newline=""), _TITLE_ROWS))
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            spaced = not verbatim or f"{delimiter} " in line
            dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": spaced}
            if set(needed) & set(map(column_name, next(csv.reader([line], **dialect), []))):
                if delimiter == "\t" and (plain := _tab_separated(text, number)):
                    yield from _under_header(str(path), iter(plain), number + 1)
                    return
                reader = csv.reader(
                    islice(io.StringIO(text, newline=""), number, None), strict=True, **dialect
                )
                try:
                    yield from _under_header(str(path), reader, number + 1)
                except csv.Error as error:
                    at = number + reader.line_num
                    raise InputError(
                        f"{path}, by line {at}: a quotation mark is out of place ({error})."
                    ) from None
                return
    raise no_column(str(path), needed[0], [line.strip()[:200] for line in lines[:1]])


def _tab_separated(text: str, header: int) -> list[list[str]]:
    """If each line is a whole row. Many programs write these without quoting, so a cell may start with a quote."""
    rows = [line.split("\t") for line in re.split(r"\r?\n", text)[header:]]
    if len(rows[0]) < 2 or any(len(row) != len(rows[0]) for row in rows if row != [""]):
        return []
    return [
        [own[1].replace('""', '"') if (own := _QUOTED.fullmatch(cell)) else cell for cell in row]
        for row in rows
    ]


def _workbook(path: Path, needed: Sequence[str]) -> Iterator[tuple[str, Any]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        found = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
        sheets = {name: sheet.to_python(skip_empty_area=False) for name, sheet in found.items()}
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}") from None
    headers = {
        name: number
        for name, rows in sheets.items()
        for number, row in reversed(list(enumerate(rows[:_TITLE_ROWS])))
        if set(needed) & set(map(column_name, row))
    }
    # A sheet of notes may name a column too, but not among other headers and above a row.
    filled = {
        name: [sum(map(is_filled, row)) for row in sheets[name][at:][:2]] for name, at in headers.items()
    }
    headers = {
        name: at for name, at in headers.items() if filled[name][1:] and filled[name][0] > 1
    } or headers
    if len(headers) > 1:
        raise InputError(
            f"{path} has a {needed[0]!r} column on several sheets ({', '.join(headers)}). Keep one."
        )
    for name, number in headers.items():
        return _under_header(str(path), iter(sheets[name][number:]), number + 1)
    raise no_column(
        str(path), needed[0], [cell for rows in sheets.values() for row in rows[:1] for cell in row]
    )


def _under_header(source: str, rows: Iterator[Sequence[Any]], header_row: int) -> Iterator[tuple[str, Any]]:
    header = [column_name(cell) for cell in next(rows)]
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{source}, row {header_row}: two columns are named {twice[0]!r}.")
    for number, cells in enumerate(rows, header_row + 1):
        if any(str(cell).strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{source}, row {number}: {len(cells)} cells under a header of {len(header)}. "
                "Put quotation marks around text that holds the separator."
            )
        if [column_name(cell) for cell in cells] != header:  # Joined files repeat it.
            padded = [*cells, *[None] * len(header)]
            yield f"row {number}", {name: cell for name, cell in zip(header, padded, strict=False) if name}


def _hub(name: str, config: str | None, split: str) -> Iterator[tuple[str, Any]]:
    import datasets

    try:
        return _numbered(datasets.load_dataset(name, config, split=split))
    except Exception as error:  # The hub client's errors share no base class.
        raise InputError(f"{name} is neither a file nor a dataset that the hub gives you: {error}") from None


def no_column(source: str, needed: str, found: Iterable[object]) -> InputError:
    return InputError(
        f"{source} has no column {needed!r}. It has: {', '.join(map(str, found)) or 'nothing'}.\n"
        "To use another, set ingest.columns.question=NAME (and likewise reference and topic)."
    )
