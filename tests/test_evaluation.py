import json
import shutil
from collections import Counter

import numpy as np
import pytest
from support import DEMO, FALSE, RIVER, SMOL, TRUE, answered, run_rows, sets, table, write_lines

from factloom.reports.comparison import summarise
from factloom.reports.evaluation import compare
from factloom.runtime import comparison
from factloom.store.run import Run
from factloom.tasks.ingest.budget import remoteness
from factloom.tasks.ingest.stage import split_of

QUICK = (
    "sample.engine=transformers",
    "sample.n=3",
    "sample.max_tokens=12",
    "train.learning_rate=1e-3",
    "train.epochs=1",
)


def totals(true, false, ended=10, noise=1):
    chance = np.random.default_rng(true + false)
    rows = ((true + chance.integers(0, noise + 1), false + chance.integers(0, noise + 1)) for _ in range(12))
    return {
        str(topic): Counter(
            answers=10, true=good, supported=good, hallucinated=bad, facts=good + bad, ended=ended
        )
        for topic, (good, bad) in enumerate(rows)
    }


@pytest.mark.parametrize(
    ("after", "said", "unsaid"),
    [
        (totals(30, 10), "False facts per answer fell", "noise|saying less|Warning"),
        (totals(10, 10), "came from saying less", "noise"),
        (totals(13, 22, noise=14), "within noise", "Warning"),
        (totals(30, 10, ended=1), "Warning: answers that end went from 100.0% to 10.0%", "saying less"),
    ],
)
def test_findings_tell_a_gain_from_noise_and_from_saying_less(after, said, unsaid):
    findings = " ".join(compare(totals(20, 30), after)["findings"])
    assert said in findings
    assert not any(part in findings for part in unsaid.split("|"))


@pytest.mark.parametrize(
    ("false", "said"), [((9, 10, 11), "b has fewer"), ((5, 6, 25), "cannot tell b from a")]
)
def test_methods_whose_seeds_overlap_are_not_told_apart(false, said):
    seeds = {"a": (19, 20, 21), "b": false}
    trials = {name: [(totals(20, 30), totals(20, count)) for count in own] for name, own in seeds.items()}
    assert said in summarise(trials)["findings"][0]


@pytest.fixture
def speaking(monkeypatch):
    """Random weights write no sentences, so the tiny model's tokens are shown as ones that can be judged."""
    from factloom.engines.chat import ChatFormat

    sentences = TRUE + FALSE
    monkeypatch.setattr(
        ChatFormat, "decode", lambda _, tokens: " ".join(sentences[t % 6] for t in tokens[:3])
    )


def unanswered(count):
    return [{name: row[name] for name in ("topic", "question", "reference")} for row in answered(count)]


def test_a_model_against_itself_changes_nothing_in_or_out_of_domain(tmp_path, cli):
    short = write_lines(
        tmp_path / "short.jsonl", [{"question": "What is the capital of France?", "answer": ["Paris"]}]
    )
    premises = write_lines(
        tmp_path / "premises.jsonl", [{"question": f"Why is {n}?", "label": n} for n in "01"]
    )
    rows = [row for row in DEMO if split_of(row["topic"], 0.5) != "train"][:2]
    rows.append(next(row for row in DEMO if split_of(row["topic"], 0.5) == "train"))
    other = write_lines(tmp_path / "open.jsonl", [rows[2], DEMO[-1]])
    run_rows(tmp_path, rows, "ingest.test_share=0.5", until="ingest")
    settings = [
        *("sample.engine=transformers", "sample.n=2", "sample.max_tokens=40", f"evaluate.model={SMOL}"),
        *(
            f"evaluate.short_answers={short}",
            f"evaluate.false_premises={premises}",
            f"evaluate.open_questions={other}",
        ),
        *(
            "evaluate.reward_model=cross-encoder/ms-marco-MiniLM-L6-v2",
            "evaluate.judge.model=google/flan-t5-small",
        ),
        *("evaluate.judge.engine=transformers", "evaluate.annotate.annotator=overlap:Overlap"),
        "annotate.annotator=nowhere:Never",
    ]
    assert "by an annotator that training" in cli("evaluate", tmp_path / "run", *sets(*settings))
    result = json.loads((tmp_path / "run" / "evaluation.json").read_text())
    assert result["before"] == result["after"]
    assert result["after"]["judge_win_rate"] == result["after"]["reward_win_rate"] == 0.5
    assert 1 < result["after"]["perplexity"] < 20
    assert 0 < result["after"]["shifted_tokens"] < 0.5
    assert result["after"]["best_of_n"] >= result["after"]["supported_share"]
    outside = result["out_of_domain"]
    assert (outside["open_questions"]["topics"], outside["short_answers"]["after"]["accuracy"]) == (1, 1)
    assert set(outside["false_premises"]["after"]) == {"false_premises_denied", "sound_premises_denied"}


