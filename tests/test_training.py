import math
import os
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch
from support import FALSE, TRUE, answered, assert_same_training, run_rows, table
from transformers import AutoModelForCausalLM, AutoTokenizer

from factloom.schemas.errors import FactloomError, InputError
from factloom.schemas.training import OBJECTIVES, Train
from factloom.training.loss import StepLoss
from factloom.training.trainer import Trainer


@pytest.fixture
def trained(tmp_path_factory, tiny):
    def train(*settings, folder=None):
        folder = folder or tmp_path_factory.mktemp("train")
        base = (
            f"model={tiny['llama']}",
            "train.learning_rate=1e-3",
            "train.batch_size=3",
            "pair.strategy=all",
            "train.epochs=2",
        )
        run_rows(folder, answered(4), *base, *settings, until="train")
        return folder / "run"

    return train


def test_the_loss_starts_at_log_2_and_falls_and_the_model_is_a_standard_one(trained):
    run = trained()
    log = table(run, "training")
    assert log[0]["loss"] == pytest.approx(math.log(2), abs=1e-5)
    assert log[-1]["loss"] < 0.6
    assert log[-1]["chosen_log_ratio"] > 0 > log[-1]["rejected_log_ratio"]
    assert log[-1]["ranking_accuracy"] == log[-1]["ndcg"] == pytest.approx(1)
    inputs = AutoTokenizer.from_pretrained(run / "model")("Hi", return_tensors="pt")
    assert (
        AutoModelForCausalLM.from_pretrained(run / "model").generate(**inputs, max_new_tokens=2).shape[1] == 3
    )


@pytest.mark.parametrize(
    "settings",
    [
        *([f"train.objective={name}"] for name in OBJECTIVES[2:]),
        ["train.objective=gdpo", "train.mask=true", "pair.soft_label=calibrated"],
        ["train.objective=lambdarank", "train.mask=true"],
        ["train.sft_epochs=1", "train.sft_weight=0.2"],
        [
            "train.precision=bf16",
            "train.lora=true",
            "train.gradient_checkpointing=true",
            "train.learning_rate=1e-2",
        ],
    ],
    ids=" ".join,
)
def test_every_objective_lowers_its_loss(trained, settings):
    log = table(
        trained("pair.strategy=best_rest", "train.batch_size=4", "train.learning_rate=1e-4", *settings),
        "training",
    )
    assert log[-1]["reward_gap"] > 0
    assert log[-1]["loss"] < log[-2]["loss"]


def test_the_policys_own_label_takes_over_after_the_warm_up(trained):
    settings = ("train.objective=gdpo", "train.batch_size=4", "train.epochs=5", "train.learning_rate=1e-5")
    given, own = (
        table(trained(*settings, f"pair.soft_label={name}"), "training")
        for name in ("bradley_terry", "policy")
    )
    assert [row["loss"] for row in own[:2]] == pytest.approx([row["loss"] for row in given[:2]])
    # The same weights at the third step, but a policy that has hardly moved is far less sure than the scores.
    assert own[2]["reward_gap"] == pytest.approx(given[2]["reward_gap"])
    assert math.log(2) - given[2]["loss"] > 3 * (math.log(2) - own[2]["loss"]) > 0


def test_an_sft_term_and_an_sft_phase_raise_the_chosen_response(trained):
    plain, term, phase = (
        table(trained("train.batch_size=4", "train.epochs=3", "train.objective=dpo", *own), "training")
        for own in ([], ["train.sft_weight=10"], ["train.sft_epochs=2"])
    )
    assert term[-1]["sft_loss"] < plain[-1]["sft_loss"] - 0.05
    assert [row["objective"] for row in phase] == ["sft"] * 2 + ["dpo"] * 3
    assert phase[2]["sft_loss"] < plain[0]["sft_loss"] - 0.05
    assert phase[2]["loss"] == pytest.approx(math.log(2), abs=1e-5)


@pytest.mark.parametrize("objective", ["mask_dpo", "ranknet"])
@pytest.mark.parametrize(
    ("row", "imitated"),
    [
        ({"responses": FALSE}, False),
        ({"responses": [FALSE[0], "I'm sorry, I don't know anything whatsoever."]}, False),
        ({"responses": [FALSE[0], TRUE[0]]}, True),
        ({"responses": FALSE, "answers": []}, True),
    ],
)
def test_the_sft_term_imitates_a_decline_only_if_it_is_known_to_be_right(
    tmp_path, tiny, objective, row, imitated
):
    settings = (f"model={tiny['llama']}", f"train.objective={objective}", "train.mask=true")
    run_rows(tmp_path, [answered(1)[0] | row], *settings, until="train")
    (step,) = table(tmp_path / "run", "training")
    assert (step["sft_loss"] > 0) == imitated and step["gradient_norm"] > 0


def test_the_learning_rate_rises_and_then_falls(trained):
    log = table(trained("train.warmup=0.25", "train.schedule=linear"), "training")
    assert [row["learning_rate"] for row in log] == pytest.approx([1e-3 / 2, 1e-3, 2e-3 / 3, 1e-3 / 3])


