"""The Python interface, and `check` from the shell."""

import asyncio
import json
import pickle
import subprocess
import sys

import pytest
from support import (
    FALSE,
    OVERLAP,
    RIVER,
    TRUE,
    answered,
    environment,
    run_rows,
    sets,
    table,
    unanswered,
    write_lines,
)

import factloom

QUICK = {"annotate": {"annotator": "overlap:Overlap"}, "ingest.test_share": 0}


@pytest.mark.parametrize("kind", ["path", "dicts", "DataFrame", "Dataset"])
def test_run_takes_any_source_inside_an_event_loop_and_gives_the_commands_rows(tmp_path, kind, cli):
    import datasets
    import pandas as pd

    rows = [*answered(2), answered(3)[2] | {"topic": None}]
    run_rows(tmp_path, rows)
    source = {
        "path": lambda _: tmp_path / "input.jsonl",
        "dicts": list,
        "DataFrame": pd.DataFrame,
        "Dataset": datasets.Dataset.from_list,
    }[kind](rows)

    async def cell():
        return factloom.run(source, out=tmp_path / "mine", until="pair", config=QUICK)

    result = asyncio.run(cell())
    assert result.table("pairs").to_pylist() == table(tmp_path / "run", "pairs")
    assert "3 pairs" in result._repr_html_() and result.model is None
    assert "up to date" in cli("ingest", result.path)


def test_mistakes_are_exceptions(tmp_path):
    with pytest.raises(factloom.InputError, match="Did you mean 'sample.n'"):
        factloom.run(answered(), tmp_path / "run", config={"sample": {"nn": 2}})
    with pytest.raises(factloom.InputError, match="a list of dicts"):
        factloom.run([], tmp_path / "run")
    with pytest.raises(factloom.InputError, match="needs a reference"):
        factloom.check("It is long.")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_host_keeps_its_environment_logging_and_signals(tmp_path):
    script = f"""
import logging, os, signal, sys
def state():
    return dict(os.environ), list(logging.root.handlers), logging.root.level, list(map(signal.getsignal, (1, 2, 15)))
before = state()
import factloom
assert not {{"pyarrow", "pydantic", "numpy"}} & set(sys.modules)
factloom.run({answered(2)}, "run", until="pair", config={{"ingest.test_share": 0}})
result = factloom.check("It is 93 km long.", reference={RIVER!r})
assert state() == before and "prefect" not in sys.modules
print(result.sentences[0].label)
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment(), text=True
    )
    assert printed.strip() == "contradicted"


def test_check_gives_the_pipelines_scores(tmp_path):
    rows = [
        *answered(2),
        {
            "question": "Who built it?",
            "context": RIVER,
            "answers": ["Anna Berg"],
            "responses": ["Anna Berg.", "I don't know."],
        },
    ]
    run_rows(tmp_path, rows)
    expected = [(row["score"], row["outcome"]) for row in table(tmp_path / "run", "scores")]
    for source in (rows, tmp_path / "input.jsonl", str(tmp_path / "input.jsonl")):
        assert [(own.score, own.outcome) for own in factloom.check(source, config=QUICK)] == expected


def test_check_marks_words_keeps_its_models_and_shows_text_as_text(monkeypatch):
    result = factloom.check(
        f"{TRUE[0]} It is 93 km long.", reference=RIVER, question="<b>What</b> is the Tessel?"
    )
    (word,) = result.sentences[1].wrong_words
    assert "93" in result.response[word["start"] : word["end"]] and result.sentences[0].label == "supported"
    assert "<b>What" not in result._repr_html_() and "<u>93" in result._repr_html_()
    monkeypatch.setattr("factloom.engines.checkpoint.Checkpoint.load", None)
    assert (
        factloom.check(TRUE[1], reference=RIVER).score > 0.5 > factloom.check(FALSE[0], context=[RIVER]).score
    )
    assert factloom.check("", reference=RIVER).score is None


def test_the_command_has_json_and_fails_under_a_score(tmp_path, cli):
    (source := tmp_path / "a.csv").write_text(
        f'response,reference\n{TRUE[0]},"{RIVER}"\n{FALSE[0]},"{RIVER}"\n'
    )
    result = json.loads(cli("check", source, "--json", "--fail-under", 0.3, *sets(OVERLAP)))
    assert [own["sentences"][0]["label"] for own in result["responses"]] == ["supported", "unverifiable"]
    shown = cli("check", source, "--fail-under", 0.9, *sets(OVERLAP), code=1)
    assert f"? {FALSE[0]}" in shown and "is under 0.9" in shown
    assert list(tmp_path.iterdir()) == [source]
    assert "line 1: there is no response" in cli(
        "check", write_lines(tmp_path / "b.jsonl", unanswered(1)), code=2
    )


def test_a_reward_has_both_trls_signature_and_verls():
    reward = pickle.loads(pickle.dumps(factloom.reward(QUICK)))
    texts = [TRUE[0], FALSE[0], ""]
    plain = reward(prompts=["What is it?"] * 3, completions=texts, reference=[RIVER] * 3, trainer_state=None)
    assert plain[0] > 0.5 and plain[1:] == [0, 0]
    chats = [[{"role": "system", "content": RIVER}, {"role": "user", "content": "Tell me of it."}]] * 3
    assert (
        reward(prompts=chats, completions=[[{"role": "assistant", "content": own}] for own in texts]) == plain
    )
    assert reward("source", TRUE[0], RIVER) == plain[0]
    verl = {"data_source": "", "ground_truth": {"target": ["Anna Berg"]}, "extra_info": {"question": "Who?"}}
    assert [reward(solution_str=text, **verl) for text in ("Anna Berg.", "I don't know.", "Moser.")] == [
        1,
        0.5,
        0,
    ]


def test_grpo_learns_from_the_reward(tmp_path, talker):
    import datasets
    import trl
    from transformers import AutoTokenizer

    model = talker[0].removeprefix("model=")
    options = {
        "num_generations": 8,
        "per_device_train_batch_size": 16,
        "max_completion_length": 2,
        "max_steps": 30,
    }
    options |= {"use_cpu": True, "bf16": False, "report_to": [], "save_strategy": "no", "logging_steps": 10}
    trainer = trl.GRPOTrainer(
        model,
        factloom.reward(QUICK),
        trl.GRPOConfig(str(tmp_path), learning_rate=0.05, gradient_checkpointing=False, **options),
        datasets.Dataset.from_list([{"prompt": "What is it?", "reference": RIVER}] * 8),
        processing_class=AutoTokenizer.from_pretrained(model, pad_token="<end>"),
    )
    trainer.train()
    rewards = [row["rewards/factloom/mean"] for row in trainer.state.log_history if "reward" in row]
    assert rewards[-1] > rewards[0] + 0.1
