"""SQL over a run's tables, through DuckDB."""

import glob

import duckdb

from ..schemas.errors import InputError
from ..schemas.tables import TABLES, Row
from .run import Run


class Tables:
    """Each table that the run has is a view of its files as they lie."""

    def __init__(self, run: Run) -> None:
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._folders = {name: run.path / name for name in TABLES if any((run.path / name).glob("*.parquet"))}
        self.names = list(self._folders)

    def query(self, sql: str, limit: int | None = None) -> list[Row]:
        try:
            for name in [name for name in self._folders if name in sql.lower()]:
                files = f"{glob.escape(str(self._folders.pop(name)))}/*.parquet"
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
