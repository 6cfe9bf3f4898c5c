"""One style of progress bar for all row work."""

import sys

from tqdm import tqdm


def progress(name: str, total: int | None, unit: str, shown: bool = True) -> tqdm:
    # A log file gets a line now and then; results arrive in bursts, so the rate is the overall mean.
    interval = 0.3 if sys.stderr.isatty() else 20
    return tqdm(
        desc=name,
        total=total,
        unit=f" {unit}",
        mininterval=interval,
        smoothing=0,
        leave=False,
        disable=not shown,
    )
