"""The expected reward, on bare answers and on the model's own wording; the steering of declines; the drills."""

import math
import random

import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FALSE,
    RIVER,
    SMOL,
    answered,
    assert_same_training,
    config,
    run_rows,
    sets,
    stored,
    table,
)
from transformers import AutoModelForCausalLM

from factloom.engines.chat import ChatFormat
from factloom.engines.checkpoint import find_checkpoint
from factloom.store.run import Run
from factloom.tasks.train.targets import targets_of
from factloom.text.answers import quoted_at
from factloom.text.drills import drills
from factloom.text.words import contains
from factloom.training.examples import AS_CHOSEN, WORDING, bare_example, worded
from factloom.training.packing import Scorer
from factloom.training.ternary import Steering, ternary_loss
from factloom.training.trainer import Trainer

DECLINE = "The passage does not say."
MINE = "The Orlo mine was opened by Piet Haas in 1871. It yields copper, and employs 240 people from Dorna."


def asked(count=12):
    """Every third lacks its answer, and a quarter of the responses to the others decline."""
    return [
        {
            "topic": "Varnia",
            "question": f"Who built bridge {'x' * n}?",
            "context": RIVER if n % 3 else MINE,
            "answers": ["Anna Berg"] * (n % 3 > 0),
            "responses": [*FALSE, "The text doesn't tell us that."] if n % 3 else FALSE,
        }
        for n in range(1, count + 1)
    ]


@pytest.fixture
def trained(tmp_path_factory, tiny):
    def train(*settings, rows=None, folder=None):
        folder = folder or tmp_path_factory.mktemp("train")
        base = (f"model={tiny['llama']}", "train.learning_rate=1e-3", "train.batch_size=2")
        run_rows(folder, rows or asked(), *base, *settings, until="train")
        return folder / "run"

    return train


def drilled(run):
    file = (run / "model").resolve().with_name("drills.parquet")
    return pq.read_table(file).to_pylist() if file.exists() else []


def test_bare_answers_are_learnt_without_a_reference_and_the_page_says_how(trained, cli, monkeypatch):
    monkeypatch.delattr(Trainer, "_measure")
    run = trained("train.learning_rate=3e-2", "train.epochs=6", "train.drills=0")
    log = table(run, "training")
    assert log[0]["loss"] == pytest.approx(1) and min(row["loss"] for row in log[-6:]) < 0.6
    assert {(row["objective"], row["reward_gap"]) for row in log} == {("ternary", None)}
    assert stored((run / "model").resolve().parent, "config.json")["train"]["declines"] == 0.9 * 0.25
    cli("report", run)
    page = (run / "report.html").read_text()
    assert "with ternary" in page and "Ranking accuracy" not in page
    assert "trained before" not in cli("train", run, *sets("train.declines=0.1", "train.epochs=1"))
    assert "Deleted 1" in cli("prune", run)


def test_a_model_that_is_mostly_right_keeps_its_wording_and_gets_no_drills(tmp_path, talker):
    row = {"context": RIVER, "answers": ["Varnia", "Korr Hills", "Salmon", "Naples", "Jupiter"]}
    rows = [row | {"question": f"What of river {'x' * n}?"} for n in range(1, 41)]
    run_rows(tmp_path, rows, *talker, "ingest.unanswerable=0", until="train")
    run = tmp_path / "run"
    targets = targets_of(Run(run)).values()
    own = [target.best for target in targets if target.is_own]
    assert len(targets) == 40 and len(own) > 10
    assert all(any(row["text"].startswith(text[:20]) for row in table(run, "responses")) for text in own)
    assert {(row["objective"], row["reward_gap"]) for row in table(run, "training")} == {("ternary", None)}
    assert not drilled(run)


