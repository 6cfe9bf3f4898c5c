"""A run that is interrupted or killed."""

import os
import signal
import sys
import threading
import time
from multiprocessing.shared_memory import SharedMemory
from subprocess import PIPE

import psutil
import pytest
from support import (
    DEMO,
    OVERLAP,
    answered,
    command,
    environment,
    free_port,
    interruptible,
    run_rows,
    run_stages,
    sets,
    table,
    wait_until,
    write_lines,
)

from factloom.engines.processes import kill, no_orphans, survivors

pytestmark = pytest.mark.slow


@pytest.fixture
def stalled(tmp_path, scripted):
    """A command whose server has answered ten requests, and holds the eleventh."""
    released, started = threading.Event(), []

    def reply(body):
        if len(scripted.requests) > 10:
            released.wait(120)
        return f"It has {body['seed']} rooms."

    def start(*arguments):
        started.append(
            psutil.Popen(
                command(*arguments),
                cwd=tmp_path,
                env=environment(),
                start_new_session=True,
                preexec_fn=interruptible,
            )
        )
        wait_until(lambda: len(scripted.requests) > 10)
        return started[0]

    scripted.reply = reply
    write_lines(tmp_path / "a.jsonl", DEMO[:4])
    yield start, released, [OVERLAP, *scripted.settings("sample"), "sample.concurrency=1"]
    released.set()
    if started[0].poll() is None:
        os.killpg(started[0].pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("stop", "code"),
    [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM), (signal.SIGHUP, -signal.SIGTERM)],
    ids=["SIGINT", "SIGTERM", "SIGHUP"],
)
def test_a_signal_to_the_group_keeps_finished_rows_and_leaves_no_process(tmp_path, stalled, stop, code):
    start, released, settings = stalled
    process = start("run", "a.jsonl", "--out", "run", "--until", "rank", *sets(*settings))
    family = [process, *process.children(recursive=True)]
    time.sleep(0.5)  # For the tenth answer to be taken in.
    os.killpg(process.pid, stop)
    assert not survivors(family, 60)
    assert process.wait() == code
    released.set()
    assert run_stages(tmp_path / "a.jsonl", tmp_path / "run")["sample"]["counts"]["computed"] == 14


def test_sigterm_to_a_single_stage_keeps_its_finished_rows(tmp_path, stalled):
    start, released, settings = stalled
    run_stages(tmp_path / "a.jsonl", tmp_path / "run", *settings, until="ingest")
    process = start("sample", "run")
    time.sleep(0.5)  # For the tenth answer to be taken in.
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    released.set()
    assert run_stages(tmp_path / "a.jsonl", tmp_path / "run")["sample"]["counts"]["computed"] == 14


def test_a_killed_stage_leaves_no_lock_and_ends_as_an_unbroken_one(tmp_path, stalled, cli):
    start, released, settings = stalled
    run_stages(tmp_path / "a.jsonl", tmp_path / "run", *settings, until="ingest")
    process = start("sample", "run")
    assert "running" in cli("inspect", tmp_path / "run")
    process.kill()
    process.wait()
    assert "running" not in cli("inspect", tmp_path / "run")
    released.set()
    for folder in ("run", "unbroken"):
        run_stages(tmp_path / "a.jsonl", tmp_path / folder, *settings)
    assert table(tmp_path / "run", "annotations") == table(tmp_path / "unbroken", "annotations")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_training_takes_its_workers_with_it(tmp_path, tiny, stop):
    endless = ("train.processes=2", "train.epochs=100000", "train.checkpoint_minutes=0")
    run_rows(tmp_path, answered(4), f"model={tiny['llama']}", *endless)
    process = psutil.Popen(command("train", tmp_path / "run"), env=environment(), preexec_fn=interruptible)
    wait_until(lambda: any(tmp_path.glob("run/models/*/checkpoints")))
    family = [process, *process.children(recursive=True)]
    process.send_signal(stop)
    left = survivors(family, 60)
    kill(left)
    assert len(family) >= 4
    assert not left


def test_a_killed_serve_takes_its_server_with_it(tmp_path):
    log = tmp_path / "log"
    with log.open("w") as file:
        process = psutil.Popen(
            command("serve", "--port", free_port()), env=environment(XDG_DATA_HOME=str(tmp_path)), stdout=file
        )
    wait_until(lambda: "Serving" in log.read_text())
    children = process.children(recursive=True)
    assert any(own.status == "LISTEN" for child in children for own in child.net_connections())
    process.kill()
    left = survivors(children, 60)
    kill(left)
    assert not left


def test_a_killed_owner_leaves_no_shared_memory():
    script = """
from multiprocessing.shared_memory import SharedMemory
from factloom.engines.processes import no_orphans
with no_orphans():
    print(SharedMemory(create=True, size=8).name, flush=True)
    input()
"""
    with psutil.Popen([sys.executable, "-Pc", script], stdin=PIPE, stdout=PIPE, text=True) as process:
        name = process.stdout.readline().strip()
        children = process.children()
        time.sleep(2)  # For the watchdog to see them.
        process.kill()
        assert not survivors(children, 60)
    with pytest.raises(FileNotFoundError):
        SharedMemory(name)


def test_a_sweep_ends_what_the_block_started_and_no_other_process():
    earlier = psutil.Popen(["sleep", "600"])
    with no_orphans():
        kept = psutil.Popen(["sleep", "600"])
    with no_orphans(sweep=True):
        swept = psutil.Popen(["sleep", "600"])
    left = survivors([earlier, kept, swept], 0)
    kill(left)
    assert left == [earlier, kept]
