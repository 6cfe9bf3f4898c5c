"""Choosing what fits a machine, and going on when it does not. The GPUs here are pretended."""

import gc
import json

import pytest
import torch
from support import RIVER, TRUE, answered, config, run_rows, sets, table, unanswered
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

from factloom.engines import devices
from factloom.engines.hf import fbgemm, language_model, onednn
from factloom.runtime import chain, workers
from factloom.schemas.errors import FactloomError, InputError
from factloom.training import packing, plan

SHAPES = {"1.7B": (2048, 8192, 24, 32), "8B": (4096, 14336, 32, 8), "70B": (8192, 28672, 80, 8)}


@pytest.fixture
def machine(monkeypatch):
    def pretend(*gpus):
        for module in (devices, plan, workers):
            monkeypatch.setattr(module, "gpu_memories", lambda: [size * 2**30 for size in gpus])
        monkeypatch.setattr(plan, "main_memory", lambda: 24 * 2**30)

    return pretend


def shaped(folder, size):
    names = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_key_value_heads")
    shape = dict(zip(names, SHAPES[size], strict=True), vocab_size=49152 if size == "1.7B" else 128256)
    AutoConfig.for_model("llama", **shape).save_pretrained(folder)
    return f"model={folder}"


@pytest.mark.parametrize(
    ("size", "gpus", "method", "processes"),
    [
        ("1.7B", [], "LoRA", 1),
        ("1.7B", [80], "full fine-tuning", 1),
        ("8B", [24], "LoRA with checkpointing", 1),
        ("8B", [16], "QLoRA with checkpointing", 1),
        ("8B", [80] * 2, "LoRA with checkpointing", 2),
        ("70B", [80], "QLoRA with checkpointing", 1),
        ("70B", [80] * 8, "LoRA with FSDP and checkpointing", 8),
    ],
)
def test_the_defaults_choose_what_fits(tmp_path, machine, size, gpus, method, processes):
    machine(*gpus)
    chosen = plan.plan_training(config(shaped(tmp_path, size)))
    assert (chosen.method, chosen.processes) == (method, processes)


def test_a_model_that_cannot_fit_is_refused_before_any_work(tmp_path, machine):
    machine(24)
    with pytest.raises(InputError, match="does not fit.*72B parameters by QLoRA.*--until rank"):
        run_rows(tmp_path, answered(), shaped(tmp_path / "model", "70B"), until="train")
    assert not (tmp_path / "run").exists()


def test_a_dry_run_says_how_the_model_fits(tmp_path, machine, cli):
    machine()
    run_rows(tmp_path, answered())
    shown = cli(
        "run",
        tmp_path / "input.jsonl",
        "--out",
        tmp_path / "run",
        "--dry-run",
        *sets(shaped(tmp_path / "m", "1.7B")),
    )
    assert "The model fits" in shown and "by LoRA" in shown


@pytest.mark.parametrize(
    ("parameters", "gpus", "needed"), [(8e9, [24] * 4, 1), (32e9, [80] * 4, 1), (70e9, [80] * 8, 4)]
)
def test_sampling_takes_as_few_gpus_as_hold_the_model(machine, parameters, gpus, needed):
    machine(*gpus)
    assert devices.gpus_to_sample(parameters) == needed


@pytest.mark.slow
def test_with_two_gpus_two_workers_sample_what_one_process_would(tmp_path, machine, talker, monkeypatch):
    (tmp_path / "one").mkdir()
    run_rows(tmp_path / "one", unanswered(6), *talker, until="sample")
    machine(80, 80)
    monkeypatch.setattr(language_model.LanguageModel, "generate", None)
    run_rows(tmp_path, unanswered(6), *talker, until="sample")
    assert table(tmp_path / "run", "responses") == table(tmp_path / "one/run", "responses")


def test_no_model_outlives_its_stage(tmp_path, talker, monkeypatch):
    def models():
        gc.collect()
        return {id(own) for own in gc.get_objects() if issubclass(type(own), PreTrainedModel)}

    before, held = models(), {}
    monkeypatch.setattr(
        chain, "listeners", [lambda run, name, _: name in stages and held.update({name: models() - before})]
    )
    stages = ("sample", "annotate", "train")
    run_rows(tmp_path, unanswered(2), *talker, "annotate.annotator=grounded", until="train")
    assert held == dict.fromkeys(stages, set())


