"""Files that appear whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from ..schemas.tables import Row

ROW_GROUP = 4096
DRAFTS = f".{'[0-9a-f]' * 32}.draft"


def draft_for(path: Path) -> Path:
    # The leading dot hides it from pyarrow and `datasets`, the ending from *.parquet.
    return path.with_name(f".{uuid4().hex}.draft")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_for(path)
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def copy_file(source: Path, target: Path) -> None:
    with atomic(target) as draft:
        shutil.copyfile(source, draft)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, "utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, default=str) + "\n")


def read_json(path: Path | str) -> Any:
    return json.loads(Path(path).read_bytes())


def edit_json(file: Path, change: Callable[[Any], Any]) -> None:
    if file.exists():
        write_json(file, change(read_json(file)))


class RowWriter:
    def __init__(self, writer: pq.ParquetWriter, ids: Mapping[str, str]) -> None:
        self._writer, self._ids = writer, ids
        self._rows: list[Row] = []
        self.count = 0

    def add(self, **row: Any) -> None:
        if self._ids and row.get("id") is None:
            row["id"] = self._ids.get(row["question_id"])
        self._rows.append(row)
        self.count += 1
        if len(self._rows) == ROW_GROUP:
            self.flush()

    def flush(self) -> None:
        if self._rows:
            self._writer.write_table(pa.Table.from_pylist(self._rows, self._writer.schema))
            self._rows = []


@contextmanager
def write_rows(path: Path, schema: pa.Schema, ids: Mapping[str, str] | None = None) -> Iterator[RowWriter]:
    """`ids` fills in each row's `id`, by its question."""
    with atomic(path) as draft, pq.ParquetWriter(draft, schema, compression="zstd") as writer:
        rows = RowWriter(writer, ids or {})
        yield rows
        rows.flush()


def read_rows(path: Path, columns: list[str] | None = None) -> Iterator[Row]:
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(1024, columns=columns):
            yield from batch.to_pylist()
