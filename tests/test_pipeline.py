"""The installed command, through Prefect, as users run it."""

import json
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from support import DEMO, PROJECT, answered, factloom, sets, table, write_lines

pytestmark = pytest.mark.slow


def test_the_demo_trains_a_real_model_and_a_second_run_loads_none(tmp_path):
    # The demo's own settings take minutes, so this is a smaller one.
    smaller = sets("sample.n=2", "sample.max_tokens=24", "ingest.budget=4", "ingest.test_share=0.1")
    done = factloom("demo", *smaller, cwd=tmp_path)
    for part in (
        "Chosen (score",
        "Wrong answers",
        "Supported share",
        "Answers that end",
        "factloom inspect factloom-demo",
    ):
        assert part in done.stdout
    assert "leaked" not in done.stderr
    run = tmp_path / "factloom-demo"
    responses = {row["response_id"]: row["text"] for row in table(run, "responses")}
    assert all(
        row["text"] == responses[row["response_id"]][row["start"] : row["end"]]
        for row in table(run, "sentences")
    )
    evaluation = json.loads((run / "evaluation.json").read_text())
    assert evaluation["before"] != evaluation["after"]

    again = factloom("demo", *smaller, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert again.stdout.count("up to date") == 10
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert "pyarrow" in imported
    assert not {"torch", "prefect"} & imported


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.jsonl"], "Cannot read"),
        (["a.jsonl", "--set", "sample.nn=1"], "Did you mean 'sample.n'"),
        (["a.jsonl", "--set", "model=./nowhere"], "no model folder"),
        (["a.jsonl", "--until", "paring"], "The stages are"),
    ],
)
def test_wrong_input_exits_2_and_writes_nothing(tmp_path, arguments, message):
    write_lines(tmp_path / "a.jsonl", DEMO[:2])
    assert message in factloom("run", *arguments, "--out", "run", cwd=tmp_path, code=2).stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [(403, "GatedRepo", "Accept its terms"), (404, "RepoNotFound", "Check the name")],
)
def test_a_model_that_the_hub_refuses_is_named_before_anything_is_written(
    tmp_path, scripted, status, code, message
):
    write_lines(tmp_path / "a.jsonl", DEMO[:2])
    scripted.refusal = status, code
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{scripted.server_port}", "HF_HOME": str(tmp_path / "hub")}
    done = factloom("run", "a.jsonl", "--out", "run", *sets("model=lab/model"), cwd=tmp_path, env=hub, code=2)
    assert "lab/model" in done.stderr
    assert message in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_wheel_from_a_git_url_runs_beside_a_users_own_flows_and_tasks(tmp_path):
    def call(*arguments, cwd=tmp_path):
        subprocess.run(list(map(str, arguments)), cwd=cwd, check=True)

    source, venv, work = tmp_path / "source", tmp_path / "venv", tmp_path / "work"
    call("git", "init", "-q", source)
    git = (
        "git",
        f"--git-dir={source}/.git",
        f"--work-tree={PROJECT}",
        "-c",
        "user.name=test",
        "-c",
        "user.email=",
    )
    call(*git, "add", "-A", cwd=PROJECT)
    call(*git, "commit", "-qm", "The working tree", cwd=PROJECT)
    call(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", f"git+file://{source}")
    (wheel,) = tmp_path.glob("*.whl")
    assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(wheel).namelist()} == {"factloom"}

    call(sys.executable, "-m", "venv", "--without-pip", venv)
    call(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-q", "--no-deps", wheel)
    # The libraries are borrowed; a path line does not bring the editable install with it.
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    (work / "flows").mkdir(parents=True)
    for own in ("flows/__init__.py", "tasks.py"):
        (work / own).write_text("raise SystemExit('this belongs to the user')")
    write_lines(work / "a.jsonl", answered(4))
    factloom(
        "run", "a.jsonl", "--out", "run", "--until", "rank", *sets("ingest.test_share=0"), venv=venv, cwd=work
    )
    assert len(table(work / "run", "pairs")) == 4
