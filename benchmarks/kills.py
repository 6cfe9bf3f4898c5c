"""SIGKILL a real run at 20 random times, two in each stage, and resume it: python benchmarks/kills.py DATA"""

import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from common import factloom, last_lines, measured, show

from factloom.engines.processes import survivors
from factloom.schemas.tables import TABLES
from factloom.store.files import read_json, read_rows
from factloom.store.keys import file_digest
from factloom.store.run import Run

_SETTINGS = (
    "sample.engine=transformers", "sample.n=4", "sample.max_tokens=48", "sample.batch_size=12", "evaluate.n=2",
    "ingest.test_share=0.3", "train.batch_size=1", "train.checkpoint_minutes=0",
)  # fmt: skip


def saved_keys(run: Run) -> list[str]:
    return [row["key"] for part in run.path.glob("cache/*/*.parquet") for row in read_rows(part, ["key"])]


def kill_in(stage: str, seconds: float, run: Run, command: list[str]) -> tuple[str, int]:
    """The stage that was running at the kill, and how many of the run's processes outlived it by 10 s."""

    def running() -> str:
        mark = run.record().get("running") if run.exists() else None
        return mark["stage"] if mark and mark["pid"] == process.pid else ""

    def reached() -> bool:
        return running() == stage or run.exists() and stage in run.record()["stages"]

    process = psutil.Popen(command, stdout=DEVNULL, stderr=DEVNULL)
    while not (running() and reached()) and process.poll() is None:
        time.sleep(0.002)
    children = process.children(recursive=True) if process.poll() is None else []
    time.sleep(seconds)
    if process.poll() is not None:
        return "none: it had ended", 0
    process.kill()
    process.wait()
    return running() or "between stages", len(survivors(children, 10))


def results(run: Run) -> dict[str, Any]:
    found: dict[str, Any] = {
        table: [row | {"seconds": None} for row in run.rows(table)]
        for table in TABLES
        if run.file(table).exists()
    }
    weights = file_digest(run.path / "model" / "model.safetensors")
    return found | {"model": weights, "evaluation": read_json(run.path / "evaluation.json") | {"made": None}}


def main(data: Path, folder: Path) -> None:
    source, chance = last_lines(data / "questions/articles.jsonl", 12, folder), random.Random(0)
    unbroken, run = Run(folder / "unbroken"), Run(folder / "killed")
    first, command = (
        factloom("run", source, "--out", own.path, settings=_SETTINGS) for own in (unbroken, run)
    )
    measured(first)

    def kills() -> Iterator[list[object]]:
        kept: set[str] = set()
        for stage, entry in unbroken.record()["stages"].items():
            # The earlier time first, so that the second kill still finds work to break off.
            for seconds in sorted(chance.uniform(0, 0.8 * entry["seconds"]) for _ in range(2)):
                hit, left = kill_in(stage, seconds, run, command)
                keys = saved_keys(run)
                yield [hit, seconds, len(keys), len(kept - set(keys)), len(keys) - len(set(keys)), left]
                kept = set(keys)

    show(["Killed in", "After, s", "Rows saved", "Lost", "Saved twice", "Processes left"], kills())
    measured(command)
    expected, found = results(unbroken), results(run)
    show(
        ["Result", "Equals the unbroken run's"],
        ([name, found.get(name) == expected[name]] for name in expected),
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
