"""Dual-reward decoding on natural language inference: python benchmarks/rationales.py DATA"""

import json
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from common import MODEL, config, show, timed
from transformers import AutoModelForCausalLM

from factloom.engines.base import Request
from factloom.engines.hf.loading import classifier_dtype
from factloom.engines.search.engine import SearchEngine
from factloom.runtime.commands import explain_file
from factloom.store.run import Run

_EXAMPLE = Path(__file__).parent.parent / "examples" / "explain-nli.toml"
_NO_LOCAL, _NO_GLOBAL = "explain.local_reward=false", "explain.global_reward=false"
CONDITIONS = {
    "plain model": [_NO_LOCAL, _NO_GLOBAL],
    "local reward": [_NO_GLOBAL],
    "global reward": [_NO_LOCAL],
    "both rewards": [],
    "label in the prompt": [_NO_LOCAL, _NO_GLOBAL, "explain.hint=true"],
}


def quality(data: Path) -> None:
    def row(name: str) -> list[object]:
        with TemporaryDirectory() as folder:
            source = Path(folder, "nli.jsonl")
            with (data / "other/nli.jsonl").open() as lines:
                source.write_text("".join(islice(lines, 100)))
            settings = [*CONDITIONS[name], f"sample.dtype={str(classifier_dtype()).removeprefix('torch.')}"]
            result, seconds = timed(explain_file, str(source), Run(Path(folder, "run")), _EXAMPLE, settings)
        figures = [
            "{:.0%} ({:.0%}–{:.0%}) of {}".format(own["value"], *own["interval"] or (0, 1), own["rows"])
            if own
            else "–"
            for own in map(result.get, ("accuracy", "faithfulness"))
        ]
        return [name, *figures, seconds]

    show(["", "Accuracy", "Faithfulness", "Seconds"], map(row, CONDITIONS))


def cost(data: Path) -> None:
    """Both write 24 tokens for each of 6 inputs in one batch, with 10 beams or particles."""
    rows = [json.loads(line) for line in (data / "other/nli.jsonl").read_text().splitlines()[:6]]
    prompts = [
        [{"role": "user", "content": f"Does '{r['premise']}' imply '{r['hypothesis']}'? Why?"}] for r in rows
    ]

    def row(expert: str) -> list[object]:
        chosen = config(f"sample.search.expert={expert}", "sample.dtype=float32")
        with SearchEngine(chosen, chosen.sample, chosen.sample.search) as engine:
            engine.context()
            requests = [Request(prompt, 24, 1.0) for prompt in prompts]
            ours = timed(lambda: list(engine.particles(requests, [] * len(rows), lambda _: False)))[1]
            return [expert, ours, beams, f"{ours / beams:.2f}"]

    chat = SearchEngine(config(), config().sample, config().sample.search).chat
    inputs = chat.tokenizer(
        list(map(chat.render, prompts)), padding=True, padding_side="left", return_tensors="pt"
    )
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    beams = timed(
        lambda: model.generate(**inputs.to(model.device), num_beams=10, min_new_tokens=24, max_new_tokens=24)
    )[1]
    show(["Expert", "Search, s", "Beam search, s", "Cost"], map(row, (MODEL, "openai-community/gpt2")))


if __name__ == "__main__":
    for part in sys.argv[2:] or ("quality", "cost"):
        globals()[part](Path(sys.argv[1]))
