"""A result says what made it, whatever the run remembers today."""

import json
import shutil

import pytest
from support import FALSE, TRUE, answered, run_rows, sets, stored, table, unanswered, write_talker

from factloom.runtime.chain import Chain
from factloom.runtime.comparison import run_comparison
from factloom.schemas.errors import FactloomError
from factloom.store.run import Run

HELD_OUT = "ingest.test_share=0.5"


@pytest.fixture
def run(tmp_path, talker):
    run_rows(tmp_path, unanswered(12), *talker, HELD_OUT, until="report")
    return tmp_path / "run"


def page(cli, run, *settings):
    cli("report", run, *sets(*settings))
    return (run / "report.html").read_text().partition("<script")[0]


def test_other_settings_do_not_relabel_old_results(tmp_path, run, cli):
    other = write_talker(tmp_path / "newer")
    changes = (f"model={other}", "annotate.annotator=judge", "pair.soft_label=hard", "train.objective=ipo")
    cli("split", run, *sets(*changes))
    (run / "report.html").unlink()
    cli("export", run, "--format", "hub", "--out", tmp_path / "hub")
    overview = json.loads(cli("inspect", run, "--json"))
    for text in (page(cli, run), (tmp_path / "hub/README.md").read_text(), json.dumps(overview["results"])):
        assert all(old in text for old in ("sampled from talker", "overlap:Overlap", "bradley_terry"))
        assert not any(new in text for new in ("newer", "judge<", "hard", "ipo"))
    exported = stored(tmp_path / "hub", "config.json")
    assert (exported["model"], exported["pair"]["soft_label"], "train" in exported) == (
        "talker",
        "bradley_terry",
        False,
    )
    assert overview["stages"]["pair"]["changed"] == ["pair.soft_label"]


def test_a_models_record_goes_back_to_the_input_and_has_the_settings_that_were_used(run, cli, caplog):
    cli("train", run, *sets("train.objective=dpo", "sample.temperature=0.1"))
    assert "train uses rows that sample made with another sample.temperature" in caplog.text
    folder = (run / "model").resolve().parent
    record = stored(folder, "record.json")
    assert list(record["stages"]) == ["ingest", "sample", "split", "annotate", "score", "pair"]
    assert record["inputs"] == {"pairs": Run(run).digest("pairs")}
    config = stored(folder, "config.json")
    assert (config["train"]["objective"], config["sample"]["temperature"]) == ("dpo", 0.8)


def test_the_page_says_which_results_are_older_than_its_rows(tmp_path, run, cli):
    run_comparison(Chain(), Run(run), ["dpo"], 1, [])
    assert 'class="notice"' not in page(cli, run)
    run_rows(tmp_path, unanswered(14), HELD_OUT)
    assert page(cli, run).count('class="notice"') == 3


def test_an_evaluation_of_another_model_names_it_and_is_not_remembered(tmp_path, run, cli):
    own = stored(run, "evaluation.json")
    assert "after is rival." in cli(
        "evaluate", run, *sets(f"evaluate.model={write_talker(tmp_path / 'rival')}")
    )
    assert "after is rival." in page(cli, run)
    assert f"after is this run's model {own['model']}." in cli("evaluate", run)
    assert stored(run, "evaluation.json") == own


def test_an_evaluation_against_another_base_says_so(run, cli, tiny):
    assert "not trained from the model" in cli("evaluate", run, *sets(f"model={tiny['llama']}"))


def test_scored_input_is_trained_and_reported_as_dpo(tmp_path, talker, cli):
    rows = [{"question": f"Q{n}?", "responses": [TRUE[0], FALSE[0]], "scores": [2, 1]} for n in range(4)]
    assert run_rows(tmp_path, rows, *talker, until="train")["train"]["summary"].startswith("dpo,")
    shown = page(cli, tmp_path / "run")
    assert "with dpo" in shown
    assert not any(word in shown.split("<details>")[0] for word in ("mask", "Annotator", "sampled"))
    assert {row["objective"] for row in table(tmp_path / "run", "training")} == {"dpo"}
    assert "trained before" in cli("train", tmp_path / "run", *sets("train.objective=dpo"))


def test_a_command_that_fails_stores_nothing(tmp_path, run, cli, monkeypatch):
    import torch

    remembered = {name: stored(run)[name] for name in ("config", "input")}
    cli("train", run, *sets("model=/no/such/model"), code=2)
    cli("evaluate", run, *sets("evaluate.short_answers=missing.jsonl"), code=2)
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *_: torch.tensor(torch.nan))
    with pytest.raises(FactloomError, match="diverged"):
        run_rows(tmp_path, unanswered(12), HELD_OUT, "train.beta=9", until="train")
    assert {name: stored(run)[name] for name in remembered} == remembered
    assert "up to date" in cli("train", run)


@pytest.mark.parametrize("key", ["model", "annotate.llm.model"])
def test_a_run_cannot_be_its_own_base_or_judge(tmp_path, run, cli, key):
    (tmp_path / "alias").symlink_to(run / "model")
    for path in (run / "model", (run / "model").resolve(), tmp_path / "alias"):
        assert "this run's own model" in cli("train", run, *sets(f"{key}={path}"), code=2)


def test_the_prompt_is_built_once_and_read_by_sampling_pairs_and_lists(tmp_path, scripted, cli):
    scripted.reply = lambda body: [TRUE[0], FALSE[0]][body["seed"] % 2]
    run_rows(tmp_path, unanswered(1), *scripted.settings("sample"), "sample.system=One")
    run, asked = tmp_path / "run", {"role": "user", "content": "What is river 0?"}
    cli("pair", run, *sets("sample.system=Two", "pair.strategy=all"))
    for prompt in (
        scripted.requests[-1]["messages"],
        *(table(run, name)[0]["prompt"] for name in ("questions", "pairs", "lists")),
    ):
        assert prompt == [{"role": "system", "content": "One"}, asked]
    cli("sample", run)
    assert scripted.requests[-1]["messages"] == [{"role": "system", "content": "Two"}, asked]


@pytest.mark.parametrize(
    ("setting", "stale"),
    [
        ("sample.batch_size=2", []),
        ("train.checkpoint_minutes=1", []),
        ("rank.size=2", ["rank"]),
        ("evaluate.n=1", ["evaluate"]),
        ("seed=1", ["sample", "rank", "train", "evaluate"]),
        ("annotate.threshold=0.1", ["annotate", "evaluate"]),
    ],
)
def test_inspect_and_run_agree_on_what_is_out_of_date(run, setting, stale):
    from factloom.runtime.folder import config_for
    from factloom.runtime.graph import stages_until
    from factloom.runtime.status import is_current, statuses

    config = config_for(Run(run), None, [setting])
    assert [
        stage.name for stage in stages_until(None, config) if not is_current(stage, Run(run), config)
    ] == stale
    assert [name for name, own in statuses(Run(run), config).items() if own["changed"]] == stale


def test_a_moved_run_is_still_current(tmp_path, cli):
    run_rows(tmp_path, answered(2))
    assert "up to date" in cli("rank", shutil.move(tmp_path / "run", tmp_path / "moved"))
