"""What each way of starting work adds to it: python benchmarks/interfaces.py DATA

The runs are small and need no model. A run from the UI is timed from the request that its form sends.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from common import EXAMPLES, config, factloom, last_lines, measured, show, timed
from prefect.deployments import run_deployment
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings
from scale import SETTINGS, write_input

import factloom as library


@contextmanager
def serving(folder: Path) -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    log, environment = folder / "log", os.environ | {"XDG_DATA_HOME": str(folder)}
    with log.open("w") as file:
        server = subprocess.Popen(
            factloom("serve", f"--port={port}"), cwd=EXAMPLES, env=environment, stdout=file, stderr=file
        )
    try:
        while "Serving" not in log.read_text():
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        password = (folder / "factloom" / "password").read_text().strip()
        with temporary_settings(
            {PREFECT_API_URL: f"http://127.0.0.1:{port}/api", PREFECT_API_AUTH_STRING: password}
        ):
            yield
    finally:
        server.send_signal(signal.SIGTERM)
        server.wait()


def from_ui(deployment: str, **parameters: Any) -> float:
    run, seconds = timed(lambda: run_deployment(deployment, parameters=parameters, poll_interval=0.25))
    assert run.state.is_completed(), run.state
    return seconds


def rows(data: Path, folder: Path) -> Iterator[list[object]]:
    source, run, served = folder / "input.jsonl", folder / "run", str(folder / "served")
    write_input(data, source, 1000)
    whole, change = (
        factloom("run", source, "--out", run, "--until=rank", settings=SETTINGS),
        "pair.strategy=all",
    )
    commands = (whole, whole, factloom("pair", run, settings=[change]))
    typed = [measured(command)[0] for command in commands]
    called = [timed(run_here, source, folder / "here", more)[1] for more in ((), (), (change,))]
    with serving(folder):
        form = {"input": str(source), "out": served, "settings": list(SETTINGS), "until": "rank"}
        clicked = [from_ui("factloom/pipeline", **form) for _ in range(2)]
        clicked.append(from_ui("factloom-pair/pair", run_folder=served, settings=[change]))
    names = ("ingest to rank", "the same, with nothing to do", "another pairing")
    yield from map(list, zip(names, typed, called, clicked, strict=True))


def run_here(source: Path, out: Path, more: Sequence[str]) -> None:
    library.run(source, out, until="rank", config=config(*SETTINGS, *more).model_dump(exclude_unset=True))


def checks(data: Path, folder: Path) -> Iterator[list[object]]:
    """With the default annotator. In Python its models are loaded already, by a call on another row."""
    source, reward = data / "labelled/ragtruth_qa.jsonl", library.reward()

    def rewarded(rows: list[Any]) -> None:
        columns = {name: [row[name] for row in rows] for name in ("question", "reference")}
        reward(completions=[row["response"] for row in rows], **columns)

    for call in (library.check, rewarded):
        call([json.loads(source.read_text().splitlines()[0])])
    for count in (1, 64):
        file = last_lines(source, count, folder)
        rows = list(map(json.loads, file.read_text().splitlines()))
        yield [
            count,
            measured(factloom("check", file))[0],
            *(timed(call, rows)[1] for call in (library.check, rewarded)),
        ]


if __name__ == "__main__":
    sys.path.append(str(EXAMPLES))
    with TemporaryDirectory() as scratch:
        places = Path(sys.argv[1]), Path(scratch)
        show(["1,000 sentences", "Command line, s", "Python, s", "UI, s"], rows(*places))
        show(["Responses", "factloom check, s", "check(), s", "reward(), s"], checks(*places))
