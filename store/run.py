"""The run folder."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from ..schemas.errors import InputError
from ..schemas.tables import TABLES, Row
from .cache import Cache, open_cache
from .files import DRAFTS, RowWriter, read_json, read_rows, write_json, write_rows
from .keys import file_digest

FORMAT_VERSION = 3
CORRECTIONS = "corrections.jsonl"

# A stage's part of the record: its `settings`, `inputs`, `identities` and their `digest`, and its outcome.
type Entry = dict[str, Any]


class Drops:
    """The rows that one stage leaves out, each with its reason."""

    def __init__(self, stage: str, rows: RowWriter) -> None:
        self._stage, self._rows = stage, rows

    def add(self, row_id: str, reason: str, detail: str | None = None) -> None:
        self._rows.add(stage=self._stage, id=row_id, reason=reason, detail=detail)


class Selection(NamedTuple):
    """The input of a nested run: some of another run's questions."""

    run: Run
    question_ids: frozenset[str]
    with_provided: bool = False

    @classmethod
    def of(cls, run: Run, questions: Iterable[Row], with_provided: bool = False) -> Selection:
        return cls(run, frozenset(row["question_id"] for row in questions), with_provided)


class Run:
    """Tables and their record in run.json. A nested run shares the cache and the models of its root."""

    def __init__(
        self, path: Path | str, root: Path | None = None, source: str | Selection | None = None
    ) -> None:
        self.path = Path(path).expanduser().absolute()
        self.root = root or self.path
        self._source = source
        self._record = self.path / "run.json"

    @property
    def source(self) -> str | Selection:
        """The input that this command names, or else the one that the run remembers."""
        return self._source or self.record()["input"] or ""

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
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"{self.path} has format {version}, from a newer factloom. Upgrade to open it.")
        return record

    def remember(self, **fields: Any) -> None:
        write_json(self._record, self.record() | fields)

    def check_usable(self) -> None:
        """Refuse a path that holds something other than a run."""
        if self.exists():
            self.record()
        elif self.path.is_file() or any(not entry.match(DRAFTS) for entry in self.path.glob("*")):
            raise InputError(f"{self.path} exists and is not a run folder. Choose a new or empty folder.")

    def create(self, **fields: Any) -> None:
        self.check_usable()
        if not self.exists():
            blank = {"format": FORMAT_VERSION, "input": None, "config": {}, "stages": {}}
            write_json(self._record, blank | fields)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The lock ends with its process, so a killed run leaves none behind."""
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another factloom is working in {self.path}. Wait for it to end.") from None
        try:
            for draft in self.path.rglob(DRAFTS):
                draft.unlink()
            yield
        finally:
            lock.release()

    def nested(self, path: Path, source: str | Selection) -> Run:
        run = Run(path, self.root, source)
        run.create()
        return run

    def made(self, stage: str) -> Entry:
        """What the stage recorded, if its tables are still those that it wrote; else nothing."""
        entry = self.record()["stages"].get(stage, {})
        return entry if entry and self.holds(entry["outputs"]) else {}

    def holds(self, digests: Mapping[str, str | None]) -> bool:
        """Whether the tables among these are as they were."""
        return all(self.digest(name) == digest for name, digest in digests.items() if name in TABLES)

    def digests(self, tables: Iterable[str]) -> dict[str, str | None]:
        return {table: self.digest(table) for table in tables}

    def documents(self) -> dict[str, str]:
        return {row["document_id"]: row["text"] for row in self.rows("documents")}

    def file(self, table: str) -> Path:
        # One file a table, so that one rename replaces all its rows under a reader's eyes.
        return self.path / table / "part-0.parquet"

    def corrections_file(self) -> Path | None:
        file = self.root / CORRECTIONS
        return file if file.exists() else None

    def drops_file(self, stage: str) -> Path:
        return self.path / "dropped" / f"{stage}.parquet"

    def digest(self, table: str) -> str | None:
        return file_digest(self.file(table)) if self.file(table).exists() else None

    def count(self, table: str) -> int:
        return pq.read_metadata(self.file(table)).num_rows

    def rows(self, table: str, columns: list[str] | None = None) -> Iterator[Row]:
        return read_rows(self.file(table), columns)

    def distinct(self, table: str, column: str) -> list[Any]:
        with pq.ParquetFile(self.file(table)) as file:
            return sorted(set(file.read([column])[column].to_pylist()))

    def write(self, table: str) -> AbstractContextManager[RowWriter]:
        carries_id = table not in ("questions", "provided") and "question_id" in TABLES[table].names
        questions = self.rows("questions", ["question_id", "id"]) if carries_id else ()
        ids = {row["question_id"]: row["id"] for row in questions if row["id"] is not None}
        return write_rows(self.file(table), TABLES[table], ids)

    def replace(self, table: str, rows: Iterable[Row]) -> None:
        with self.write(table) as writer:
            for row in rows:
                writer.add(**row)

    @contextmanager
    def drops(self, stage: str) -> Iterator[Drops]:
        with write_rows(self.drops_file(stage), TABLES["dropped"]) as rows:
            yield Drops(stage, rows)

    def drop_reasons(self, stage: str) -> dict[str, int]:
        file = self.drops_file(stage)
        return dict(Counter(row["reason"] for row in read_rows(file, ["reason"]))) if file.exists() else {}

    def cache(self, kind: str) -> AbstractContextManager[Cache]:
        return open_cache(self.root / "cache" / kind)

    def in_question_order(self, rows: Iterable[Row]) -> list[Row]:
        places = {
            row["question_id"]: place for place, row in enumerate(self.rows("questions", ["question_id"]))
        }
        return sorted(rows, key=lambda row: places[row["question_id"]])

    def by_question(self, *tables: str, **columns: list[str]) -> Iterator[tuple[Row, list[list[Row]]]]:
        """Each question with its rows in each table, in constant memory. A keyword names the columns to read of a table."""
        streams = [
            groupby(self.rows(table, columns.get(table)), itemgetter("question_id")) for table in tables
        ]
        heads = [next(stream, None) for stream in streams]
        for question in self.rows("questions"):
            groups: list[list[Row]] = []
            for index, head in enumerate(heads):
                matches = head is not None and head[0] == question["question_id"]
                groups.append(list(head[1]) if head and matches else [])
                if matches:
                    heads[index] = next(streams[index], None)
            yield question, groups
