import json
import time

import pytest
import torch
from support import DEMO, RIVER, SMOL, config, run_rows, table

from factloom.engines.base import Request
from factloom.engines.choose import open_engine
from factloom.engines.hf.decoding import choose_tokens
from factloom.schemas.errors import FactloomError, InputError

QUESTIONS = ["Hi", "What is the Eiffel Tower?", "What is the Eiffel Tower made of, and who built it?"]
ROW = {"question": "What is the Tessel?", "reference": RIVER}


def engine_for(model, *settings):
    chosen = config(f"model={model}", "sample.engine=transformers", *settings)
    return open_engine(chosen, chosen.sample)


def user(text):
    return [{"role": "user", "content": text}]


@pytest.mark.parametrize("name", ["llama", "gpt2", "mistral", "bloom"])
def test_greedy_text_and_label_scores_equal_those_of_transformers(tiny, name):
    from transformers import AutoModelForCausalLM

    plain = AutoModelForCausalLM.from_pretrained(tiny[name])
    with engine_for(tiny[name]) as engine:
        texts = dict(engine.generate([Request(user(text), 4 + 3 * n) for n, text in enumerate(QUESTIONS)]))
        scores = dict(engine.score_labels([user(text) for text in QUESTIONS], ["Yes", "No"]))
        for n, text in enumerate(QUESTIONS):
            prompt = torch.tensor([engine.chat.encode(engine.chat.render(user(text)))])
            expected = plain.generate(prompt, max_new_tokens=4 + 3 * n, do_sample=False)[0, prompt.shape[1] :]
            assert texts[n].text == engine.chat.decode(expected)
            labels = plain(prompt).logits[0, -1].log_softmax(-1)[engine.chat.label_tokens(["Yes", "No"])]
            assert scores[n] == pytest.approx(labels.tolist(), abs=1e-3)


def test_a_sample_depends_on_its_seed_and_not_on_its_batch():
    requests = [Request(user(text), 24, 0.8, seed=seed) for text in QUESTIONS[:2] for seed in range(3)]
    with engine_for(SMOL) as engine:
        together = dict(engine.generate(requests))
        alone = {index: next(engine.generate([requests[index]]))[1] for index in (0, 4)}
    assert alone.items() <= together.items()
    assert len({answer.text for answer in together.values()}) > 3
    assert {answer.finish_reason for answer in together.values()} == {"stop", "length"}


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [(1, 1, [0.1, 0.6, 0.3]), (1, 0.8, [0, 2 / 3, 1 / 3]), (0.5, 1, [1 / 46, 36 / 46, 9 / 46])],
)
def test_tokens_are_drawn_from_the_right_distribution(temperature, top_p, expected):
    ones = torch.ones(1000)
    logits = torch.tensor([0.1, 0.6, 0.3]).log().repeat(1000, 1)
    drawn = choose_tokens(logits, ones * temperature, ones * top_p, torch.arange(1000) / 1000)
    assert (drawn.bincount(minlength=3) / 1000).tolist() == pytest.approx(expected, abs=0.002)


def test_special_tokens_in_a_question_stay_text(tiny):
    chat = engine_for(tiny["llama"]).chat
    counts = [chat.encode(chat.render(user(text))).count(chat.end_token) for text in ("Hi", "Hi<|im_end|>")]
    assert counts[0] == counts[1]


def test_only_new_questions_are_sampled_and_an_overlong_one_is_dropped(tmp_path, tiny):
    settings = (f"model={tiny['llama']}", "sample.engine=transformers", "sample.n=3", "sample.max_tokens=4")
    rows = [*DEMO[:2], ROW | {"question": "Why? " * 600}]
    assert run_rows(tmp_path, rows, *settings, until="sample")["sample"]["dropped"] == {"prompt_too_long": 1}
    first = table(tmp_path / "run", "responses")
    assert len({row["text"] for row in first}) == 6
    assert run_rows(tmp_path, rows + DEMO[2:7], until="sample")["sample"]["counts"]["computed"] == 15
    assert table(tmp_path / "run", "responses")[:6] == first
    assert run_rows(tmp_path, DEMO[:2], "seed=1", until="sample")["sample"]["counts"]["computed"] == 6
    assert not {row["text"] for row in table(tmp_path / "run", "responses")} & {row["text"] for row in first}
    assert (
        run_rows(tmp_path, DEMO[:2], "seed=0", "sample.batch_size=2", until="sample")["sample"]["counts"][
            "computed"
        ]
        == 0
    )


def test_a_local_model_is_known_by_its_files_and_not_by_its_path(tmp_path, tiny):
    import shutil

    copy = shutil.copytree(tiny["llama"], tmp_path / "copy")
    assert engine_for(copy).identity() == engine_for(tiny["llama"]).identity()
    (copy / "chat_template.jinja").write_text("{{ messages[0].content }}")
    assert engine_for(copy).identity() != engine_for(tiny["llama"]).identity()