@pytest.mark.parametrize("answers", [["Anna Berg"], None])
def test_the_target_is_the_shortest_faultless_answer_or_else_the_answer_behind_a_lead(tmp_path, answers):
    short, long = "Anna Berg built it.", "Anna Berg built its first bridge in 1932."
    rows = [
        {"question": question, "context": RIVER, "answers": answers, "responses": responses}
        for question, responses in [
            ("Who built the first bridge?", [long, short]),
            ("Who built the bridge in 1932?", [f"{long} {FALSE[0]}"]),
            ("Who built the first bridge over the Tessel?", FALSE),
        ]
    ]
    rows.append(
        {"question": "Who won?", "context": RIVER, "answers": [], "responses": ["I can't tell.", short]}
    )
    run_rows(tmp_path, rows, "ingest.unanswerable=0", "pair.bare=false")
    found = {
        (own.best, own.answer and own.best[slice(*own.answer)], own.is_own, own.decline)
        for own in targets_of(Run(tmp_path / "run")).values()
    }
    assert found == {
        (short, "Anna Berg", True, DECLINE),
        (long, "Anna Berg", True, DECLINE),
        ("The answer is Anna Berg.", "Anna Berg.", False, DECLINE),
        (DECLINE, None, False, DECLINE),
    }
    run_rows(tmp_path, rows, "pair.bare=true")
    assert {own.best for own in targets_of(Run(tmp_path / "run")).values()} == {"Anna Berg.", DECLINE}
    assert {row["responses"][0] for row in table(tmp_path / "run", "lists")} == {"Anna Berg.", DECLINE}


def test_explanations_in_its_own_wording_are_trained_by_mask_dpo(trained):
    answer = "Anna Berg built its first bridge in 1932, and Karl Moser rebuilt the bridge in 1958."
    rows = [row | {"context": RIVER, "answers": [answer], "responses": [answer, *FALSE]} for row in asked(3)]
    assert table(trained("pair.bare=false", rows=rows), "training")[0]["objective"] == "mask_dpo"


@pytest.mark.parametrize(
    ("text", "accepted", "span"),
    [
        ("It was anna Berg.", ["Berg", "Anna Berg."], (7, 16)),
        ("In 19320.", ["1932", "."], None),
        ("It costs $6 (net).", ["$6 (net)"], (9, 17)),
        ("这座桥建于1932年。", ["1932年"], (5, 10)),
    ],
)
def test_an_answer_is_quoted_in_whole_words(text, accepted, span):
    assert quoted_at(text, accepted) == span


@pytest.mark.parametrize(
    ("is_own", "answer", "wording"), [(True, " Berg", "It is.<|im_end|>"), (False, " Berg<|im_end|>", "")]
)
def test_only_the_answer_earns_the_reward_and_only_its_own_wording_is_imitated(is_own, answer, wording):
    chat, prompt = ChatFormat(find_checkpoint(SMOL), config()), [{"role": "user", "content": "Who?"}]
    bare = bare_example(chat, config().train, prompt, ["It is Berg.", DECLINE], [])
    example = worded(bare, chat, "It is Berg.", (6, 10), is_own)
    best = example.responses[0]
    assert [chat.tokenizer.decode(best.tokens[best.counted[:, own]]) for own in (AS_CHOSEN, WORDING)] == [
        answer,
        wording,
    ]
    sums = torch.tensor([[0.8, 1e-6, 1], [0.25, 1, 1]]).log()
    right = 0.8 * (1 - 0.25)
    loss, (missed, _, declined) = ternary_loss(example, sums, 1, 0)
    assert (missed, declined) == pytest.approx((1 - right, 0.25))
    assert loss == pytest.approx(-4 * (right + 0.2 * 0.25) - 0.2 * math.log(right * 1e-6**0.5), abs=1e-5)


def test_other_questions_are_trained_by_mask_dpo(trained):
    mixed = table(trained("train.batch_size=14", rows=asked() + answered(2)), "training")
    assert mixed[0]["objective"] == "ternary" and mixed[0]["reward_gap"] == pytest.approx(0, abs=1e-4)
    assert mixed[0]["loss"] == pytest.approx((12 + 2 * math.log(2)) / 14, abs=1e-4)
    few = trained(rows=asked(2) + answered(3))
    assert table(few, "training")[0]["objective"] == "mask_dpo" and not drilled(few)


def test_drills_are_answered_by_their_own_passage_or_declined(trained):
    rows = drilled(trained(rows=asked(24)))
    assert 4 * 24 < len(rows) <= 5 * 24
    for row in rows:
        passage, _, question = row["prompt"][-1]["content"].partition("Question: ")
        assert "bridge x" not in question and (row["response"] == DECLINE or row["response"][:-1] in passage)
    assert any(row["response"] == DECLINE for row in rows)


def test_a_passage_in_another_language_has_no_drills(trained):
    german = (
        "Anna Berg baute die erste Brücke über die Tessel, und im Jahr 1958 wurde sie von der Stadt erneuert."
    )
    run = trained(rows=[row | {"context": german} for row in asked(4)])
    assert table(run, "training")[0]["objective"] == "ternary" and not drilled(run)


