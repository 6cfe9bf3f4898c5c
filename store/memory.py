"""A run that is held in memory, so that the stages can judge a few responses without a folder."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from ..schemas.tables import TABLES, Row
from .cache import Cache
from .run import Drops, Run


class _Rows:
    def __init__(self, table: str) -> None:
        self._blank, self.rows = dict.fromkeys(TABLES[table].names), list[Row]()

    @property
    def count(self) -> int:
        return len(self.rows)

    def add(self, **row: Any) -> None:
        self.rows.append(self._blank | row)


class MemoryRun(Run):
    def __init__(self) -> None:
        super().__init__("")
        self._tables = {name: _Rows(name) for name in TABLES}
        self._caches: dict[str, Cache] = defaultdict(lambda: Cache(None))

    def count(self, table: str) -> int:
        return self._tables[table].count

    def rows(self, table: str, columns: list[str] | None = None) -> Iterator[Row]:
        return map(dict, self._tables[table].rows)

    def write(self, table: str) -> AbstractContextManager[Any]:
        return nullcontext(self._tables[table])

    @contextmanager
    def drops(self, stage: str) -> Iterator[Drops]:
        with self.write("dropped") as rows:
            yield Drops(stage, rows)

    def cache(self, kind: str) -> AbstractContextManager[Cache]:
        return nullcontext(self._caches[kind])

    def corrections_file(self) -> None:
        return None
