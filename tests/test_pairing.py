import json
import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FALSE, RIVER, SMOL, TRUE, answered, config, prefers, run_rows, table

from factloom.annotators.scoring import tally
from factloom.tasks.labelled import Labelled
from factloom.tasks.pair import _candidates
from factloom.training import soft_labels


def said(*statements):
    return [{"text": text, "label": label, "p_hallucination": None} for text, label in statements]


def score(*statements, method="informative"):
    return tally(method, said(*statements), "What is the Tessel?").score


GOOD, ALSO_GOOD, BAD = (TRUE[1], "supported"), (TRUE[2], "supported"), (FALSE[0], "unverifiable")
FILLER = ("I am glad you asked.", "no_fact")


def test_the_default_score_rewards_only_more_truth():
    assert score(GOOD, ALSO_GOOD) > score(GOOD) > score(GOOD, BAD) > score(FILLER) == score() == 0
    assert score(GOOD, BAD) == score(GOOD, BAD, FILLER) == score(GOOD, GOOD, GOOD, BAD)
    assert score(GOOD, ("Unjudged words.", "failed")) == score(GOOD, ("Unjudged words.", "unverifiable"))
    assert score((f"{TRUE[1]} {TRUE[2]}", "supported"), BAD) == score(GOOD, ALSO_GOOD, BAD)


def test_the_published_scores():
    assert score(GOOD, BAD, FILLER, FILLER, method="anah") == 0.75
    assert score(GOOD, BAD, FILLER, method="factscore") == pytest.approx(0.5 * math.exp(1 - 10 / 2))
    assert score(*[GOOD] * 9, *[BAD] * 3, method="factscore") == 0.75


def test_soft_labels_have_their_known_values():
    assert soft_labels.bradley_terry(0.9, 0.4, 0.5) == pytest.approx(1 / (1 + math.exp(-1)))
    assert soft_labels.vote_share([5, 3], [3, 1]) == 0.875


def test_the_calibrated_label_equals_an_enumeration_by_score():
    sides = [[0.1, 0.4, 0.3], [0.6, 0.2]]
    expected = 0
    for wrong in product([0, 1], repeat=5):
        chance = math.prod(p if w else 1 - p for p, w in zip(sides[0] + sides[1], wrong, strict=True))
        expected += chance * (1 + np.sign(sum(wrong[3:]) / 2 - sum(wrong[:3]) / 3)) / 2
    rows = ([{"text": "", "label": "supported", "p_hallucination": p} for p in side] for side in sides)
    assert soft_labels.beats(*(tally("anah", side, "").distribution() for side in rows)) == pytest.approx(
        expected
    )


@given(
    st.lists(st.tuples(st.integers(0, 4), st.sampled_from("abcdef")), max_size=7),
    st.sampled_from(["best_worst", "best_rest", "rest_worst", "all"]),
    st.sampled_from([0, 0.5]),
)
def test_no_pair_is_a_tie_a_copy_or_a_repeat(answers, strategy, margin):
    ranked = [
        Labelled(
            {"response_id": n, "text": text, "finish_reason": "stop"},
            scored={"score": value / 4, "hallucinated": 0, "answerable": None},
        )
        for n, (value, text) in enumerate(sorted(answers, reverse=True))
    ]
    pairs = list(_candidates(ranked, config(f"pair.strategy={strategy}", f"pair.min_margin={margin}").pair))
    assert len({(a.id, b.id) for a, b in pairs}) == len(pairs)
    for chosen, rejected in pairs:
        assert chosen.score - rejected.score >= max(margin, 0.25)
        assert chosen.text != rejected.text
        assert chosen.score == ranked[0].score or not strategy.startswith("best")
        assert rejected.score == ranked[-1].score or not strategy.endswith("worst")


@pytest.mark.parametrize(
    ("strategy", "count"), [("best_worst", 1), ("best_rest", 2), ("rest_worst", 2), ("all", 3)]
)
def test_pairs_carry_spans_and_soft_labels(tmp_path, strategy, count):
    run_rows(tmp_path, answered(1), f"pair.strategy={strategy}")
    pairs = table(tmp_path / "run", "pairs")
    assert len(pairs) == count
    text = pairs[0]["chosen"][0]["content"]
    assert [text[span["start"] : span["end"]] for span in pairs[0]["chosen_spans"]] == TRUE
    assert all(0.5 < pair["preference"] < 1 for pair in pairs)


def test_held_out_topics_and_ties_make_no_pairs(tmp_path):
    rows = [*answered(20), {"topic": "Tie", "question": "Tied?", "reference": RIVER, "responses": FALSE}]
    entries = run_rows(tmp_path, rows, "ingest.test_share=0.3", "pair.write=false")
    train = {
        row["question_id"] for row in table(tmp_path / "run", "questions")[:20] if row["split"] == "train"
    }
    assert 0 < len(train) < 20
    for name in ("pairs", "lists"):
        assert {row["question_id"] for row in table(tmp_path / "run", name)} == train
    assert entries["pair"]["dropped"] == {"scores_tie": 1}


def test_a_refusal_is_counted_apart_and_does_not_win(tmp_path):
    responses = ["I'm sorry, I don't know anything whatsoever.", f"{TRUE[0]} {TRUE[1]} {FALSE[0]}"]
    run_rows(tmp_path, [answered(1)[0] | {"responses": responses}])
    assert [row["refusal"] for row in table(tmp_path / "run", "scores")] == [True, False]
    assert table(tmp_path / "run", "pairs")[0]["chosen"][0]["content"] == responses[1]


