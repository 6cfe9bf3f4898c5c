"""How much of what a LoRA run learnt is in the model that it saved: python benchmarks/margin.py RUN

The margin is the mean over the run's first pairs of chosen's gain in log-probability less rejected's. Plain transformers
and PEFT load each model and compute in float32, so only the stored weights differ.
"""

import sys
from collections.abc import Iterator
from typing import Any

import torch
from common import show
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from factloom.engines.hf.rounding import narrow
from factloom.store.run import Run

_PAIRS = 3


@torch.no_grad()
def gap(model: Any, tokenizer: Any, pairs: list[Any]) -> float:
    """Both sides have the prompt, so its share cancels."""
    total = 0.0
    for pair in pairs:
        for side, sign in (("chosen", 1), ("rejected", -1)):
            tokens = tokenizer.apply_chat_template(pair["prompt"] + pair[side], return_tensors="pt")[
                "input_ids"
            ]
            total -= sign * float(model(tokens, labels=tokens).loss) * (tokens.shape[1] - 1)
    return total / len(pairs)


def rows(run: Run) -> Iterator[list[object]]:
    saved, pairs = (run.path / "model").resolve(), list(run.rows("pairs"))[:_PAIRS]
    tokenizer = AutoTokenizer.from_pretrained(saved)

    def loaded(name: object = saved) -> Any:
        return AutoModelForCausalLM.from_pretrained(str(name), dtype=torch.float32)

    base = loaded(run.record()["stages"]["train"]["settings"]["model"])
    before = gap(base, tokenizer, pairs)
    trained = gap(PeftModel.from_pretrained(base, saved.with_name("adapter")), tokenizer, pairs) - before
    del base
    yield ["The base model with the adapter apart", trained, "100%"]
    for name, rounded in {
        "As saved": lambda model: model,
        "In bfloat16, rounded at random, as on a GPU": lambda model: narrow(model, torch.bfloat16).float(),
        "In bfloat16, rounded to the nearest": _to_nearest,
    }.items():
        margin = gap(rounded(loaded()), tokenizer, pairs) - before
        yield [name, margin, f"{margin / trained:.0%}"]


def _to_nearest(model: Any) -> Any:
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16().float()
    return model


if __name__ == "__main__":
    show(["Weights", "Margin", "Kept"], rows(Run(sys.argv[1])))
