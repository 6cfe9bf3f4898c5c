"""Whatever tables there are, and the evaluation → RUN/report.html."""

from typing import Any

from ..schemas.config import Config
from ..schemas.tables import TABLES
from ..store.keys import file_digest
from ..store.run import Run
from .base import Outcome

VERSION = 1


def settings(run: Run, config: Config) -> dict[str, Any]:
    files = (run.path / name for name in ("evaluation.json", "comparison.json"))
    return {
        "tables": [run.digest(table) for table in TABLES],
        "files": [file_digest(file) for file in files if file.exists()],
    }


def report(run: Run, config: Config) -> Outcome:
    from ..reports.page import write_page

    write_page(run, config, run.path / "report.html")
    return Outcome(str(run.path / "report.html"))
