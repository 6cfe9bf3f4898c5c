"""Inputs and helpers that several test files share."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq

from factloom.runtime.execute import execute
from factloom.runtime.graph import stages_until
from factloom.runtime.prepare import check, config_for, remember
from factloom.schemas.settings import load_config
from factloom.store.run import Run

PROJECT = Path(__file__).parent.parent
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEMO = [json.loads(line) for line in (PROJECT / "cli/data/demo.jsonl").read_text().splitlines()]
OVERLAP = "annotate.annotator=overlap:Overlap"
RIVER = (
    "The Tessel is a river in northern Varnia. It is 39 km long. It rises in the Korr Hills and flows into "
    "Lake Ombra. Anna Berg built its first bridge in 1932, and Karl Moser rebuilt the bridge in 1958. "
    "Salmon and trout live in its upper course."
)
TRUE = [
    "The Tessel is a river in northern Varnia.",
    "It rises in the Korr Hills.",
    "Salmon live in its upper course.",
]
FALSE = ["Penguins guard the harbour of Naples.", "Dragons nest beneath Jupiter.", "Wizards juggle melons."]


def config(*settings):
    return load_config(settings=settings)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def answered(count=4):
    """Questions that bring three responses each: all true, half true and all false."""
    responses = [" ".join(TRUE), f"{TRUE[0]} {FALSE[0]}", " ".join(FALSE[1:])]
    return [
        {
            "topic": f"Tessel {n}",
            "question": f"What is river {n}?",
            "reference": RIVER,
            "responses": responses,
        }
        for n in range(count)
    ]


def run_stages(source, out, *settings, until="rank"):
    """What `factloom run` does, less the seconds that Prefect's server takes to start."""
    run = Run(out)
    chosen = config_for(run, None, settings)
    stages = stages_until(until, chosen)
    check(str(source), chosen, stages)
    run.create()
    with run.locked():
        remember(run, chosen, str(source))
        return {stage.name: execute(stage, run, chosen) for stage in stages}


def run_rows(folder, rows, *settings, until="rank"):
    source = write_lines(folder / "input.jsonl", rows)
    return run_stages(source, folder / "run", "ingest.test_share=0", OVERLAP, *settings, until=until)


def table(run, name):
    return pq.read_table(Path(run) / name).to_pylist()


def environment(**extra):
    return os.environ | {"PYTHONPATH": str(PROJECT / "examples"), "COLUMNS": "200"} | extra


def command(*arguments, venv=None):
    return [str(Path(venv or sys.prefix) / "bin" / "factloom"), *map(str, arguments)]


def factloom(*arguments, venv=None, cwd=None, env=None, code=0):
    done = subprocess.run(
        command(*arguments, venv=venv), capture_output=True, text=True, cwd=cwd, env=environment(**env or {})
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def interruptible():
    """For `preexec_fn`: a job that a shell put in the background ignores Ctrl-C, and its children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def sets(*settings):
    return [part for setting in settings for part in ("--set", setting)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value
