"""A killed process cannot stop its children, which would keep their GPUs and ports. A watchdog does it."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_LOOK_SECONDS = 1


@contextmanager
def no_orphans() -> Iterator[None]:
    """If this process is killed within the block, so are the processes that it started there."""
    earlier = (child.pid for child in psutil.Process().children(recursive=True))
    # In a session of its own, so that a signal to our whole group does not reach it.
    command = [sys.executable, "-P", __file__, *map(str, (os.getpid(), *earlier))]
    with subprocess.Popen(command, start_new_session=True) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def _watch(owner: int, *spared: int) -> None:
    family: set[psutil.Process] = set()
    while os.getppid() == owner:
        with suppress(psutil.Error):
            family = {
                *psutil.Process(owner).children(recursive=True),
                *filter(psutil.Process.is_running, family),
            }
        time.sleep(_LOOK_SECONDS)
    for process in family:
        if process.pid not in (os.getpid(), *spared):
            with suppress(psutil.Error):
                process.kill()


if __name__ == "__main__":
    _watch(*map(int, sys.argv[1:]))
