"""A run that is interrupted or killed."""

import os
import signal
import threading

import psutil
import pytest
from support import (
    DEMO,
    OVERLAP,
    command,
    environment,
    interruptible,
    run_stages,
    sets,
    table,
    wait_until,
    write_lines,
)

pytestmark = pytest.mark.slow


def has_ended(process):
    """In a container without an init, nothing reaps an orphan."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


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


def test_ctrl_c_keeps_finished_rows_and_leaves_no_process(tmp_path, stalled):
    start, released, settings = stalled
    process = start("run", "a.jsonl", "--out", "run", "--until", "rank", *sets(*settings))
    family = [process, *process.children(recursive=True)]
    os.killpg(process.pid, signal.SIGINT)
    assert not psutil.wait_procs(family, 60)[1]
    released.set()
    assert run_stages(tmp_path / "a.jsonl", tmp_path / "run")["sample"]["counts"]["computed"] == 14


def test_a_killed_run_takes_its_server_with_it(stalled):
    start, _, settings = stalled
    process = start("run", "a.jsonl", "--out", "run", "--until", "rank", *sets(*settings))
    children = process.children(recursive=True)
    assert any("uvicorn" in child.cmdline() for child in children)
    process.kill()
    wait_until(lambda: all(map(has_ended, children)), 60)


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