@pytest.mark.parametrize("lora", ["false", "true"])
def test_the_saved_model_prefers_what_it_was_trained_to(trained, tiny, lora):
    def margin(folder):
        model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
        chats = (
            tokenizer.apply_chat_template(pair["prompt"] + pair[side], return_tensors="pt")["input_ids"]
            for side in ("chosen", "rejected")
        )
        chosen, rejected = (
            model(tokens, labels=tokens).loss.item() * (tokens.numel() - 1) for tokens in chats
        )
        return rejected - chosen

    run = trained(f"train.lora={lora}", "train.objective=dpo")
    pair = table(run, "pairs")[0]
    assert margin(run / "model") > margin(tiny["llama"]) + 1


def test_a_mask_does_not_teach_a_true_sentence_said_again(tmp_path, tiny, monkeypatch):
    def start(self, config, examples, *_):
        found.extend(examples)
        raise KeyboardInterrupt

    found, rows = [], [answered(1)[0] | {"responses": [f"{TRUE[0]} {TRUE[0]}", FALSE[0]]}]
    monkeypatch.setattr(Trainer, "__init__", start)
    with pytest.raises(KeyboardInterrupt):
        run_rows(tmp_path, rows, f"model={tiny['llama']}", until="train")
    chosen = found[0].responses[0]
    assert AutoTokenizer.from_pretrained(tiny["llama"]).decode(chosen.tokens[chosen.counted[:, 0]]) == TRUE[0]


def test_accumulation_and_checkpointing_change_nothing(trained):
    assert_same_training(trained(), trained("train.batch_tokens=1", "train.gradient_checkpointing=true"))


@pytest.fixture
def starved_gloo():
    """Gloo's threads run only while their process waits, as may happen on a busy machine. Linux only."""
    ended = threading.Event()

    def starve():
        while not ended.wait(0.05):
            for child in psutil.Process().children(recursive=True):
                with suppress(OSError, psutil.Error):
                    threads = Path(f"/proc/{child.pid}/task").iterdir()
                    for gloo in (int(t.name) for t in threads if "gloo_runloop" in (t / "comm").read_text()):
                        os.sched_setscheduler(gloo, os.SCHED_IDLE, os.sched_param(0))
                        for thread in (child.pid, gloo):
                            os.sched_setaffinity(thread, [min(os.sched_getaffinity(0))])

    threading.Thread(target=starve, daemon=True).start()
    yield
    ended.set()


@pytest.mark.slow
@pytest.mark.parametrize("fsdp", ["false", "true"])
def test_two_processes_equal_one_and_end(trained, starved_gloo, fsdp):
    assert_same_training(
        trained(), trained("train.processes=2", f"train.fsdp={fsdp}", "train.checkpoint_minutes=0")
    )


@pytest.mark.parametrize("lora", ["false", "true"])
def test_a_stopped_training_resumes_from_its_checkpoint(trained, tmp_path, monkeypatch, lora):
    settings = (f"train.lora={lora}", "train.checkpoint_minutes=0")
    unbroken, step, steps = trained(*settings), Trainer._step, []

    def stopping(self, *arguments):
        steps.append(len(self.log))
        if len(steps) == 3:
            raise KeyboardInterrupt
        return step(self, *arguments)

    monkeypatch.setattr(Trainer, "_step", stopping)
    with pytest.raises(KeyboardInterrupt):
        trained(*settings, folder=tmp_path)
    assert_same_training(unbroken, trained(*settings, folder=tmp_path))
    assert steps == [0, 1, 2, 2, 3]


def test_earlier_models_stay_until_they_are_pruned(trained, tmp_path, cli):
    run = trained(folder=tmp_path)
    first = (run / "model").resolve()
    cli("train", run, "--set", "train.objective=dpo")
    assert (run / "model").resolve() != first
    assert "trained before" in cli("train", run, "--set", "train.objective=mask_dpo")
    assert "Deleted 1" in cli("prune", run)
    assert [folder / "model" for folder in (run / "models").iterdir()] == [first]


def test_metrics_reach_a_tracker(trained):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = trained('train.trackers=["tensorboard"]')
    events = (
        EventAccumulator(str((run / "model").resolve().with_name("factloom"))).Reload().Scalars("reward_gap")
    )
    assert [event.value for event in events] == pytest.approx(
        [row["reward_gap"] for row in table(run, "training")]
    )
    assert events[-1].value > 0


def test_an_unknown_loss_raises():
    with pytest.raises(InputError, match="no loss 'dop'"):
        StepLoss(Train().model_copy(update={"objective": "dop"}), [])


def test_divergence_is_a_plain_error(trained, monkeypatch):
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *_: torch.tensor(math.nan))
    with pytest.raises(FactloomError, match="diverged at step 1"):
        trained()


@pytest.mark.slow
def test_the_error_of_several_processes_is_as_plain(trained, capfd):
    with pytest.raises(FactloomError, match="diverged at step"):
        trained("train.processes=2", "train.learning_rate=1e30")
    assert "Traceback" not in capfd.readouterr().err
