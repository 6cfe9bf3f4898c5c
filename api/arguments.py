"""What callers give, in the forms that the commands take."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from ..engines.processes import environment_kept
from ..runtime import telemetry
from ..schemas.errors import InputError
from ..schemas.settings import Setting, dotted
from ..schemas.tables import Row

type File = str | PathLike[str]
# Dicts, or a table of pandas, Polars, Arrow or `datasets`.
type Rows = Iterable[Mapping[str, Any]] | Any
# A TOML file, or the same as a dict.
type Settings = File | Mapping[str, Any] | None


def settings_of(config: Settings) -> tuple[Path | None, list[Setting]]:
    return (
        (None, list(dotted(config)))
        if isinstance(config, Mapping)
        else (Path(config) if config else None, [])
    )


def rows_of(source: Any) -> list[Row]:
    if hasattr(source, "iloc"):
        source = source.astype(object).where(source.notna(), None).to_dict("records")
    for method in ("to_pylist", "to_dicts", "to_list"):
        source = getattr(source, method)() if hasattr(source, method) else source
    rows: Any = list(source) if isinstance(source, Iterable) and not isinstance(source, Mapping) else None
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise InputError("Expected a path, or rows: a list of dicts, a DataFrame, or one split of a Dataset.")
    return [
        {name: cell.tolist() if hasattr(cell, "tolist") else cell for name, cell in row.items()}
        for row in rows
    ]


@contextmanager
def as_guest() -> Iterator[None]:
    with environment_kept():
        telemetry.turn_off()
        yield
