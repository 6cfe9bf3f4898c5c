"""Inputs and helpers that several test files share."""

import json
import math
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from factloom.runtime.chain import Chain
from factloom.runtime.commands import run_pipeline
from factloom.schemas.settings import load_config
from factloom.store.run import Run

PROJECT = Path(__file__).parent.parent
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEMO = [json.loads(line) for line in (PROJECT / "examples/closed-book.jsonl").read_text().splitlines()]
OVERLAP = "annotate.annotator=overlap:Overlap"
RIVER = (
    "The Tessel is a river in northern Varnia. It is 39 km long. It rises in the Korr Hills and flows into "
    "Lake Ombra. Anna Berg built its first bridge in 1932, and Karl Moser rebuilt the bridge in 1958. "
    "Salmon and trout live in its upper course."
)
TRUE = [
    "The Tessel is a river in northern Varnia.",
    "It rises in the Korr Hills.",
    "Salmon live in its upper course.",
]
FALSE = ["Penguins guard the harbour of Naples.", "Dragons nest beneath Jupiter.", "Wizards juggle melons."]


def config(*settings):
    return load_config(settings=settings)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def answered(count=4):
    """Questions that bring three responses each: all true, half true and all false."""
    responses = [" ".join(TRUE), f"{TRUE[0]} {FALSE[0]}", " ".join(FALSE[1:])]
    return [
        {
            "topic": f"Tessel {n}",
            "question": f"What is river {n}?",
            "reference": f"{RIVER} It is number {n}.",
            "responses": responses,
        }
        for n in range(count)
    ]


def unanswered(count):
    return [row | {"responses": None} for row in answered(count)]


def run_stages(source, out, *settings, until="rank"):
    """What `factloom run` does, in this process."""
    return run_pipeline(Chain(), str(source), Run(out), None, settings, until)


def run_rows(folder, rows, *settings, until="rank"):
    source = write_lines(folder / "input.jsonl", rows)
    return run_stages(source, folder / "run", "ingest.test_share=0", OVERLAP, *settings, until=until)


def table(run, name):
    return pq.read_table(Path(run) / name).to_pylist()


def stored(run, name="run.json"):
    return json.loads((Path(run) / name).read_text())


def environment(**extra):
    return os.environ | {"PYTHONPATH": str(PROJECT / "examples"), "COLUMNS": "200"} | extra


def command(*arguments, venv=None):
    return [str(Path(venv or sys.prefix) / "bin" / "factloom"), *map(str, arguments)]


def factloom(*arguments, venv=None, cwd=None, env=None, code=0):
    done = subprocess.run(
        command(*arguments, venv=venv), capture_output=True, text=True, cwd=cwd, env=environment(**env or {})
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def interruptible():
    """For `preexec_fn`: a job that a shell put in the background ignores Ctrl-C, and its children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def sets(*settings):
    return [part for setting in settings for part in ("--set", setting)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


def write_talker(folder):
    """A model of a few KB with random weights, each of whose tokens is a whole sentence, true or false."""
    import torch
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    sentences = [f"{sentence[:-1]}{ending}." for sentence in TRUE + FALSE for ending in ("", " too", " now")]
    vocabulary = {token: number for number, token in enumerate(["<end>", "<other>", *sentences])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<other>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"(?<=[.?])\s+|\n"), "removed")
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", unk_token="<other>"
    ).save_pretrained(folder)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    settings = AutoConfig.for_model(
        "llama", vocab_size=20, eos_token_id=0, max_position_embeddings=64, **shape
    )
    AutoModelForCausalLM.from_config(settings).save_pretrained(folder)
    return folder


def prefers(sentence, body):
    """A scripted judge's reply: 0.9 for the answer that has the sentence more often."""
    first, second = body["messages"][0]["content"].partition("Answer 1:")[2].split("Answer 2:")
    lead = first.count(sentence) - second.count(sentence)
    p = 0.9 if lead > 0 else 0.1 if lead else 0.5
    top = [{"token": "1", "logprob": math.log(p)}, {"token": "2", "logprob": math.log(1 - p)}]
    return {"logprobs": {"content": [{"top_logprobs": top}]}}


def assert_same_training(first, second):
    from safetensors.torch import load_file

    losses = [[row["loss"] for row in table(run, "training")] for run in (first, second)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-4)
    weights = [load_file(run / "model" / "model.safetensors") for run in (first, second)]
    # Adam turns rounding in a gradient near zero into a whole step, so single weights may differ.
    assert max((weights[0][name] - weights[1][name]).abs().mean() for name in weights[0]) < 1e-5
