import shutil
from collections import Counter

import numpy as np
import pytest
from support import (
    DEMO,
    FALSE,
    RIVER,
    SMOL,
    TRUE,
    answered,
    prefers,
    run_rows,
    sets,
    stored,
    table,
    unanswered,
    write_lines,
)

from factloom.tasks.ingest.budget import remoteness
from factloom.tasks.ingest.holdout import split_of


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
    assert "Facts are judged by overlap:Overlap." in cli("evaluate", tmp_path / "run", *sets(*settings))
    result = stored(tmp_path / "run", "evaluation.json")
    assert result["before"] == result["after"]
    assert result["after"]["judge_win_rate"] == result["after"]["reward_win_rate"] == 0.5
    assert 1 < result["after"]["perplexity"] < 20
    assert 0 < result["after"]["shifted_tokens"] < 0.5
    assert result["after"]["best_of_n"] >= result["after"]["supported_share"]
    outside = result["out_of_domain"]
    assert (outside["open_questions"]["topics"], outside["short_answers"]["after"]["accuracy"]) == (1, 1)
    assert set(outside["false_premises"]["after"]) == {"false_premises_denied", "sound_premises_denied"}


def test_training_shows_on_each_split_apart_and_wins_before_a_judge(tmp_path, talker, scripted):
    scripted.reply = lambda body: prefers("Salmon", body)
    judge = ("evaluate.judge.model=scripted", *scripted.settings("evaluate.judge"))
    settings = ("ingest.test_share=0.4", "sample.n=6", "train.epochs=3", "pair.write=false")
    run_rows(tmp_path, unanswered(50), *talker, *settings, *judge, until="evaluate")
    run = tmp_path / "run"
    result, sides = stored(run, "evaluation.json"), Counter(row["split"] for row in table(run, "questions"))
    assert {name: part["topics"] for name, part in result["splits"].items()} == sides - Counter(train=50)
    assert (result["split"], result["topics"], result["after"]) == (
        "test",
        sides["test"],
        result["splits"]["test"]["after"],
    )
    assert result["change"]["false_facts"]["interval"][1] < 0 < result["change"]["true_facts"]["interval"][0]
    assert result["before"]["judge_win_rate"] == 0.5 < result["after"]["judge_win_rate"] - 0.05
    assert result["after"]["shifted_tokens"] != result["before"]["shifted_tokens"]


def test_a_reward_models_win_rate_counts_questions_without_a_reference(tmp_path, talker, monkeypatch):
    from factloom.engines.hf import reward

    def rewards(name, answers):
        return ((index, float(text.count("Salmon"))) for index, (_, text) in enumerate(answers))

    monkeypatch.setattr(reward, "rewards", rewards)
    rows = [{"question": f"Question {n}?"} for n in range(40)]
    settings = (
        "score.method=reward_model",
        f"score.reward_model={SMOL}",
        "ingest.test_share=0.4",
        "sample.n=6",
    )
    run_rows(tmp_path, rows, *talker, *settings, "train.epochs=3", until="evaluate")
    after = stored(tmp_path / "run", "evaluation.json")["after"]
    assert after["reward_win_rate"] > 0.6
    assert "false_facts" not in after


@pytest.mark.parametrize(("held_out_scores", "gained"), [([2, 1], 1), ([1, 2], 0)])
def test_held_out_rows_of_scored_input_measure_the_model(tmp_path, talker, held_out_scores, gained):
    rows = [{"topic": str(n), "question": "Q?", "responses": [TRUE[0], FALSE[0]]} for n in range(30)]
    for row in rows:
        row["scores"] = [2, 1] if split_of(row["topic"], 0.5) == "train" else held_out_scores
    run_rows(tmp_path, rows, *talker, "ingest.test_share=0.5", until="evaluate")
    result = stored(tmp_path / "run", "evaluation.json")
    assert result["topics"] == sum(split_of(row["topic"], 0.5) == "test" for row in rows)
    assert (result["before"]["better_gained"], result["after"]["better_gained"]) == (0.5, gained)
    assert result["after"]["better_likelier"] == gained


def test_before_and_after_are_measured_on_as_many_answers(tmp_path, talker, monkeypatch):
    from overlap import Overlap

    from factloom.annotators import Verdict

    def failing_on_the_true(self, sentences):
        for index, verdict in annotate(self, sentences):
            yield index, Verdict("failed") if "Salmon" in sentences[index].text else verdict

    annotate = Overlap.annotate
    monkeypatch.setattr(Overlap, "annotate", failing_on_the_true)
    run_rows(tmp_path, unanswered(40), *talker, "ingest.test_share=0.5", "sample.n=8", until="evaluate")
    run = tmp_path / "run"
    dropped = [
        len(table((run / "model").resolve().with_name(side), "scores")) for side in ("before", "after")
    ]
    assert dropped[0] != dropped[1]
    before, after = (
        {topic: sums["answers"] for topic, sums in side.items()} for side in stored(run, "totals.json")
    )
    assert before == after
    assert min(before.values()) < 8
    assert "were left out" in stored(run, "evaluation.json")["notes"][0]


