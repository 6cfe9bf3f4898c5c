"""Our pairs and our losses beside TRL's."""

import math

import datasets
import pytest
import torch
import trl
from support import answered, config, run_rows, table
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl.experimental import cpo

from factloom.engines.chat import ChatFormat
from factloom.engines.checkpoint import find_checkpoint
from factloom.training.examples import build_examples
from factloom.training.loss import StepLoss
from factloom.training.packing import Scorer

ARGUMENTS = {
    "use_cpu": True,
    "bf16": False,
    "report_to": [],
    "save_strategy": "no",
    "gradient_checkpointing": False,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trl")
    questions = answered(2)
    questions[1]["responses"] = questions[1]["responses"][1:]
    run_rows(folder, questions)
    return folder / "run"


def test_the_pairs_load_with_datasets_and_train_in_trl_as_they_are(tmp_path, tiny, run):
    pairs = datasets.load_dataset(str(run / "pairs"), split="train")
    arguments = trl.DPOConfig(str(tmp_path), max_steps=3, learning_rate=1e-3, logging_steps=1, **ARGUMENTS)
    trainer = trl.DPOTrainer(str(tiny["llama"]), args=arguments, train_dataset=pairs)
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history[:3]]
    assert losses[0] == pytest.approx(math.log(2), abs=1e-3)
    assert losses[2] < losses[0]


@pytest.mark.parametrize(
    ("objective", "kind", "options"),
    [
        ("dpo", "DPO", {}),
        ("ipo", "DPO", {"loss_type": ["ipo"]}),
        ("hinge", "DPO", {"loss_type": ["hinge"]}),
        ("sft", "DPO", {"loss_type": ["sft"]}),
        ("cpo", "CPO", {}),
        ("simpo", "CPO", {"loss_type": "simpo", "cpo_alpha": 0, "beta": 2}),
        ("kto", "KTO", {}),
    ],
)
def test_the_loss_equals_trls_on_the_same_batch(tmp_path, tiny, run, objective, kind, options):
    def models():
        policy, reference = (AutoModelForCausalLM.from_pretrained(tiny["llama"]) for _ in range(2))
        policy.model.norm.weight.data *= torch.linspace(0.7, 1.1, 32)
        return policy, reference

    chosen, rows = config(f"train.objective={objective}"), table(run, "pairs")
    chat = ChatFormat(find_checkpoint(str(tiny["llama"])), chosen)
    # As plain text, since the chat template adds a line break after the end token, and TRL would train on it.
    texts = [
        {
            "prompt": chat.render(row["prompt"]),
            **{side: row[side][0]["content"] for side in ("chosen", "rejected")},
        }
        for row in rows
    ]
    policy, reference = models()
    module = cpo if kind == "CPO" else trl
    trainer = getattr(module, f"{kind}Trainer")(
        policy,
        **({} if kind == "CPO" else {"ref_model": reference}),
        args=getattr(module, f"{kind}Config")(str(tmp_path), **ARGUMENTS, **options),
        train_dataset=datasets.Dataset.from_list(texts),
        processing_class=AutoTokenizer.from_pretrained(tiny["llama"]),
    )
    expected = trainer.compute_loss(policy, next(iter(trainer.get_train_dataloader()))).item()

    examples = build_examples(rows, chat, chosen.train, None)
    loss = StepLoss(chosen.train, examples, kl=trainer._metrics["eval"]["kl"][0] if kind == "KTO" else 0)
    scorers = [Scorer(model) for model in models()]
    ours = sum(loss(example, *(scorer([example]) for scorer in scorers))[0] for example in examples)
    assert ours.item() == pytest.approx(expected, rel=1e-4)
