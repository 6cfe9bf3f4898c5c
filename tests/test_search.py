"""Dual-reward decoding."""

import json
from collections import Counter
from itertools import product

import pytest
import torch
from support import DEMO, PROJECT, SMOL, config, run_rows, sets, table, write_lines
from transformers import AutoModelForCausalLM, LlamaConfig

from factloom.engines.base import Request
from factloom.engines.choose import open_engine
from factloom.engines.hf.shared_prefix import enable_sharing
from factloom.engines.search.engine import prompt_tokens
from factloom.engines.search.particles import ParticleSearch, Query, drawn
from factloom.schemas.sections import Search

PROMPT, END, LENGTH = [2, 1], 0, 3
TEXTS = [
    text
    for n in range(1, LENGTH + 1)
    for text in product(range(3), repeat=n)
    if END not in text[:-1] and (text[-1] == END or n == LENGTH)
]


def toy(seed):
    """Three tokens can follow, so that every text can be listed."""
    torch.manual_seed(seed)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = AutoModelForCausalLM.from_config(
        LlamaConfig(vocab_size=16, initializer_range=0.25, **shape)
    ).eval()
    assert enable_sharing(model)
    model.lm_head.bias = torch.nn.Parameter(torch.tensor([0.0] * 3 + [-1e4] * 13))
    return model


@torch.no_grad()
def log_probability(model, prompt, tokens):
    all_tokens = model(torch.tensor([[*prompt, *tokens]])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
    return float(all_tokens[range(len(tokens)), list(tokens)].sum())


def retokenised(tokens):
    """As another tokenizer would: two tokens merge into one, and one splits in two."""
    return [
        int(token)
        for token in "".join(map(str, tokens)).replace("2", "xy").replace("11", "2").replace("xy", "10")
    ]


@pytest.mark.parametrize("translate", [list, retokenised])
def test_sampling_agrees_with_the_exact_target_and_greedy_finds_its_mode(translate):
    backbone, expert = toy(0), toy(1)
    own = torch.tensor([log_probability(backbone, PROMPT, text) for text in TEXTS])
    target = (
        own + 0.5 * torch.tensor([log_probability(expert, PROMPT, translate(text)) for text in TEXTS])
    ).softmax(0)

    def search(count, **settings):
        run = ParticleSearch(Search(**settings), backbone, expert, translate, lambda text: text[-1] == END)
        return list(run([Query(PROMPT, PROMPT, LENGTH, 1.0, seed) for seed in range(count)]))

    counts = Counter(tuple(drawn(found, seed).tokens) for seed, found in search(800, particles=30))
    shares = torch.tensor([counts[text] / 800 for text in TEXTS])
    assert (shares - target).abs().sum() / 2 < 0.06
    assert (own.softmax(0) - target).abs().sum() / 2 > 0.2
    ((_, beams),) = search(1, particles=len(TEXTS), mode="greedy")
    assert sorted(tuple(beam.tokens) for beam in beams) == sorted(TEXTS)
    assert tuple(max(beams, key=lambda beam: beam.weight).tokens) == TEXTS[target.argmax()]


def test_an_expert_with_another_tokenizer_scores_the_decoded_text(tiny):
    chosen = config(
        f"model={tiny['llama']}", f"sample.search.expert={tiny['gpt2']}", "sample.search.particles=4"
    )
    messages = [{"role": "user", "content": "Hi"}]
    with open_engine(chosen, chosen.sample) as engine:
        ((_, found),) = engine.particles([Request(messages, 12, 1.0)], [""], lambda _: False)
        models = [AutoModelForCausalLM.from_pretrained(tiny[name]) for name in ("llama", "gpt2")]
        for particle in found:
            own = log_probability(models[0], prompt_tokens(engine, messages, ""), particle.tokens)
            theirs = engine.expert.chat.tokenizer.encode(engine.chat.decode(particle.tokens))
            reward = log_probability(models[1], prompt_tokens(engine.expert, messages, ""), theirs)
            assert particle.score == pytest.approx(own + 0.5 * reward, rel=1e-4)


def test_the_search_samples_for_the_pipeline_and_is_marked_off_policy(tmp_path, tiny):
    settings = (
        f"model={tiny['llama']}",
        f"sample.search.expert={tiny['gpt2']}",
        "sample.n=2",
        "sample.max_tokens=5",
    )
    run_rows(tmp_path, DEMO[:2], *settings, until="sample")
    assert [(row["source"], row["off_policy"]) for row in table(tmp_path / "run", "responses")] == [
        ("search", True)
    ] * 4


ROWS = [
    {"premise": "A dog runs in the park.", "hypothesis": "An animal is in the park.", "label": "entailment"},
    {
        "premise": "A man is asleep in bed.",
        "hypothesis": "The man is running a race.",
        "label": "contradiction",
    },
]


def test_explain_follows_the_classifier_tests_faithfulness_and_reuses_rows(tmp_path, cli):
    def explain(rows, *settings):
        source = write_lines(tmp_path / "a.jsonl", rows)
        small = (f"explain.search.expert={SMOL}", "explain.search.particles=3", "explain.max_tokens=6")
        cli(
            "explain",
            source,
            "--out",
            tmp_path / "run",
            "--config",
            PROJECT / "examples/explain-nli.toml",
            *sets(*small, *settings),
        )
        return json.loads((tmp_path / "run/rationales.json").read_text()), table(
            tmp_path / "run", "rationales"
        )

    result, rows = explain(ROWS)
    assert result["accuracy"]["value"] == 1
    assert [row["answer"] for row in rows if not row["inserted"]] == ["Yes", "No"]
    changed = [row for row in rows if row["changed"]]
    assert result["faithfulness"]["rows"] == len(changed) > 0
    assert all(row["rationale"] and row["inserted"] in row["prompt"] for row in changed)
    assert result["made"]["settings"]["explain.max_tokens"] == 6
    again, fewer = explain(ROWS[:1])
    assert (again["computed"], fewer) == (0, rows[:4])
    _, rows = explain(ROWS, "explain.local_reward=false", "explain.hint=true", "explain.insertions=0")
    assert rows[1]["prompt"].endswith("the answer is: No")
    assert rows[1]["answer"] in ("Yes", "No", "Not sure")


def test_an_open_answer_and_an_overlong_input(tmp_path, cli):
    questions = ["What is the capital of France?", "What colour is grass?", "Why? " * 900]
    source = write_lines(tmp_path / "a.jsonl", [{"question": question} for question in questions])
    settings = (
        "explain.search.expert=openai-community/gpt2",
        "explain.search.particles=2",
        "explain.max_tokens=4",
    )
    cli("explain", source, "--out", tmp_path / "run", *sets(*settings))
    assert "Paris" in table(tmp_path / "run", "rationales")[0]["answer"]
    assert [row["reason"] for row in table(tmp_path / "run", "dropped")] == ["prompt_too_long"]