@pytest.mark.parametrize(
    ("setting", "second"),
    [
        ("evaluate.annotate.annotator=overlap:Overlap", False),
        ("annotate.options.tolerance=0.1", False),
        ('evaluate.annotate={annotator = "atomic", verifier = "overlap:Overlap"}', False),
        ("evaluate.annotate.annotator=lenient:Lenient", True),
        ("annotate.annotator=lenient:Lenient", True),
    ],
)
def test_a_second_annotator_is_one_that_did_not_label_the_models_data(
    tmp_path, talker, cli, monkeypatch, setting, second
):
    (tmp_path / "lenient.py").write_text("from overlap import Overlap\nclass Lenient(Overlap): ...")
    monkeypatch.syspath_prepend(tmp_path)
    run_rows(tmp_path, unanswered(10), *talker, "ingest.test_share=0.5", until="train")
    assert ("training did not use" in cli("evaluate", tmp_path / "run", *sets(setting))) == second


def test_short_answers_and_premises_are_graded():
    from factloom.tasks.evaluate.transfer import CHECKS

    short, premise = (CHECKS[name].grade for name in ("short_answers", "false_premises"))
    assert [short(text, '["the Nile"]')["correct"] for text in ("It is Nile.", "Niles.")] == [True, False]
    assert premise("It isn't.", 1) == {"false_premises": 1, "false_denied": True}
    assert premise("Because it is.", "0") == {"sound_premises": 1, "sound_denied": False}


@pytest.mark.parametrize("name", ["llama", "bloom"], ids=["packed", "padded"])
def test_perplexity_and_ranks_equal_a_plain_calculation(tiny, name):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from factloom.engines.hf.likelihood import likelihoods
    from factloom.schemas.sections import Model

    model, tokenizer = (own.from_pretrained(tiny[name]) for own in (AutoModelForCausalLM, AutoTokenizer))
    # One answer starts another, so the prefix that they share goes past the prompt.
    asked = [
        ([{"role": "user", "content": said}], text) for said in ("Hi", "So?") for text in (TRUE[0], RIVER)
    ]
    found = dict(likelihoods(Model(model=str(tiny[name])), asked, "float32"))
    for index, (prompt, text) in enumerate(asked):
        start, answer = (
            tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"],
            tokenizer.encode(text),
        )
        loss = model(torch.tensor([start + answer]), labels=torch.tensor([[-100] * len(start) + answer])).loss
        assert found[index]["surprise"] / found[index]["read"] == pytest.approx(loss.item(), rel=1e-4)
        assert found[index]["shifted"] == len(answer)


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
    questions = {row["question_id"]: row["topic"] for row in table(tmp_path / "run", "questions")}
    for name in ("pairs", "lists"):
        topics = [questions[row["question_id"]] for row in table(tmp_path / "run", name)]
        assert topics == sorted(topics)
    assert texts == [
        f"Complete this sentence: {questions[atomic[0]['question_id']]} rises in the ...",
        "In the Korr Hills of Varnia.",
        "It is Peru.",
    ]
    assert Counter(len(row["responses"]) for row in table(tmp_path / "run", "lists")) == {3: 4, 2: 2}
    run_rows(tmp_path, answered(4), f"model={tiny['llama']}", "train.objective=opo", until="train")
    assert len(table(tmp_path / "run", "training")) == 2


def test_each_cluster_is_halved_by_its_own_distances():
    places = remoteness(np.array([[1.0], [2], [110], [150]]), np.array([[0.0], [100]]))
    assert places.tolist() == [0.25, 0.75, 0.25, 0.75]


def test_a_budget_takes_near_or_far_topics_and_topics_before_questions(tmp_path):
    topics = ["Queen Victoria", "Queen Anne", "Sulfuric acid", "Nitric acid"]
    rows = [{"topic": topic, "question": f"{n}?", "reference": RIVER} for topic in topics for n in range(3)]

    def kept(*settings):
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        run_rows(tmp_path, rows, 'ingest.targets=["Queen Victoria"]', *settings, until="ingest")
        return Counter(row["topic"] for row in table(tmp_path / "run", "questions"))

    assert kept("ingest.budget=5", "ingest.select=near") == dict(zip(topics, (2, 1, 1, 1), strict=True))
    assert set(kept("ingest.budget=3", "ingest.select=far")) == set(topics[1:])
    assert len(table(tmp_path / "run", "dropped")) == 9
