"""Run folders that earlier releases stored."""

import json
import shutil

import pytest
from support import PROJECT, sets, stored, table

from factloom.runtime.folder import config_for
from factloom.runtime.migration import format_1
from factloom.schemas.tables import TABLES
from factloom.store.run import FORMAT_VERSION, Run


def copied(name, tmp_path):
    return shutil.copytree(PROJECT / "tests" / "stored" / name, tmp_path / name, symlinks=True)


def tables(run):
    return {name: table(run, name) for name in TABLES if (run / name).exists()}


def contents(run):
    return {file.relative_to(run): file.read_bytes() for file in run.rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", ["format-1", "format-1-trained/run", "format-2/run", "format-3/run"])
def test_a_stored_run_keeps_every_value_and_gains_the_new_columns(tmp_path, name):
    run = copied(name, tmp_path)
    before, stages = tables(run), list(stored(run)["stages"])
    config_for(Run(run))
    for table_name, rows in tables(run).items():
        for old, new in zip(before[table_name], rows, strict=True):
            assert old.items() <= new.items() and list(new) == TABLES[table_name].names
    assert stored(run)["format"] == FORMAT_VERSION and all(map(Run(run).made, stages))
    assert {row["chosen_source"] for row in table(run, "pairs")} <= {
        "input",
        "policy",
        "answer",
        "decline",
        "cut",
    }


def test_format_1_goes_on(tmp_path, cli):
    run = copied("format-1", tmp_path)
    before = tables(run)
    assert "up to date" in cli("report", run) + cli("report", run)
    assert table(run, "questions")[0]["prompt"] == [
        {"role": "user", "content": before["questions"][0]["question"]}
    ]
    cli("pair", run, "--set", "pair.strategy=all")
    assert len(table(run, "pairs")) == 3 * len(before["pairs"]) > 0
    assert "(0 newly judged)" in cli("annotate", run, "--set", "annotate.threshold=0.3")
    Run(run).remember(format=FORMAT_VERSION + 1)
    assert "newer factloom" in cli("pair", run, code=2)


@pytest.mark.parametrize("name", ["format-1-trained", "format-2", "format-3"])
def test_a_trained_run_is_described_and_goes_on_without_model_work(tmp_path, cli, name):
    run = copied(name, tmp_path) / "run"
    before, model = contents(run), (run / "model").resolve()
    results = json.loads(cli("inspect", run, "--json"))["results"]
    assert (results["Responses"], results["Model"]) == (
        "sampled from base",
        f"{model.parent.name}, trained from base with mask_dpo",
    )
    assert (
        json.loads(cli("inspect", run, "questions", "--json"))[0]["prompt"]
        == table(run, "pairs")[0]["prompt"]
    )
    cli("export", run, "--format", "hub", "--out", tmp_path / "hub")
    assert contents(run) == before

    cli("report", run)
    page = (run / "report.html").read_text()
    assert "False facts per answer" in page and 'class="notice"' not in page
    assert not any(
        b"sk-example" in content for content in (contents(run) | contents(tmp_path / "hub")).values()
    )
    moved = sets(f"model={run.parent / 'base'}", "sample.engine=transformers")
    assert "(0 newly sampled" in cli("sample", run, *moved)
    assert "trained before" in cli("train", run, *sets("train.objective=mask_dpo") * (name == "format-3"))
    cli("evaluate", run)
    # A random model may leave an answer unfinished. There is no other note.
    assert [note for note in stored(run, "evaluation.json")["notes"] if "no whole sentence" not in note] == []
    assert (run / "model").resolve() == model


def test_advice_about_an_older_run_names_that_run(tmp_path, cli):
    run = copied("format-1", tmp_path)
    Run(run).remember(stages={k: v for k, v in stored(run)["stages"].items() if k not in ("pair", "rank")})
    message = cli("export", run, "--format", "trl", "--out", tmp_path / "out", code=2)
    assert f"factloompair{run}" in "".join(message.split())


def test_a_result_that_its_remembered_settings_did_not_make_is_not_described_by_them(tmp_path, cli):
    run = copied("format-1", tmp_path)
    Run(run).remember(config=stored(run)["config"] | {"pair": {"soft_label": "hard"}})
    overview = json.loads(cli("inspect", run, "--json"))
    assert (overview["results"]["Soft label"], overview["stages"]["pair"]["state"]) == (
        "not recorded",
        "stale",
    )


def test_a_migration_that_was_broken_off_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    whole, broken = (copied("format-1-trained", tmp_path / name) / "run" for name in "ab")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(format_1, "write_record", lambda *_: 1 / 0)
        config_for(Run(broken))
    for run in (whole, broken):
        config_for(Run(run))
    assert contents(broken) == contents(whole)
