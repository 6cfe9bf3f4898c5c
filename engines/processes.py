"""Leave no process behind, to keep its GPU and its ports. Run as a script, this is the watchdog."""

import os
import select
import subprocess
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import product

import psutil

_LOOK_SECONDS = 1
_EXIT_SECONDS = 30


@contextmanager
def no_orphans(sweep: bool = False) -> Iterator[None]:
    """If this process is killed within the block, so are the processes that it started there.

    With `sweep`, they are also killed when the block ends.
    """
    earlier = (child.pid for child in psutil.Process().children(recursive=True))
    # In a session of its own, so that a signal to our whole group does not reach it.
    command = [sys.executable, "-P", __file__, *map(str, (os.getpid(), *earlier))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
        try:
            yield
        finally:
            if not sweep:
                watchdog.kill()
            watchdog.communicate(b"sweep")


@contextmanager
def environment_kept() -> Iterator[None]:
    """Whatever the block and its libraries do to the environment is undone."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def with_descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    """Those of them that still run, and all that they have started."""
    family = set()
    for process in filter(_is_running, processes):
        with suppress(psutil.Error):
            family |= {process, *process.children(recursive=True)}
    return family


def kill(processes: Collection[psutil.Process]) -> None:
    # All are stopped first, so that none reports another's death.
    for act, process in product((psutil.Process.suspend, psutil.Process.kill), processes):
        with suppress(psutil.Error):
            act(process)
    survivors(processes)


def survivors(processes: Collection[psutil.Process], seconds: float = _EXIT_SECONDS) -> list[psutil.Process]:
    """Wait for the processes to end, and give those that have not."""
    deadline = time.monotonic() + seconds
    while (left := list(filter(_is_running, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return left


def _is_running(process: psutil.Process) -> bool:
    """psutil counts a zombie as running, and in a container without an init an orphan stays one for ever."""
    try:
        # A process shows as a zombie once its main thread has gone, while the others may still hold memory.
        ended = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        return process.is_running() and not ended
    except psutil.NoSuchProcess:
        return False


def _watch(owner: int, *spared: int) -> None:
    family: set[psutil.Process] = set()
    told = False
    while not told and os.getppid() == owner:
        told = any(select.select([sys.stdin], [], [], _LOOK_SECONDS if family else 0))
        with suppress(psutil.Error):
            family = {*psutil.Process(owner).children(recursive=True), *filter(_is_running, family)}
    doomed = with_descendants(process for process in family if process.pid not in (os.getpid(), *spared))
    kill([process for process in doomed if not _frees_shared_memory(process)])


def _frees_shared_memory(process: psutil.Process) -> bool:
    """Python's resource tracker does so once the others have gone, and then ends."""
    with suppress(psutil.Error):
        return any("from multiprocessing.resource_tracker import" in part for part in process.cmdline())
    return False


if __name__ == "__main__":
    _watch(*map(int, sys.argv[1:]))
