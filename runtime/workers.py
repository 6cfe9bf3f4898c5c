"""Share a stage's model work out over this machine's GPUs, with a process for each copy of the model."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from ..engines.devices import gpu_memories
from ..engines.processes import no_orphans
from ..schemas.config import Config
from ..schemas.errors import FactloomError
from ..store.run import Run
from ..tasks.base import Shard
from .graph import STAGES


def spread(stage: str, run: Run, config: Config) -> None:
    """What a worker leaves undone, the stage then does itself, which also reports the worker's error."""
    count = len(gpu_memories())
    size = STAGES[stage].task.gpus(config) if count > 1 else 0
    if not size or (workers := count // size) < 2:
        return
    names = (os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))).split(",")
    threads = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // workers, 1))}
    with TemporaryDirectory() as folder, no_orphans(sweep=True):
        job = Path(folder, "job.pickle")
        job.write_bytes(pickle.dumps((stage, Run(run.path, run.root), config)))
        started = [
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, job, str(number), str(workers)],
                env=threads | os.environ | {"CUDA_VISIBLE_DEVICES": ",".join(names[number * size :][:size])},
                start_new_session=True,  # Or on Ctrl-C each would print a traceback.
            )
            for number in range(workers)
        ]
        for worker in started:
            worker.wait()


def fill_shard(stage: str, run: Run, config: Config, shard: Shard) -> None:
    """Workers read the run folder, and write only to its cache."""
    work = STAGES[stage].task
    with run.cache(stage) as cache:
        work.compute(config, cache, work.pending(run, config, cache, shard)[0])


if __name__ == "__main__":
    try:
        fill_shard(*pickle.loads(Path(sys.argv[1]).read_bytes()), shard=Shard(*map(int, sys.argv[2:])))
    except FactloomError:
        sys.exit(1)