def test_sampling_that_runs_out_of_memory_goes_on_and_loses_nothing(tmp_path, talker, monkeypatch):
    (tmp_path / "roomy").mkdir()
    run_rows(tmp_path / "roomy", unanswered(6), *talker, until="sample")
    decode, room = language_model.LanguageModel._decode, 4

    def cramped(self, groups, requests):
        if len(requests) > room:
            raise torch.OutOfMemoryError
        return decode(self, groups, requests)

    monkeypatch.setattr(language_model.LanguageModel, "_decode", cramped)
    run_rows(tmp_path, unanswered(6), *talker, until="sample")
    assert table(tmp_path / "run", "responses") == table(tmp_path / "roomy/run", "responses")
    room = 0
    with pytest.raises(FactloomError, match="even on one row"):
        run_rows(tmp_path, unanswered(7), until="sample")


def test_training_that_runs_out_of_memory_takes_the_same_steps(tmp_path, tiny, monkeypatch):
    (tmp_path / "roomy").mkdir()
    settings = (f"model={tiny['llama']}", "train.epochs=3", "train.learning_rate=0.01")
    run_rows(tmp_path / "roomy", answered(4), *settings, until="train")
    forward, passes = packing.Scorer.forward, []

    def cramped(self, examples):
        passes.append(len(examples))
        if (
            torch.is_grad_enabled()
            and len(passes) > 2
            and not (len(examples) == 1 and self.model.is_gradient_checkpointing)
        ):
            raise torch.OutOfMemoryError
        return forward(self, examples)

    monkeypatch.setattr(packing.Scorer, "forward", cramped)
    run_rows(tmp_path, answered(4), *settings, until="train")
    losses = [
        [row["loss"] for row in table(folder / "run", "training")]
        for folder in (tmp_path, tmp_path / "roomy")
    ]
    assert losses[0] == pytest.approx(losses[1], abs=1e-4) and passes[-1] == 1 < passes[0]


def test_qlora_saves_a_whole_model_that_has_learnt(tmp_path, tiny):
    settings = (
        f"model={tiny['llama']}",
        "train.lora=true",
        "train.quantize=true",
        "train.learning_rate=0.01",
        "train.epochs=6",
    )
    entries = run_rows(tmp_path, answered(2), *settings, until="train")
    assert (
        "by QLoRA" in entries["train"]["summary"]
        and table(tmp_path / "run", "training")[-1]["reward_gap"] > 0.3
    )
    assert "quantization_config" not in json.loads((tmp_path / "run/model/config.json").read_text())
    base, saved = (
        AutoModelForCausalLM.from_pretrained(own) for own in (tiny["llama"], tmp_path / "run/model")
    )
    assert base.lm_head.weight.equal(saved.lm_head.weight)
    assert not base.model.layers[0].mlp.up_proj.weight.equal(saved.model.layers[0].mlp.up_proj.weight)


def test_onednn_is_left_alone_if_it_disagrees_with_torch(on_onednn, monkeypatch):
    monkeypatch.setattr(onednn, "_linear", lambda rows, *_, **__: rows[:, :6])
    monkeypatch.setattr(onednn, "_agrees_with_torch", onednn._agrees_with_torch.__wrapped__)
    onednn.prepack(layer := torch.nn.Linear(8, 6), torch.float32)
    assert "forward" not in vars(layer)


def test_weights_are_not_held_twice_where_memory_is_short(on_onednn, monkeypatch):
    monkeypatch.setattr(onednn, "main_memory", lambda: 100)
    layer, rows = torch.nn.Linear(8, 6), torch.ones(2, 8)
    expected = layer(rows)
    onednn.prepack(layer, torch.float32)
    assert not any(own.is_mkldnn for own in getattr(layer.forward, "keywords", {}).values())
    torch.testing.assert_close(layer(rows), expected)


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="FBGEMM is for x86")
def test_weights_are_held_in_16_bits_only_where_that_loses_nothing():
    layers = torch.nn.ModuleList(torch.nn.Linear(64, 48) for _ in range(3)).bfloat16().float()
    published, tuned, huge = layers.requires_grad_(False)
    published.weight[0, 0] = 2**-30
    tuned.weight += 1e-6
    huge.weight[0, 0] = 2**20
    rows = torch.linspace(-300, 300, 6 * 64).view(2, 3, 64)
    expected = published(rows)
    fbgemm.prepack(layers)
    assert ["forward" in vars(layer) for layer in layers] == [True, False, False]
    torch.testing.assert_close(published(rows), expected, rtol=1e-5, atol=1e-3)


def test_the_checker_stops_if_its_own_pass_disagrees_with_transformers(tmp_path, monkeypatch):
    from factloom.annotators.grounded import deberta

    monkeypatch.setattr(deberta, "_by_distance", lambda *_: torch.zeros(1, 1))
    with pytest.raises(FactloomError, match="do not give the library's own"):
        run_rows(
            tmp_path,
            [{"question": "What?", "reference": RIVER, "response": TRUE[0]}],
            "annotate.annotator=grounded",
        )
