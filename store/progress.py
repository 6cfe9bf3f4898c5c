"""One style of progress bar for all row work."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from threading import RLock
from typing import Any

from tqdm import tqdm

from .files import read_json, write_json

# The last is told of each bar as it moves. Prefect's progress artifacts hang here.
watchers: list[Callable[[Any], None]] = []
_options: dict[str, Any] = {}
_hidden = ContextVar("hidden", default=False)


class _Bar(tqdm):
    def update(self, n: float | None = 1) -> bool | None:
        drawn = super().update(n)
        for watcher in [] if self.disable else watchers[-1:]:
            watcher(self)
        return drawn


_Bar.set_lock(RLock())  # tqdm's own is shared between processes, and starts one more to look after it.


def hidden() -> Any:
    """A context without bars, for work inside someone else's loop."""
    return _hidden.set(True)


def progress(name: str, total: int | None, unit: str, shown: bool = True) -> tqdm:
    # A log file gets a line now and then; results arrive in bursts, so the rate is the overall mean.
    interval = 0.3 if sys.stderr.isatty() or "ipykernel" in sys.modules else 20
    return _Bar(
        desc=name,
        total=total,
        unit=f" {unit}",
        mininterval=interval,
        smoothing=0,
        leave=False,
        disable=not shown or _hidden.get(),
        **_options,
    )


def report_to(file: Path) -> None:
    """For a worker: its bars are not drawn here, but by the process that is `following` this file."""
    _options["file"] = io.StringIO()
    watchers.append(lambda bar: write_json(file, [bar.desc, bar.total, bar.unit.strip(), bar.start_t, bar.n]))


@contextmanager
def following(file: Path) -> Iterator[Callable[[], None]]:
    """Gives a function that moves a bar to where the worker's is."""
    bars: dict[float, tqdm] = {}

    def follow() -> None:
        if file.exists():
            name, total, unit, started, done = read_json(file)
            if started not in bars:
                for earlier in bars.values():
                    earlier.close()
                bars[started] = progress(name, total, unit)
            if done > bars[started].n:
                bars[started].update(done - bars[started].n)

    try:
        yield follow
    finally:
        file.unlink(missing_ok=True)
        for bar in bars.values():
            bar.close()
