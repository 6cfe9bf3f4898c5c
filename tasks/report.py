"""Whatever tables there are, and the evaluation → RUN/report.html."""

from typing import Any

from ..schemas.config import Config
from ..store.run import Run
from .base import Job, Outcome

VERSION = 3


def identities(run: Run, config: Config) -> dict[str, Any]:
    return {}


def report(run: Run, config: Config, job: Job) -> Outcome:
    from ..reports.page import write_page

    write_page(run, run.path / "report.html")
    return Outcome(str(run.path / "report.html"))