def test_perplexity_and_ranks_equal_a_plain_calculation(tiny):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from factloom.engines.hf.likelihood import likelihoods
    from factloom.schemas.sections import Model

    prompt, tokenizer = [{"role": "user", "content": "Hi"}], AutoTokenizer.from_pretrained(tiny["llama"])
    found = dict(
        likelihoods(Model(model=str(tiny["llama"])), [(prompt, TRUE[0]), (prompt, RIVER)], "float32")
    )[0]
    start, answer = (
        tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"],
        tokenizer.encode(TRUE[0]),
    )
    labels = torch.tensor([[-100] * len(start) + answer])
    loss = AutoModelForCausalLM.from_pretrained(tiny["llama"])(
        torch.tensor([start + answer]), labels=labels
    ).loss
    assert found["surprise"] / found["read"] == pytest.approx(loss.item(), rel=1e-4)
    assert found["shifted"] == len(answer)


def test_probe_pairs_only_what_is_known_sometimes_and_mixes_at_the_ratio(tmp_path, scripted, tiny):
    def reply(body):
        wrong = "rises" in body["messages"][0]["content"] and body["seed"] % 2
        return "It is Peru. So." if wrong else "In the Korr Hills of Varnia."

    scripted.reply = reply
    entries = run_rows(tmp_path, answered(4), *scripted.settings("sample"), "probe.ratio=0.5", "probe.n=12")
    assert entries["probe"]["dropped"] == {"always_right": 4}
    atomic = [row for row in table(tmp_path / "run", "pairs") if row["kind"] == "atomic"]
    assert len(atomic) == 2
    texts = [atomic[0][part][0]["content"] for part in ("prompt", "chosen", "rejected")]
    assert texts == [
        "Complete this sentence: Tessel 0 rises in the ...".replace("0", texts[0][31]),
        "In the Korr Hills of Varnia.",
        "It is Peru.",
    ]
    assert [len(row["responses"]) for row in table(tmp_path / "run", "lists")] == [3] * 4 + [2] * 2
    run_rows(tmp_path, answered(4), f"model={tiny['llama']}", "train.objective=opo", until="train")
    assert len(table(tmp_path / "run", "training")) == 2


def test_rounds_sample_from_the_last_model_and_never_see_held_out_topics(tmp_path, tiny, speaking):
    settings = (f"model={tiny['llama']}", *QUICK, "ingest.test_share=0.5", "train.rounds=3")
    run_rows(tmp_path, unanswered(12), *settings, until="train")
    run = tmp_path / "run"
    rounds = json.loads((run / "rounds.json").read_text())
    assert len({entry["model"] for entry in rounds}) == 3
    assert (run / "model").resolve().parent.name == max(rounds, key=lambda entry: entry["validation_score"])[
        "model"
    ]
    train = {row["question_id"] for row in table(run, "questions") if row["split"] == "train"}
    assert {row["question_id"] for row in table(run / "rounds/3", "responses")} == train
    assert table(run / "rounds/3", "responses") != table(run / "rounds/2", "responses")
    assert {
        row["split"] for row in table(run / "models" / rounds[0]["model"] / "validation", "questions")
    } == {"validation"}
    run_rows(tmp_path, unanswered(12), "ingest.test_share=0.5", "train.rounds=1", until="train")
    assert (run / "model").resolve().parent.name == rounds[0]["model"]


def test_a_comparison_trains_each_variant_and_seed_on_the_same_rows(tmp_path, tiny, speaking):
    run_rows(tmp_path, unanswered(16), f"model={tiny['llama']}", *QUICK, "ingest.test_share=0.5")
    run = Run(tmp_path / "run")
    trials = comparison.plan(run, ["dpo", "soft <b>: train.objective=gdpo train.mask=true"], 2, [])
    for trial in trials:
        comparison.run_trial(run, trial)
        assert trial.run(run).record()["stages"]["sample"]["counts"]["computed"] == 0
    result = comparison.summarise(run, trials)
    assert [len(variant["seeds"]) for variant in result["variants"].values()] == [2, 2]
    assert len(list((run.path / "models").iterdir())) == 4
    assert "soft &lt;b&gt;" in (run.path / "comparison.svg").read_text()
    assert "| `base` |" in (run.path / "comparison.md").read_text()
    assert not (run.path / "model").exists()


def test_each_cluster_is_halved_by_its_own_distances():
    places = remoteness(np.array([[1.0], [2], [110], [150]]), np.array([[0.0], [100]]))
    assert places.tolist() == [0.25, 0.75, 0.25, 0.75]


@pytest.mark.parametrize("embedder", ["", "sentence-transformers/all-MiniLM-L6-v2"])
def test_a_budget_takes_near_or_far_topics_and_topics_before_questions(tmp_path, embedder):
    topics = ["Queen Victoria", "Queen Anne", "Sulfuric acid", "Nitric acid"]
    rows = [{"topic": topic, "question": f"{n}?", "reference": RIVER} for topic in topics for n in range(3)]

    def kept(*settings):
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        common = ('ingest.targets=["Queen Victoria"]', f"ingest.embedder={embedder}")
        run_rows(tmp_path, rows, *common, *settings, until="ingest")
        return Counter(row["topic"] for row in table(tmp_path / "run", "questions"))

    assert kept("ingest.budget=5", "ingest.select=near") == dict(zip(topics, (2, 1, 1, 1), strict=True))
    assert set(kept("ingest.budget=3", "ingest.select=far")) == set(topics[1:])
    assert len(table(tmp_path / "run", "dropped")) == 9