def test_passages_that_follow_the_question_have_no_drills(trained):
    rows = [row | {"context": f"{RIVER} {MINE} {RIVER}"} for row in asked(4)]
    assert drilled(trained("ingest.template={context} {question} Be brief.", rows=rows))
    assert not drilled(trained("ingest.template={question} {context}", rows=rows))


@given(
    st.lists(st.sampled_from([*RIVER.split(), *MINE.split(), "(", ")", "$", "%", "\n", '"'])), st.integers()
)
def test_a_drill_asks_for_words_of_the_passage_and_does_not_give_them_away(parts, seed):
    passage = " ".join(parts)
    for question, answer in drills(passage, random.Random(seed)):
        assert answer in passage and question.endswith("?") and not contains(question, answer)


def test_names_numbers_and_phrases_are_asked_for():
    found = {own.answer: own.question.lower() for own in drills(MINE, random.Random(0))}
    assert {"Piet Haas", "1871", "240"} <= found.keys() and "The" not in found
    assert "who" in found["Piet Haas"] and found["240"].startswith("how many")


def test_drills_behind_one_passage_have_the_likelihood_of_separate_chats(tiny):
    def turn(question):
        return [{"role": "user", "content": f"{RIVER}\n\n{question}"}]

    chat, model = (
        ChatFormat(find_checkpoint(SMOL), config()),
        AutoModelForCausalLM.from_pretrained(tiny["llama"]),
    )
    rows = [
        {"prompt": turn("Who built it?"), "response": "Berg."},
        {"prompt": turn("When?"), "response": "1932."},
    ]
    examples = [
        bare_example(chat, config().train, own["prompt"], [own["response"]], rows[1:]) for own in rows
    ]
    together, scorer = examples[0].drilled, Scorer(model)
    assert together.size < examples[0].size + 20
    torch.testing.assert_close(scorer([together]), scorer(examples), rtol=1e-5, atol=1e-4)
    assert bare_example(chat, config("train.max_length=20").train, rows[0]["prompt"], ["Berg."], []) is None


def test_a_decline_gains_only_where_the_answer_is_less_likely_than_its_worth():
    chat, prompt = ChatFormat(find_checkpoint(SMOL), config()), [{"role": "user", "content": "Who?"}]
    example = bare_example(chat, config().train, prompt, ["A.", DECLINE], [])

    def push(right, penalty=0):
        """On the decline's logit, where `right` is the chance that an attempt is right."""
        logit = torch.zeros((), requires_grad=True)
        chances = torch.stack([(-logit).sigmoid() * right, logit.sigmoid()])
        return -torch.autograd.grad(ternary_loss(example, chances.log()[:, None], 1, penalty)[0], logit)[0]

    assert push(0.05) > 0 > push(0.6)
    assert push(0.6, -0.3) == pytest.approx(push(0.6) + 0.3)


@pytest.mark.parametrize("pull", [-0.3, 0, 0.3])
def test_steering_settles_at_the_wanted_share_against_a_steady_pull(pull):
    steering, odds = Steering(0.3), torch.tensor(2.0)
    for _ in range(150):
        steering.observe(float(odds.sigmoid()))
        odds += 2 * (pull - steering.penalty)
    assert odds.sigmoid() == pytest.approx(0.3, abs=0.01)


def test_steering_goes_on_after_a_stop(trained, tmp_path, monkeypatch):
    step, penalties = Trainer._step, []

    def stopping(self, *arguments):
        penalties.append(self._steering.penalty)
        if len(penalties) == 6:
            raise KeyboardInterrupt
        return step(self, *arguments)

    unbroken = trained("train.checkpoint_minutes=0")
    monkeypatch.setattr(Trainer, "_step", stopping)
    with pytest.raises(KeyboardInterrupt):
        trained("train.checkpoint_minutes=0", folder=tmp_path)
    assert_same_training(unbroken, trained("train.checkpoint_minutes=0", folder=tmp_path))
    assert penalties[0] > penalties[5] == penalties[6]


@pytest.mark.slow
def test_two_processes_equal_one(trained):
    rows = asked() + answered(3)
    assert_same_training(trained(rows=rows), trained("train.processes=2", rows=rows))
