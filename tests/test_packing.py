"""Tokens, masks, and the packed pass against separate ones."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FALSE, TRUE, answered, config, run_rows, table
from transformers import AutoModelForCausalLM

from factloom.engines.chat import ChatFormat
from factloom.engines.checkpoint import find_checkpoint
from factloom.engines.hf import onednn
from factloom.schemas.sections import Model
from factloom.schemas.training import OBJECTIVES
from factloom.training import packing
from factloom.training.examples import AS_CHOSEN, AS_REJECTED, END, build_examples, token_labels
from factloom.training.loss import StepLoss


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    questions = answered(2)
    questions[1]["question"] += " Tell me all that you know of it, please."
    run_rows(folder, questions, "pair.strategy=all")
    return {name: table(folder / "run", name) for name in ("pairs", "lists")}


@pytest.fixture(scope="module")
def chats(tiny):
    return {name: ChatFormat(find_checkpoint(str(folder)), Model()) for name, folder in tiny.items()}


def examples_of(rows, chat, *settings, drop=None):
    chosen = config(*settings).train
    return build_examples(rows[chosen.table], chat, chosen, drop)


def separate_sums(model, examples):
    sums = []
    for example in examples:
        for response in example.responses:
            tokens = torch.tensor(example.prompt + response.tokens.tolist())
            all_tokens = model(tokens[None]).logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])[:, 0]
            sums.append(all_tokens[len(example.prompt) - 1 :] @ torch.tensor(response.counted).float())
    return torch.stack(sums)


@pytest.mark.parametrize(
    ("name", "packs"), [("llama", True), ("gpt2", True), ("mistral", False), ("bloom", False)]
)
def test_log_probabilities_and_gradients_equal_those_of_separate_passes(
    tiny, rows, chats, monkeypatch, on_onednn, name, packs
):
    monkeypatch.setattr(packing, "_LOGITS_AT_ONCE", 16 * 50_000)
    examples = examples_of(rows, chats[name])
    plain, scorer = (AutoModelForCausalLM.from_pretrained(tiny[name]) for _ in range(2))
    scorer = packing.Scorer(scorer)
    onednn.for_training(scorer)
    assert (scorer.packing_limit > 100) == packs
    packed, separate = scorer(examples), separate_sums(plain, examples)
    torch.testing.assert_close(packed, separate, rtol=1e-5, atol=1e-4)
    weights = torch.linspace(-1, 1, packed.numel()).view_as(packed)
    ((packed + separate) * weights).sum().backward()
    for ours, theirs in zip(scorer.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(
            ours.grad, theirs.grad, rtol=1e-3, atol=1e-4 * float(theirs.grad.abs().max()) + 1e-6
        )


@pytest.mark.parametrize("shape", [(0, 8), (8,), (1, 8), (2, 3, 8)])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_linear_layer_on_onednn_has_torchs_gradients(on_onednn, shape, frozen):
    layer, given = torch.nn.Linear(8, 4).requires_grad_(not frozen), torch.randn(shape, requires_grad=True)
    wanted = [given] if frozen else [given, layer.weight, layer.bias]
    expected = torch.autograd.grad(layer(given).sin().sum(), wanted)
    onednn.for_training(layer)
    torch.testing.assert_close(torch.autograd.grad(layer(given).sin().sum(), wanted), expected)


def test_training_sees_the_sampled_prompt_each_response_once_and_one_end_token(rows, chats):
    chat = chats["llama"]
    example = examples_of(rows, chat, "train.objective=dpo")[0]
    assert (len(example.responses), len(example.pairs)) == (3, 3)
    pair = rows["pairs"][0]
    whole = chat.tokenizer.apply_chat_template(pair["prompt"] + pair["chosen"])["input_ids"]
    assert example.prompt + example.responses[0].tokens.tolist() == whole[:-1]
    assert example.responses[0].counted[:, END].tolist().count(True) == 1


def test_a_mask_counts_the_chosen_truths_and_the_rejected_falsehoods(rows, chats):
    half_true = examples_of(rows, chats["llama"])[0].responses[1]
    sides = [
        chats["llama"].decode(half_true.tokens[half_true.counted[:, side]])
        for side in (AS_CHOSEN, AS_REJECTED)
    ]
    assert sides == [TRUE[0], f" {FALSE[0]}"]


@pytest.mark.parametrize(("setting", "counts"), [("both", False), ("always", True)])
def test_ending_is_not_punished_when_only_the_rejected_response_ended(rows, chats, setting, counts):
    cut_off = {"pairs": [rows["pairs"][0] | {"chosen_ended": False}]}
    chosen, rejected = examples_of(cut_off, chats["llama"], f"train.end_token={setting}")[0].responses
    assert chats["llama"].end_token not in chosen.tokens
    assert rejected.counted[:, END].any() == counts


def test_an_overlong_response_is_dropped_and_never_cut(rows, chats):
    dropped = []
    example = examples_of(rows, chats["llama"], "train.objective=dpo")[0]
    limit = len(example.prompt) + len(example.responses[0].tokens) - 1
    kept = examples_of(
        rows, chats["llama"], f"train.max_length={limit}", drop=lambda *row: dropped.append(row)
    )
    assert dropped[0][:2] == (rows["pairs"][0]["chosen_id"], "too_long_to_train")
    assert len(kept[0].pairs) == 1


@given(
    st.lists(st.text("ab é长😀.", min_size=1, max_size=8), min_size=1, max_size=5),
    st.sampled_from(["llama", "gpt2"]),
)
def test_each_token_has_the_label_of_its_characters(chats, pieces, name):
    text, edges = "".join(pieces), np.cumsum([0, *map(len, pieces)])
    spans = [{"start": edges[n], "end": edges[n + 1], "label": n} for n in range(0, len(pieces), 2)]
    tokens, offsets = chats[name].response_tokens(text)
    assert chats[name].decode(tokens) == text
    for (start, end), label in zip(offsets, token_labels(offsets, spans), strict=True):
        touched = [
            span["label"] for span in spans if span["start"] < max(end, start + 1) and start < span["end"]
        ]
        assert label == (touched[0] if touched else None)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_empty_masks_give_no_nan(rows, chats, objective):
    settings = config(f"train.objective={objective}").train
    example = examples_of(rows, chats["llama"], f"train.objective={objective}")[0]
    for response in example.responses:
        response.counted[:] = False
    sums = torch.zeros(3, 3, requires_grad=True)
    loss, metrics = StepLoss(settings, [example], settings.table == "lists")(example, sums, torch.zeros(3, 3))
    assert metrics.isfinite().all()
    assert torch.autograd.grad(loss, sums)[0].isfinite().all()


def test_masked_ranknet_is_mask_dpo_over_all_pairs(rows, chats):
    losses = []
    for settings in (["train.objective=ranknet", "train.mask=true"], []):
        settings = [*settings, "train.sft_weight=0"]
        example = examples_of(rows, chats["llama"], *settings)[0]
        sums = -(torch.arange(9.0).view(3, 3) ** 2)
        losses.append(StepLoss(config(*settings).train, [example])(example, sums, torch.zeros(3, 3))[0])
    assert losses[0] == pytest.approx(losses[1])
