"""The pipeline in a process that kills itself just before its nth change to the run folder."""

import os
import signal
import sys

from support import run_stages

from factloom.runtime import chain
from factloom.store import cache

PART_ROWS = 4
_CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.symlink", "shutil.rmtree"}


def run(source, out, settings, until, fatal):
    """A run that survives writes the number of changes that it had made at the end of each stage."""
    cache._PART_ROWS, cache._PART_SECONDS = PART_ROWS, float("inf")
    changes, ends = 0, []

    def count(event, arguments):
        nonlocal changes
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and any(str(part).startswith(str(out)) for part in arguments[:2]):
            changes += 1
            if changes == fatal:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)
    chain.listeners.append(lambda own, *_: own.path == own.root and ends.append(changes))
    run_stages(source, out, *settings, until=until)
    source.with_name("changes").write_text(" ".join(map(str, ends)))
