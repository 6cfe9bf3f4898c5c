"""The peer of the whole pipeline, as one would write it without factloom: python plain.py QUESTIONS OUT

vLLM samples, an NLI model reads the whole reference for each sentence, and TRL trains on each question's best
and worst answer. Everything is batched, and each model runs in the precision that factloom gives it.
"""

import json
import sys
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from common import MODEL, for_trl
from whole_reference import WholeReference

from factloom.annotators.base import Sentence
from factloom.annotators.grounded.annotator import MODELS
from factloom.engines.hf.loading import classifier_dtype
from factloom.text.sentences import split_sentences

SAMPLES, MAX_TOKENS = 6, 96
_ON_GPU = torch.cuda.is_available()


def sample(prompts: list[Any]) -> list[list[str]]:
    from vllm import LLM, SamplingParams

    options = {} if _ON_GPU else {"dtype": "float32", "enforce_eager": True}
    llm = LLM(MODEL, enable_prefix_caching=True, **options)
    outputs = llm.chat(prompts, SamplingParams(n=SAMPLES, max_tokens=MAX_TOKENS, temperature=0.8))
    llm.llm_engine.engine_core.shutdown()
    return [[answer.text for answer in output.outputs] for output in outputs]


def supported_shares(rows: list[Any], answers: list[list[str]]) -> list[list[float]]:
    split = [
        [
            [Sentence(text[start:end], row["reference"]) for start, end in split_sentences(text)]
            for text in own
        ]
        for row, own in zip(rows, answers, strict=True)
    ]
    distinct = list(dict.fromkeys(sentence for own in split for answer in own for sentence in answer))
    checker = WholeReference(MODELS["english"], classifier_dtype())
    support = dict(zip(distinct, checker(distinct), strict=True))
    return [[fmean([support[s] > 0.5 for s in answer] or [0]) for answer in own] for own in split]


def best_and_worst(prompts: list[Any], answers: list[list[str]], scores: list[list[float]]) -> list[Any]:
    return [
        {
            "prompt": prompt,
            "chosen": [{"role": "assistant", "content": texts[own.index(max(own))]}],
            "rejected": [{"role": "assistant", "content": texts[own.index(min(own))]}],
        }
        for prompt, texts, own in zip(prompts, answers, scores, strict=True)
        if max(own) > min(own)
    ]


def train(pairs: list[Any], out: str, model: str = MODEL, **options: Any) -> None:
    import datasets
    import trl

    arguments = trl.DPOConfig(
        out,
        num_train_epochs=1,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        gradient_checkpointing=False,
        bf16=_ON_GPU,
        use_cpu=not _ON_GPU,
        optim="adamw_torch_fused",
        report_to=[],
        save_strategy="no",
        **options,
    )
    models = for_trl(model, float32=not _ON_GPU)
    trainer = trl.DPOTrainer(**models, args=arguments, train_dataset=datasets.Dataset.from_list(pairs))
    trainer.train()
    trainer.save_model()


def main(source: str, out: str) -> None:
    rows = [json.loads(line) for line in Path(source).read_text().splitlines()]
    prompts = [[{"role": "user", "content": row["question"]}] for row in rows]
    times = [time.perf_counter()]
    answers = sample(prompts)
    times.append(time.perf_counter())
    scores = supported_shares(rows, answers)
    times.append(time.perf_counter())
    pairs = best_and_worst(prompts, answers, scores)
    train(pairs, out)
    times.append(time.perf_counter())
    seconds = [end - start for start, end in zip(times, times[1:], strict=False)]
    Path(out, "figures.json").write_text(json.dumps([*seconds, len(pairs)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
