"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from factloom.reports.markdown import table
from factloom.schemas.config import Config
from factloom.schemas.settings import load_config

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Commands run there, so that they find the example annotator.
EXAMPLES = Path(__file__).absolute().parent.parent / "examples"


def config(*settings: str) -> Config:
    return load_config(settings=settings)


def for_trl(name: str = MODEL, float32: bool = True) -> dict[str, Any]:
    """DPOTrainer's two models, on the matrix library that our trainer uses."""
    from transformers import AutoModelForCausalLM

    from factloom.engines.hf import onednn

    models = {
        own: AutoModelForCausalLM.from_pretrained(name, dtype="float32") for own in ("model", "ref_model")
    }
    for model in models.values() if float32 else ():
        onednn.for_training(model)
    return models


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def factloom(*arguments: object, settings: Iterable[str] = ()) -> list[str]:
    return [sys.executable, "-m", "factloom", *map(str, arguments), *(f"--set={own}" for own in settings)]


def measured(command: Sequence[Any]) -> tuple[float, float]:
    """Seconds and peak gigabytes of one command."""
    with TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=EXAMPLES, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        log.seek(0)
        assert status == 0, log.read().decode()
    return seconds, usage.ru_maxrss * 1024 / 1e9


def last_lines(source: Path, count: int, folder: Path) -> Path:
    target = folder / source.name
    target.write_bytes(b"".join(source.read_bytes().splitlines(keepends=True)[-count:]))
    return target


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row as soon as it is measured."""
    print(f"\n{table(header, [])}", flush=True)
    for row in rows:
        cells = (f"{cell:.{3 if cell < 1 else 1}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
