"""SQL over a run's tables, through DuckDB."""

import glob
import re

import duckdb

from ..schemas.errors import InputError
from ..schemas.tables import TABLES, Row
from .run import Run

_ONLY_READS = "A query can only read this run's tables. To save its rows, add --json > FILE."
# The functions by which even a SELECT can write a file.
_WRITING = re.compile(r"\benable_(?:logging|profiling)\b", re.IGNORECASE)
# Those without a verdict, then those that the annotator was nearest to calling either way.
DOUBTFUL_FIRST = """
    SELECT s.sentence_id, s.question_id, s.text, s.start, question, topic,
        label, p_hallucination, evidence, note, wrong_words
    FROM sentences s JOIN annotations USING (sentence_id) JOIN questions q ON q.question_id = s.question_id
    QUALIFY row_number() OVER (PARTITION BY s.question_id, s.text ORDER BY s.sentence_id) = 1
    ORDER BY label <> 'failed', abs(p_hallucination - (
        SELECT coalesce(min(p_hallucination), 0.5) FROM annotations WHERE label IN ('contradicted', 'unverifiable')
    )), s.sentence_id
"""


class Tables:
    """Each table that the run has is a view of its files as they lie."""

    def __init__(self, run: Run) -> None:
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
        self.names = [name for name in TABLES if any((run.path / name).glob("*.parquet"))]
        self._unread = {name: sorted((run.path / name).glob("*.parquet")) for name in self.names}

    def query(self, sql: str, limit: int | None = None) -> list[Row]:
        try:
            kinds = {statement.type for statement in self._database.extract_statements(sql)}
            if kinds - {duckdb.StatementType.SELECT} or _WRITING.search(sql):
                raise InputError(_ONLY_READS)
            for name in [name for name in self._unread if name in sql.lower()]:
                files = [glob.escape(str(file)) for file in self._unread.pop(name)]
                self._database.read_parquet(files, hive_partitioning=False).create_view(name)
            result = self._database.execute(sql)
            rows = result.fetchmany(limit) if limit else result.fetchall()
        except duckdb.Error as error:
            raise InputError(
                f"{error}\nThis run's tables are: {', '.join(self.names) or 'none yet'}."
            ) from None
        columns: list[str] = []
        for name, *_ in result.description or []:
            columns.append(f"{name}_{len(columns) + 1}" if name in columns else name)  # A join repeats names.
        return [dict(zip(columns, row, strict=True)) for row in rows]
