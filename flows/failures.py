"""In the UI's log, a failure that has a plain message gets no traceback."""

import logging

from ..schemas.errors import FactloomError


def show_plainly() -> None:
    for name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
        logging.getLogger(name).addFilter(_without_traceback)


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(error := record.exc_info[1], FactloomError | OSError):
        record.msg, record.args, record.exc_info, record.exc_text = "%s", (error,), None, None
    return True
