"""factloom.check"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from os import PathLike, fspath
from typing import Any, overload

from ..reports.checked import Checked, Checks
from ..schemas.config import Config
from ..schemas.errors import InputError
from ..schemas.settings import load_config
from ..store import progress
from ..store.listing import TABLE_ENDINGS
from ..store.sources import column_name
from ..tasks.ingest.reading import checked_row, columns_of
from ..tasks.tools.check import Checker
from .arguments import Rows, Settings, as_guest, rows_of, settings_of

type Passages = str | Sequence[str | Mapping[str, Any]]


@overload
def check(
    response: str,
    *,
    reference: str | Sequence[str] | None = None,
    context: Passages | None = None,
    question: str = "",
    answers: Sequence[str] | None = None,
    config: Settings = None,
) -> Checked: ...
@overload
def check(response: PathLike[str] | Rows, *, config: Settings = None) -> Checks: ...
def check(response: Any, *, config: Settings = None, **about: Any) -> Checked | Checks:
    """Judge one response against its `reference` or `context`, or all those of a file or of some rows.

    The models stay loaded for the next call with the same config.
    """
    if unknown := about.keys() - {"reference", "context", "question", "answers"}:
        raise TypeError(f"check() got an unexpected keyword argument {min(unknown)!r}")
    with as_guest():
        checker = _checker(load_config(None, *settings_of(config)).model_dump_json(exclude_unset=True))
        if isinstance(response, str) and (about or not response.removesuffix(".gz").endswith(TABLE_ENDINGS)):
            columns = {name: name for name in columns_of(checker.config.ingest)}
            with progress.hidden():
                return checker([("check", checked_row(about | {"response": response}, columns, "check"))])[0]
        if about:
            raise InputError(f"{min(about)} goes with one response. Rows have it as a column.")
        if isinstance(response, str | PathLike):
            return checker.file(fspath(response))
        rows = ({column_name(name): cell for name, cell in row.items()} for row in rows_of(response))
        columns = columns_of(checker.config.ingest)
        return checker((f"row {n}", checked_row(row, columns, f"row {n}")) for n, row in enumerate(rows, 1))


@lru_cache(maxsize=1)
def _checker(config: str) -> Checker:
    return Checker(Config.model_validate_json(config))