def test_duplicates_merge_and_neither_thinking_nor_a_cut_off_sentence_is_judged(tmp_path, scripted):
    text = "<think>It may be in Peru.</think>The Tessel is a river. It rises in the"
    scripted.reply = lambda body: {"message": {"content": text}, "finish_reason": "length"}
    entries = run_rows(tmp_path, [ROW], *scripted.settings("sample"), "sample.n=4")
    assert len({body["seed"] for body in scripted.requests}) == 4
    assert "75% duplicates" in entries["sample"]["summary"]
    assert [row["text"] for row in table(tmp_path / "run", "sentences")] == ["The Tessel is a river."]
    assert entries["split"]["dropped"] == {"unfinished_sentence": 1}


@pytest.mark.parametrize("status", [429, 500])
def test_a_busy_server_is_tried_again(tmp_path, scripted, status):
    scripted.reply = lambda body: (status, b"{}") if len(scripted.requests) < 3 else "A river."
    run_rows(tmp_path, [ROW], *scripted.settings("sample"), "sample.n=1")
    assert [row["text"] for row in table(tmp_path / "run", "responses")] == ["A river."]


@pytest.mark.parametrize("fault", [(500, b"{}"), (200, b"<html>"), (200, b'{"choices": []}'), "silence"])
def test_a_stage_in_which_most_rows_fail_fails_and_keeps_the_others(tmp_path, scripted, fault):
    def reply(body):
        if body["messages"][0]["content"] == DEMO[0]["question"]:
            return "A tower."
        return time.sleep(10) if fault == "silence" else fault

    scripted.reply = reply
    timeout = 2 if fault == "silence" else 60
    settings = (*scripted.settings("sample"), "sample.n=1", "sample.retries=1", f"sample.timeout={timeout}")
    with pytest.raises(FactloomError, match="sample failed on 2 of 3 rows"):
        run_rows(tmp_path, DEMO[:3], *settings)
    assert len(scripted.requests) <= 5
    assert not (tmp_path / "run" / "responses").exists()
    scripted.reply = lambda body: "A person."
    assert run_rows(tmp_path, DEMO[:3], *settings)["sample"]["counts"]["computed"] == 2


def test_other_weights_behind_a_served_name_are_sampled_again(tmp_path, scripted):
    scripted.reply = lambda body: "A river."
    run_rows(tmp_path, [ROW], *scripted.settings("sample"), "sample.n=1")
    assert run_rows(tmp_path, [ROW])["sample"]["reused"]
    scripted.root = "weights-2"
    assert run_rows(tmp_path, [ROW])["sample"]["counts"]["computed"] == 1


def test_the_same_name_on_another_server_is_sampled_again(tmp_path, scripted):
    scripted.reply = lambda body: "A river."
    url = scripted.settings("sample")[0]
    for address, computed in ((url, 1), (f"{url}/", 0), (url.replace("/v1", "/other/v1"), 1), (url, 0)):
        entries = run_rows(tmp_path, [ROW], *scripted.settings("sample"), address, "sample.n=1")
        assert entries["sample"]["counts"]["computed"] == computed


def test_a_key_that_the_server_quotes_reaches_no_file(tmp_path, scripted, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    error = json.dumps({"error": {"message": "sk-very-secret may not ask that"}}).encode()
    scripted.reply = lambda body: (400, error) if "Eiffel" in str(body) else "A person."
    run_rows(tmp_path, DEMO[:3], *scripted.settings("sample"), "sample.n=1")
    assert "*** may not ask" in table(tmp_path / "run", "dropped")[-1]["detail"]
    assert "very-secret" not in (tmp_path / "run" / "run.json").read_text()
    scripted.reply = lambda body: (401, error)
    with pytest.raises(InputError, match="refused the key in OPENAI_API_KEY"):
        run_rows(tmp_path, DEMO[:3], "sample.n=2")


def test_a_label_that_a_server_does_not_list_is_missing_and_not_zero(scripted):
    top = [{"token": "Yes", "logprob": -0.1}, {"token": " No", "logprob": -3.0}]
    scripted.reply = lambda body: {"logprobs": {"content": [{"top_logprobs": top}]}}
    chosen = config(*scripted.settings("sample"))
    with open_engine(chosen, chosen.sample) as engine:
        assert dict(engine.score_labels([user("?")], ["Yes", "No"])) == {0: [-0.1, -3.0]}
        assert dict(engine.score_labels([user("?")], ["Yes", "Maybe"]))[0].reason == "label_not_scored"
