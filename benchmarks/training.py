"""Our trainer beside TRL's DPOTrainer: python benchmarks/training.py DATA [float32|bf16]...

Each side has a process of its own, for its peak memory. The time is that of the reference pass and the
training, without loading or saving the model.
"""

import multiprocessing
import resource
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from common import MODEL, config, for_trl, show, timed

from factloom.engines.chat import ChatFormat
from factloom.engines.checkpoint import find_checkpoint
from factloom.store.sources import read_source

_ALL = list(combinations(range(8), 2))
# Prompts, which of their eight responses are paired, and the tokens of context.
CASES = {
    "one pair a prompt": (12, [(0, 7)], 0),
    "all pairs of 8": (1, _ALL, 0),
    "one pair, with a context": (4, [(0, 7)], 1000),
    "all pairs of 8, with a context": (1, _ALL, 1000),
}
_PROMPTS_ON_A_GPU = 48
_RESPONSE_TOKENS = (96, 80, 112, 88, 104, 72, 120, 96)
_PROMPTS_A_STEP = 4


def pairs_for(
    data: Path, chat: ChatFormat, prompts: int, places: list[tuple[int, int]], context: int
) -> Iterator[dict[str, Any]]:
    rows = read_source(str(data / "questions/articles.jsonl"), ["question"])
    for number, (_, row) in zip(
        range(_PROMPTS_ON_A_GPU if torch.cuda.is_available() else prompts), rows, strict=False
    ):
        tokens = chat.encode(row["reference"][:12000])
        texts = [chat.decode(tokens[n * 120 :][:length]) for n, length in enumerate(_RESPONSE_TOKENS)]
        for pair in places:
            made = {
                "question_id": number,
                "prompt": [
                    {"role": "user", "content": chat.decode(tokens[1000:][:context]) + row["question"]}
                ],
                "preference": 1,
            }
            for side, place in zip(("chosen", "rejected"), pair, strict=True):
                made |= {side: [{"role": "assistant", "content": texts[place]}], f"{side}_id": place}
                made |= {f"{side}_spans": [], f"{side}_score": 1 - place / 8, f"{side}_ended": True}
            yield made


def ours(pairs: list[Any], precision: str, folder: str, _: dict[str, Any]) -> tuple[float, float]:
    from factloom.training.examples import build_examples
    from factloom.training.trainer import Trainer

    chosen = config("train.objective=dpo", "train.epochs=1", f"train.precision={precision}")
    examples = build_examples(pairs, ChatFormat(find_checkpoint(MODEL), chosen), chosen.train, print)
    return timed(Trainer(chosen, examples, Path(folder)).train)[1], _peak_gigabytes()


def theirs(pairs: list[Any], precision: str, folder: str, options: dict[str, Any]) -> tuple[float, float]:
    import datasets
    import trl
    from transformers import PrinterCallback

    datasets.disable_progress_bars()
    prompts = len({pair["question_id"] for pair in pairs})
    arguments = trl.DPOConfig(
        folder,
        num_train_epochs=1,
        # As many optimiser steps as ours.
        gradient_accumulation_steps=-(
            -len(pairs) * min(_PROMPTS_A_STEP, prompts) // prompts // options["per_device_train_batch_size"]
        ),
        gradient_checkpointing=False,
        bf16=precision == "bf16",
        use_cpu=not torch.cuda.is_available(),
        optim="adamw_torch_fused",
        report_to=[],
        save_strategy="no",
        disable_tqdm=True,
        max_length=None,
        **options,
    )
    dataset = datasets.Dataset.from_list(pairs).select_columns(["prompt", "chosen", "rejected"])
    models = for_trl(float32=precision == "float32" and not torch.cuda.is_available())
    trainer = trl.DPOTrainer(**models, args=arguments, train_dataset=dataset)
    trainer.remove_callback(PrinterCallback)
    return timed(trainer.train)[1], _peak_gigabytes()


def _peak_gigabytes() -> float:
    on_cpu = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return (torch.cuda.max_memory_allocated() if torch.cuda.is_available() else on_cpu) / 1e9


def alone(side: Any, pairs: list[Any], precision: str, **options: Any) -> tuple[float, float]:
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(side, pairs, precision, folder, options).result()


def rows(data: Path, precision: str) -> Iterator[list[object]]:
    chat = ChatFormat(find_checkpoint(MODEL), config())
    for name, case in CASES.items():
        pairs = list(pairs_for(data, chat, *case))
        # On a GPU, TRL is fastest with as many of a step's pairs in a pass as it can hold.
        # On a CPU, two with a context take 17 GB.
        size = min(len(case[1]) * _PROMPTS_A_STEP, 28) if torch.cuda.is_available() else 1 if case[2] else 2
        # TRL reads each pair anew, which for the last case would take half an hour of a CPU.
        every = 4 if size == 1 and len(case[1]) > 1 else 1
        seconds, memory = alone(theirs, pairs[::every], precision, per_device_train_batch_size=size)
        seconds *= every
        own = alone(ours, pairs, precision)
        yield [name, precision, len(pairs), own[0], seconds, f"{seconds / own[0]:.2f}", own[1], memory]


if __name__ == "__main__":
    for asked in sys.argv[2:] or ["float32"]:
        show(
            ["Pairs", "Precision", "Count", "Ours, s", "TRL, s", "Ratio", "Ours, GB", "TRL, GB"],
            rows(Path(sys.argv[1]), asked),
        )
