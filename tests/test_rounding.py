"""A model in bfloat16 keeps changes that are smaller than the gap between two of its numbers."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from factloom.engines.checkpoint import find_checkpoint
from factloom.engines.hf.loading import load_language_model


def flat(model):
    return torch.cat(
        [own.flatten().float() for name, own in model.named_parameters() if "proj" in name]
    ).detach()


@pytest.mark.parametrize("lora", [False, True])
def test_a_small_change_survives_narrowing(tmp_path, tiny, lora):
    torch.manual_seed(0)
    AutoModelForCausalLM.from_pretrained(tiny["llama"], dtype=torch.bfloat16).save_pretrained(
        tmp_path / "base"
    )
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "base", dtype=torch.float32)
    before = flat(model)
    model = get_peft_model(model, LoraConfig(r=4, target_modules="all-linear")) if lora else model
    for parameter in (own for own in model.parameters() if own.requires_grad):
        parameter.data += 1e-4 * torch.randn_like(parameter) * (3 if lora else 1)
    model.save_pretrained(tmp_path / "trained")
    exact, narrowed = (
        flat(load_language_model(find_checkpoint(str(tmp_path / "trained")), False, dtype))
        for dtype in (torch.float32, torch.bfloat16)
    )
    change = exact - before

    def kept(weights):
        return float((weights - before) @ change / (change @ change))

    assert kept(exact.bfloat16().float()) < 0.6 and kept(narrowed) == pytest.approx(1, abs=0.08)
