"""The append-only cache of model results, keyed by what determines each."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from .files import atomic

_SCHEMA = pa.schema({"key": pa.string(), "value": pa.large_string()})
_PARTS = f"[0-9]*-{'[0-9a-f]' * 8}.parquet"
# The most work that a killed run loses.
_PART_SECONDS, _PART_ROWS = 10, 5000

log = logging.getLogger(__name__)


class NotCached(Exception):
    """A read-only cache lacks a result, which only a model could give."""


class Cache:
    """JSON values in small Parquet parts. Several processes can add to one folder. Without one, nothing is saved."""

    def __init__(self, folder: Path | None, read_only: bool = False) -> None:
        self._folder, self.read_only = folder, read_only
        self._read: set[Path] = set()
        self._values: dict[str, str] = {}
        self._unsaved: list[str] = []
        self._saved_at = time.monotonic()
        self.refresh()

    def refresh(self) -> None:
        """Take in the parts that have appeared since the last look."""
        for part in sorted(set(self._folder.glob(_PARTS) if self._folder else ()) - self._read):
            self._read.add(part)
            try:
                with pq.ParquetFile(part, page_checksum_verification=True) as file:
                    table = file.read()
                self._values.update(zip(table["key"].to_pylist(), table["value"].to_pylist(), strict=True))
            except pa.ArrowException, OSError, KeyError, UnicodeDecodeError:
                log.warning("%s is damaged; its rows will be computed again.", part)
                part.rename(part.with_suffix(".damaged"))

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __getitem__(self, key: str) -> Any:
        return json.loads(self._values[key])

    def __setitem__(self, key: str, value: Any) -> None:
        self._values[key] = json.dumps(value)
        self._unsaved.append(key)
        if len(self._unsaved) >= _PART_ROWS or time.monotonic() - self._saved_at > _PART_SECONDS:
            self.save()

    def save(self) -> None:
        if self._unsaved and self._folder:
            part = self._folder / f"{time.time_ns()}-{uuid4().hex[:8]}.parquet"
            table = pa.table([self._unsaved, [self._values[key] for key in self._unsaved]], _SCHEMA.names)
            with atomic(part) as draft:
                pq.write_table(table.cast(_SCHEMA), draft, compression="zstd", write_page_checksum=True)
            self._read.add(part)
        self._unsaved, self._saved_at = [], time.monotonic()


@contextmanager
def open_cache(folder: Path) -> Iterator[Cache]:
    """A cache that keeps what was finished, however the block ends."""
    cache = Cache(folder)
    try:
        yield cache
    finally:
        cache.save()
