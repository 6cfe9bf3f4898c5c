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

from ..engines.hf.loading import release_memory
from ..engines.processes import no_orphans
from ..schemas.config import Config
from ..schemas.errors import FactloomError
from ..store.files import atomic
from .examples import Example
from .trainer import Trainer

_COMPLAINT = "error.pickle"


def launch(config: Config, examples: list[Example], folder: Path) -> None:
    """Leave the model and its log in `folder`."""
    settings = config.train
    processes = settings.processes or max(min(torch.cuda.device_count(), settings.batch_size), 1)
    if processes == 1:
        try:
            _train(Trainer(config, examples, folder))
        finally:
            release_memory()
        return
    job, complaint = folder / "job.pickle", folder / _COMPLAINT
    complaint.unlink(missing_ok=True)
    job.write_bytes(pickle.dumps((config, examples, folder)))
    environment = os.environ | {"PYTHONSAFEPATH": "1"}
    if not torch.cuda.is_available():
        threads = max(torch.get_num_threads() // processes, 1)
        environment |= {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": str(threads)}
    # What `accelerate launch` runs, less the user's saved accelerate config, which could contradict ours.
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-P", *torchrun, f"--nproc-per-node={processes}", "-m", __name__, str(job)]
    try:
        with no_orphans(sweep=True):
            # In a session of its own, or on Ctrl-C it and each worker would print a traceback.
            launcher = subprocess.Popen(command, env=environment, start_new_session=True)
            while launcher.poll() is None and not complaint.exists():
                time.sleep(0.1)
        failed = launcher.wait()
        if complaint.exists():
            raise pickle.loads(complaint.read_bytes())
    finally:
        job.unlink()
        complaint.unlink(missing_ok=True)
    if failed:
        raise FactloomError("A training process failed; its error is above. The last checkpoint is kept.")


def _train(trainer: Trainer) -> None:
    try:
        trainer.train()
    except torch.OutOfMemoryError:
        raise FactloomError(
            "Training ran out of GPU memory. Lower train.batch_tokens or rank.size, or set train.lora=true "
            "and train.gradient_checkpointing=true."
        ) from None
    trainer.save()


def _work(job: Path) -> NoReturn:
    """Exit without freeing the trainer: DDP would hold the GIL and join Gloo's threads, which may need it."""
    code = 1
    try:
        trainer = Trainer(*pickle.loads(job.read_bytes()))
        _train(trainer)
        code = 0
    except FactloomError as error:
        with atomic(job.with_name(_COMPLAINT)) as draft:
            draft.write_bytes(pickle.dumps(error))
        # Until `launch` ends us all: if we left, the other workers and torchrun would each print a traceback.
        threading.Event().wait()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(code)  # The launcher runs its workers unbuffered.


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
