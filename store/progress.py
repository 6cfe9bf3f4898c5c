"""One style of progress bar for all row work."""

import sys
from collections.abc import Callable
from threading import RLock
from typing import Any

from tqdm import tqdm

# The last is told of each bar as it moves. Prefect's progress artifacts hang here.
watchers: list[Callable[[Any], None]] = []


class _Bar(tqdm):
    def update(self, n: float | None = 1) -> bool | None:
        drawn = super().update(n)
        for watcher in [] if self.disable else watchers[-1:]:
            watcher(self)
        return drawn


_Bar.set_lock(RLock())  # tqdm's own is shared between processes, and starts one more to look after it.


def progress(name: str, total: int | None, unit: str, shown: bool = True) -> tqdm:
    # A log file gets a line now and then; results arrive in bursts, so the rate is the overall mean.
    interval = 0.3 if sys.stderr.isatty() else 20
    return _Bar(
        desc=name,
        total=total,
        unit=f" {unit}",
        mininterval=interval,
        smoothing=0,
        leave=False,
        disable=not shown,
    )