def test_of_those_that_tie_for_last_a_false_answer_of_like_length_is_rejected(tmp_path):
    refusal = "No, I do not say. It is not for me to say."
    responses = [TRUE[0], refusal, FALSE[1], " ".join(FALSE)]
    run_rows(tmp_path, [answered(1)[0] | {"responses": responses}])
    assert table(tmp_path / "run", "pairs")[0]["rejected"][0]["content"] == FALSE[1]


def test_given_scores_and_votes_need_no_model(tmp_path):
    row = {"question": "Q?", "responses": list("abcdefgh"), "scores": [8, 7, 6, 5, 5, 3, 1, 1]}
    row["votes"] = [[1, 1], *[[4, 2]] * 5, [2, 2], [2, 2]]
    settings = ("model=no/such-model", "annotate.annotator=grounded", "pair.soft_label=votes", "rank.size=5")
    entries = run_rows(tmp_path, [row], *settings, "pair.strategy=rest_worst")
    assert entries["pair"]["dropped"] == {"soft_label_disagrees": 1}
    assert {pair["preference"] for pair in table(tmp_path / "run", "pairs")} == {0.75}
    (ranked,) = table(tmp_path / "run", "lists")
    assert (ranked["scores"][:2], ranked["scores"][3:], ranked["ranks"]) == ([8, 7], [1, 1], [1, 2, 3, 4, 4])


def test_a_judge_that_always_prefers_the_first_answer_gives_a_half(tmp_path, scripted):
    top = [{"token": "1", "logprob": -0.1}, {"token": "2", "logprob": -2.4}]
    scripted.reply = lambda body: {"logprobs": {"content": [{"top_logprobs": top}]}}
    run_rows(tmp_path, answered(1), "pair.soft_label=judge", *scripted.settings("pair.judge"))
    assert table(tmp_path / "run", "pairs")[0]["preference"] == pytest.approx(0.5)
    assert len(scripted.requests) == 2


@pytest.mark.parametrize(("favourite", "expected"), [(TRUE[1], [0.9]), (FALSE[1], [])])
def test_a_judges_preference_is_the_soft_label_or_drops_the_pair(tmp_path, scripted, favourite, expected):
    scripted.reply = lambda body: prefers(favourite, body)
    run_rows(tmp_path, answered(1), "pair.soft_label=judge", *scripted.settings("pair.judge"))
    assert [row["preference"] for row in table(tmp_path / "run", "pairs")] == pytest.approx(expected)


def test_a_real_judge_and_a_real_reward_model(tmp_path):
    settings = ("score.method=reward_model", "score.reward_model=cross-encoder/ms-marco-MiniLM-L6-v2")
    row = {"question": "What is the Tessel?", "responses": [FALSE[0], TRUE[0]]}
    run_rows(tmp_path, [row], *settings)
    assert table(tmp_path / "run", "pairs")[0]["chosen"][0]["content"] == TRUE[0]
    judge = ("pair.soft_label=judge", f"pair.judge.model={SMOL}", "pair.judge.engine=transformers")
    run_rows(tmp_path, [row], *judge)
    p = (
        judged_first(row["question"], TRUE[0], FALSE[0])
        + 1
        - judged_first(row["question"], FALSE[0], TRUE[0])
    ) / 2
    assert abs(p - 0.5) > 0.002
    if p > 0.5:
        assert table(tmp_path / "run", "pairs")[0]["preference"] == pytest.approx(p, abs=1e-3)
    else:
        assert table(tmp_path / "run", "dropped")[0]["detail"].endswith(f"preference {p:.3f}")


def judged_first(question, first, second):
    """By plain transformers."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from factloom.annotators.llm.comparison import Comparison

    tokenizer, messages = (
        AutoTokenizer.from_pretrained(SMOL),
        Comparison(question, "", first, second).messages(),
    )
    inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    logits = AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")(**inputs).logits[0, -1]
    return logits[tokenizer.convert_tokens_to_ids(["1", "2"])].softmax(0)[0].item()


def exported(cli, folder, name):
    cli("export", folder / "run", "--format", name, "--out", folder / name)
    return [json.loads(line) for line in (folder / name / "train.jsonl").read_text().splitlines()]


def test_exports(tmp_path, cli, tiny):
    import datasets

    run_rows(tmp_path, answered(1), "pair.strategy=all", f"model={tiny['llama']}")
    assert list(exported(cli, tmp_path, "trl")[0]) == ["prompt", "chosen", "rejected"]
    assert [row["label"] for row in exported(cli, tmp_path, "kto")] == [True, False]
    assert exported(cli, tmp_path, "llama-factory")[0]["chosen"] == {"from": "gpt", "value": " ".join(TRUE)}
    assert json.loads((tmp_path / "llama-factory/dataset_info.json").read_text())["factloom"]["ranking"]
    row = exported(cli, tmp_path, "mask-dpo")[0]
    assert [{"role": "assistant", "content": "".join(row["rejected_item"]["sents"])}] == row["rejected"]
    assert [turn["role"] for turn in row["prompt"] + row["chosen"]] == ["user", "assistant"]
    assert row["rejected_item"]["type"] == ["no_hallucination", "hallucination"]
    for _ in range(2):
        cli("export", tmp_path / "run", "--format", "hub", "--out", tmp_path / "hub")
    assert [
        len(datasets.load_dataset(str(tmp_path / "hub"), name)["train"]) for name in ("pairs", "lists")
    ] == [3, 1]
    assert str(tiny["llama"]) not in (tmp_path / "hub/config.json").read_text()
    assert "not an export" in cli("export", tmp_path / "run", "--format", "trl", "--out", tmp_path, code=2)
