"""Train in this process, or in one process for each GPU."""

import os
import pickle
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import NoReturn

import torch

from ..engines.memory import is_out_of_memory, release_memory
from ..engines.processes import no_orphans
from ..schemas.config import Config
from ..schemas.errors import FactloomError
from ..store.files import atomic, write_json
from ..store.models import PLAN
from ..store.progress import following, report_to
from .examples import Example, largest
from .plan import Plan, plan_training
from .trainer import Trainer

_COMPLAINT, _PROGRESS = "error.pickle", "progress.json"


def launch(config: Config, examples: list[Example], folder: Path) -> None:
    """Leave the model and its log in `folder`."""
    plan = plan_training(config)
    write_json(folder / PLAN, {"method": plan.method, "processes": plan.processes})
    if plan.processes == 1:
        try:
            _train(Trainer(config, examples, folder, plan))
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise FactloomError(
                f"There is not enough free memory to load or save the model ({plan})."
            ) from None
        finally:
            release_memory()
        return
    while isinstance(complaint := _in_processes(config, examples, folder, plan), MemoryError):
        plan = plan.smaller(largest(examples))
    if complaint:
        raise complaint


def _in_processes(config: Config, examples: list[Example], folder: Path, plan: Plan) -> Exception | None:
    job, complaint = folder / "job.pickle", folder / _COMPLAINT
    complaint.unlink(missing_ok=True)
    job.write_bytes(pickle.dumps((config, examples, folder, plan)))
    environment = os.environ | {"PYTHONSAFEPATH": "1"}
    if not torch.cuda.is_available():
        threads = max(torch.get_num_threads() // plan.processes, 1)
        environment |= {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": str(threads)}
    # What `accelerate launch` runs, less the user's saved accelerate config, which could contradict ours.
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [
        sys.executable,
        "-P",
        *torchrun,
        f"--nproc-per-node={plan.processes}",
        "-m",
        __name__,
        str(job),
    ]
    try:
        with no_orphans(sweep=True), following(folder / _PROGRESS) as follow:
            # In a session of its own, or on Ctrl-C it and each worker would print a traceback.
            launcher = subprocess.Popen(command, env=environment, start_new_session=True)
            while launcher.poll() is None and not complaint.exists():
                time.sleep(0.1)
                follow()
        failed = launcher.wait()
        if complaint.exists():
            return pickle.loads(complaint.read_bytes())
    finally:
        job.unlink()
        complaint.unlink(missing_ok=True)
    return (
        FactloomError("A training process failed; its error is above. The last checkpoint is kept.")
        if failed
        else None
    )


def _train(trainer: Trainer) -> None:
    trainer.train()
    trainer.save()


def _work(job: Path) -> NoReturn:
    """Exit without freeing the trainer: DDP would hold the GIL and join Gloo's threads, which may need it."""
    code = 1
    try:
        report_to(job.with_name(_PROGRESS))
        trainer = Trainer(*pickle.loads(job.read_bytes()))
        _train(trainer)
        code = 0
    except Exception as error:
        if isinstance(error, FactloomError) or is_out_of_memory(error):
            with atomic(job.with_name(_COMPLAINT)) as draft:
                draft.write_bytes(pickle.dumps(error if isinstance(error, FactloomError) else MemoryError()))
            # Until `launch` ends us all: if we left, the other workers and torchrun would each print a traceback.
            threading.Event().wait()
        traceback.print_exc()
    finally:
        os._exit(code)  # The launcher runs its workers unbuffered.


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
