"""The run folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from ..schemas.errors import InputError
from ..schemas.tables import TABLES, Row
from .cache import Cache, open_cache
from .files import RowWriter, read_json, read_rows, write_json, write_rows
from .keys import file_digest

FORMAT_VERSION = 1


class Drops:
    """The rows that one stage leaves out, each with its reason."""

    def __init__(self, stage: str, rows: RowWriter) -> None:
        self._stage, self._rows = stage, rows

    def add(self, row_id: str, reason: str, detail: str | None = None) -> None:
        self._rows.add(stage=self._stage, id=row_id, reason=reason, detail=detail)


class Run:
    """Tables and their record in run.json. A nested run shares the cache and the models of its root."""

    def __init__(self, path: Path | str, root: Path | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self.root = root or self.path
        self._record = self.path / "run.json"

    def exists(self) -> bool:
        return self._record.exists()

    def record(self) -> dict[str, Any]:
        """The format version, the input, the config, and what each stage last did."""
        if not self.exists():
            raise InputError(f"{self.path} is not a run folder. Start one with: factloom run INPUT --out RUN")
        try:
            record = read_json(self._record)
            version, _ = record["format"], record["stages"]
        except ValueError, KeyError, TypeError:
            raise InputError(f"{self._record} is damaged, or was not written by factloom.") from None
        if version != FORMAT_VERSION:
            raise InputError(f"{self.path} has format {version}, from a newer factloom. Upgrade to open it.")
        return record

    def remember(self, **fields: Any) -> None:
        write_json(self._record, self.record() | fields)

    def check_usable(self) -> None:
        """Refuse a path that holds something other than a run."""
        if self.exists():
            self.record()
        elif self.path.is_file() or any(not entry.name.endswith(".draft") for entry in self.path.glob("*")):
            raise InputError(f"{self.path} exists and is not a run folder. Choose a new or empty folder.")

    def create(self) -> None:
        self.check_usable()
        if not self.exists():
            write_json(self._record, {"format": FORMAT_VERSION, "input": None, "config": {}, "stages": {}})

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The lock ends with its process, so a killed run leaves none behind."""
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another factloom is working in {self.path}. Wait for it to end.") from None
        try:
            for draft in self.path.rglob(".*.draft"):
                draft.unlink()
            yield
        finally:
            lock.release()

    def nested(self, path: Path) -> Run:
        run = Run(path, self.root)
        run.create()
        return run

    def hold_questions(self, source: Run, questions: Sequence[Row]) -> None:
        """Take some of another run's questions, with their documents and without any answers."""
        needed = {row["document_id"] for row in questions}
        documents = (row for row in source.rows("documents") if row["document_id"] in needed)
        for table, rows in (("questions", questions), ("documents", documents), ("provided", [])):
            with self.write(table) as writer:
                for row in rows:
                    writer.add(**row)

    def documents(self) -> dict[str, str]:
        return {row["document_id"]: row["text"] for row in self.rows("documents")}

    def file(self, table: str) -> Path:
        # One file a table, so that one rename replaces all its rows under a reader's eyes.
        return self.path / table / "part-0.parquet"

    def drops_file(self, stage: str) -> Path:
        return self.path / "dropped" / f"{stage}.parquet"

    def digest(self, table: str) -> str | None:
        return file_digest(self.file(table)) if self.file(table).exists() else None

    def count(self, table: str) -> int:
        return pq.read_metadata(self.file(table)).num_rows

    def rows(self, table: str, columns: list[str] | None = None) -> Iterator[Row]:
        return read_rows(self.file(table), columns)

    def write(self, table: str) -> AbstractContextManager[RowWriter]:
        return write_rows(self.file(table), TABLES[table])

    @contextmanager
    def drops(self, stage: str) -> Iterator[Drops]:
        with write_rows(self.drops_file(stage), TABLES["dropped"]) as rows:
            yield Drops(stage, rows)

    def drop_reasons(self, stage: str) -> dict[str, int]:
        file = self.drops_file(stage)
        return dict(Counter(row["reason"] for row in read_rows(file, ["reason"]))) if file.exists() else {}

    def cache(self, kind: str) -> AbstractContextManager[Cache]:
        return open_cache(self.root / "cache" / kind)

    def by_question(self, *tables: str) -> Iterator[tuple[Row, list[list[Row]]]]:
        """Each question with its rows in each table, in constant memory."""
        streams = [groupby(self.rows(table), itemgetter("question_id")) for table in tables]
        heads = [next(stream, None) for stream in streams]
        for question in self.rows("questions"):
            groups: list[list[Row]] = []
            for index, head in enumerate(heads):
                matches = head is not None and head[0] == question["question_id"]
                groups.append(list(head[1]) if head and matches else [])
                if matches:
                    heads[index] = next(streams[index], None)
            yield question, groups
