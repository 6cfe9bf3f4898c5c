"""What the benchmarks share."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from factloom.reports.markdown import table
from factloom.schemas.config import Config
from factloom.schemas.settings import load_config

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def config(*settings: str) -> Config:
    return load_config(settings=settings)


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row as soon as it is measured."""
    print(f"\n{table(header, [])}", flush=True)
    for row in rows:
        cells = (f"{cell:.{3 if cell < 1 else 1}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
