"""Rounds, the sides of an evaluation and the variants of a comparison: the chain on nested runs."""

import pytest
from support import FALSE, TRUE, run_rows, stored, table, unanswered

from factloom.runtime import chain
from factloom.runtime.comparison import run_comparison
from factloom.schemas.errors import InputError
from factloom.store.run import Run


@pytest.fixture
def run(tmp_path, talker):
    run_rows(tmp_path, unanswered(24), *talker, "ingest.test_share=0.5")
    return tmp_path / "run"


@pytest.fixture
def computed(monkeypatch):
    """The folder and the name of each stage that is not reused."""
    found = []
    monkeypatch.setattr(
        chain, "listeners", [lambda run, name, entry: entry["reused"] or found.append((run.path.name, name))]
    )
    return found


def compared(run, *variants, seeds=1, settings=()):
    return run_comparison(chain.Chain(), Run(run), variants, seeds, settings)


def test_rounds_sample_from_the_last_model_and_never_see_held_out_topics(tmp_path, run):
    run_rows(
        tmp_path,
        unanswered(24),
        "ingest.test_share=0.5",
        "train.rounds=3",
        "train.learning_rate=0.01",
        until="train",
    )
    rounds = stored(run, "rounds.json")
    assert len({entry["model"] for entry in rounds}) == 3
    assert (run / "model").resolve().parent.name == max(rounds, key=lambda entry: entry["validation_score"])[
        "model"
    ]
    train = {row["question_id"] for row in table(run, "questions") if row["split"] == "train"}
    assert {row["question_id"] for row in table(run / "rounds/3", "responses")} == train
    for stage in ("sample", "train"):
        assert rounds[1]["model"] in stored(run / "rounds/3")["stages"][stage]["settings"]["model"]
    validation = table(run / "models" / rounds[0]["model"] / "validation", "questions")
    assert {row["split"] for row in validation} == {"validation"}
    run_rows(tmp_path, unanswered(24), "ingest.test_share=0.5", "train.rounds=1", until="train")
    assert (run / "model").resolve().parent.name == rounds[0]["model"]


def test_both_sides_are_judged_by_the_base_model_if_it_is_the_annotator(run, cli, scripted):
    top = [{"token": word, "logprob": -n} for n, word in enumerate(("Yes", "No", "Unknown", "Skip"))]
    scripted.reply = lambda body: {"logprobs": {"content": [{"top_logprobs": top}]}}
    cli("train", run)
    base = stored(run)["config"]["model"]
    scripted.name = base
    cli("evaluate", run, "--set", "annotate.annotator=judge", "--set", scripted.settings("annotate.llm")[0])
    assert {body["model"] for body in scripted.requests} == {base}


def test_a_side_reuses_its_stages_and_tries_failed_rows_again(run, cli, computed, monkeypatch):
    from overlap import Overlap

    from factloom.annotators import Verdict
    from factloom.runtime.commands import run_stage

    def flaky(self, sentences):
        return (
            (n, Verdict("failed", passing=True) if n == 0 else own) for n, own in annotate(self, sentences)
        )

    annotate = Overlap.annotate
    run_stage(chain.Chain(), "train", Run(run), [])
    with monkeypatch.context() as patch:
        patch.setattr(Overlap, "annotate", flaky)
        assert run_stage(chain.Chain(), "evaluate", Run(run), [])["evaluate"]["retry"]
    computed.clear()
    assert not run_stage(chain.Chain(), "evaluate", Run(run), [])["evaluate"]["retry"]
    assert computed == [("after", "annotate"), ("after", "score"), ("run", "evaluate")]


def test_a_comparison_trains_each_variant_and_seed_on_the_same_rows(run, computed):
    variants = ("dpo", "soft <b>: train.objective=gdpo train.mask=true")
    result = compared(run, *variants, seeds=2)
    for trial in result["runs"]:
        assert stored(run / "comparison" / trial["folder"])["stages"]["sample"]["counts"]["computed"] == 0
    assert [len(variant["seeds"]) for variant in result["variants"].values()] == [2, 2]
    assert result["split"] == "validation"
    assert len(list((run / "models").iterdir())) == 4
    assert "soft &lt;b&gt;" in (run / "comparison.svg").read_text()
    assert "From talker, on" in (run / "comparison.md").read_text()
    assert not (run / "model").exists()
    computed.clear()
    assert compared(run, *variants, seeds=2) == result
    assert not computed


def test_a_variant_changes_its_training_data_and_not_its_measure(run):
    result = compared(
        run,
        "plain:",
        "other: annotate.options.tolerance=0.7 sample.n=5 sample.max_tokens=2 split.clauses=true",
    )
    first, second = result["variants"].values()
    assert first["before"] == second["before"]
    assert first["after"] != second["after"]
    assert table(run / "comparison" / result["runs"][1]["folder"], "responses") != table(run, "responses")


@pytest.mark.parametrize(
    ("variant", "settings", "message"),
    [
        ("a: 'seed = 3'", [], "cannot change seed"),
        ("a: revision=other", [], "cannot change revision"),
        ("a: template_arguments.style=brief", [], "cannot change template_arguments"),
        ("a: sample.system=Brief", [], "cannot change sample.system"),
        ("a: evaluate.annotate.annotator=grounded", [], "cannot change evaluate.annotate"),
        ("a: annotate.annotator=nowhere:Never", [], "Cannot import"),
        ("dpo: train.beta=1", [], "Two variants are named"),
        ("opo", ["ingest.test_share=0.9"], "made with other settings"),
        ("opo", ["evaluate.model=a/b"], "Leave evaluate.model out"),
    ],
)
def test_a_comparison_that_would_mislead_is_refused_before_any_training(run, variant, settings, message):
    with pytest.raises(InputError, match=message):
        compared(run, "dpo", variant, settings=settings)
    assert not (run / "models").exists()


def test_variants_on_scored_input_are_compared_on_its_held_out_rows(tmp_path, talker):
    rows = [{"question": f"Q{n}?", "responses": [TRUE[0], FALSE[0]], "scores": [2, 1]} for n in range(30)]
    run_rows(tmp_path, rows, *talker, "ingest.test_share=0.5", until="ingest")
    result = compared(tmp_path / "run", "dpo", "ipo")
    assert [variant["after"]["better_gained"] for variant in result["variants"].values()] == [1, 1]
