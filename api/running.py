"""factloom.run"""

import json
from html import escape
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..runtime import commands
from ..runtime.chain import Chain
from ..runtime.folder import config_for, reading
from ..schemas.errors import InputError
from ..schemas.tables import TABLES
from ..store import models
from ..store.files import read_json, write_text
from ..store.keys import key
from ..store.run import Run
from .arguments import File, Rows, Settings, as_guest, rows_of, settings_of


def run(source: File | Rows, out: File, *, until: str | None = None, config: Settings = None) -> Result:
    """As `factloom run`: from questions or documents to a trained model, computing only what is new.

    `config` is a TOML file, which replaces what the folder remembers, or a dict, which goes on top of it.
    """
    folder, (file, settings) = Run(fspath(out)), settings_of(config)
    with as_guest():
        if config_for(folder, file, settings).ray.address:
            raise InputError("ray.address needs Prefect, so it works from the command line and the UI only.")
        path = fspath(source) if isinstance(source, str | PathLike) else _stored(folder, rows_of(source))
        commands.run_pipeline(Chain(), path, folder, file, settings, until)
    return Result(folder.path)


def _stored(folder: Run, rows: list[Any]) -> str:
    """In the run folder, so that the commands can go on with it."""
    text = "".join(json.dumps(row, default=str) + "\n" for row in rows)
    folder.create()
    if not (file := folder.path / "inputs" / f"{key(text)[:12]}.jsonl").exists():
        write_text(file, text)
    if not folder.record()["input"]:
        folder.remember(input=str(file))
    return str(file)


class Result:
    """A run folder. `Result(path)` opens one that exists."""

    def __init__(self, path: File) -> None:
        self._run = Run(fspath(path))
        self._run.record()
        self.path: Path = self._run.path

    def table(self, name: str) -> pa.Table:
        with reading(self._run) as own:
            if name not in TABLES or not (files := sorted((own.path / name).glob("*.parquet"))):
                there = [other for other in TABLES if any((own.path / other).glob("*.parquet"))]
                raise InputError(f"This run has no table {name!r}. It has: {', '.join(there)}.")
            return pa.concat_tables(map(pq.read_table, files))

    @property
    def model(self) -> Path | None:
        """The folder that transformers and vLLM load."""
        return self.path / "model" if models.current(self._run) else None

    @property
    def evaluation(self) -> dict[str, Any] | None:
        return read_json(file) if (file := self._existing("evaluation.json")) else None

    @property
    def report(self) -> Path | None:
        return self._existing("report.html")

    def correct(self, file: File) -> None:
        """As `factloom correct`."""
        with as_guest():
            commands.correct(Chain(), self._run, fspath(file))

    def push(
        self, *, model: str | None = None, dataset: str | None = None, public: bool = False
    ) -> list[str]:
        """As `factloom push`."""
        with as_guest(), reading(self._run) as own:
            from ..tasks.tools.push import push

            return push(own, model, dataset, public)

    def __repr__(self) -> str:
        return "\n".join(
            [f"Run in {self.path}", *(f"{name:9}{summary}" for name, summary in self._summaries())]
        )

    def _repr_html_(self) -> str:
        from ..reports import evaluation

        parts = [f"<b>Run in {escape(str(self.path))}</b>", _table([("Stage", "Result"), *self._summaries()])]
        if result := self.evaluation:
            title, part = next(iter(evaluation.sections(result).items()))
            parts += [f"<p>{escape(line)}</p>" for line in (*evaluation.preamble(result), *part["findings"])]
            parts += [
                f"<details><summary>{title}</summary>",
                _table([evaluation.HEADER, *evaluation.table_rows(part)]),
            ]
            parts.append("</details>")
        return "".join(parts)

    def _summaries(self) -> list[tuple[str, str]]:
        return [
            (name, entry["summary"])
            for name in self._run.record()["stages"]
            if (entry := self._run.made(name))
        ]

    def _existing(self, name: str) -> Path | None:
        return self.path / name if (self.path / name).exists() else None


def _table(rows: list[Any]) -> str:
    def line(row: Any, tag: str) -> str:
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in row)
            + "</tr>"
        )

    return f"<table>{line(rows[0], 'th')}{''.join(line(row, 'td') for row in rows[1:])}</table>"
