"""Our engines beside the libraries under them: python benchmarks/sampling.py DATA [on_transformers|on_vllm]"""

import sys
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from common import MODEL, config, show, timed

from factloom.engines.base import Request
from factloom.engines.choose import open_engine
from factloom.store.sources import read_source

_SAMPLES, _TOKENS, _TEMPERATURE, _CONTEXT = 8, 64, 0.8, 1000
_TURNS = (0, 1, 1, 0)  # Ours and the peer's, so that a drift in the machine's speed favours neither.
_HEADER = ["Engine", "Sequences", "Tokens/s", "Peer", "Ratio", "Mean length", "Peer"]


def prompts(data: Path, count: int) -> list[Any]:
    rows = islice(read_source(str(data / "questions/asqa.jsonl"), ["question"]), count)
    return [[{"role": "user", "content": row["question"]}] for _, row in rows]


def with_context(data: Path, engine: Any, count: int) -> list[Any]:
    rows = islice(read_source(str(data / "questions/articles.jsonl"), ["question"]), count)
    cut = ((engine.chat.encode(row["reference"][:12000])[:_CONTEXT], row["question"]) for _, row in rows)
    return [
        [{"role": "user", "content": f"{engine.chat.decode(own)}\n\n{question}"}] for own, question in cut
    ]


def ours(engine: Any, asked: list[Any], tokens: int = _TOKENS) -> list[int]:
    repeated = (prompt for prompt in asked for _ in range(_SAMPLES))
    requests = [Request(prompt, tokens, _TEMPERATURE, seed=seed) for seed, prompt in enumerate(repeated)]
    return [answer.tokens for _, answer in engine.generate(requests)]


def row(name: str, engine: Any, peer: Any, asked: list[Any], reset: Any = lambda: None) -> list[object]:
    sides, tokens, seconds = (partial(ours, engine), peer), [0, 0], [0.0, 0.0]
    peer(asked)  # The first batch of a size is slower, whoever sends it.
    ours(engine, asked[:1], 2)
    for side in _TURNS:
        reset()
        lengths, taken = timed(sides[side], asked)
        tokens[side] += sum(lengths)
        seconds[side] += taken
    rates, count = [n / s for n, s in zip(tokens, seconds, strict=True)], len(asked) * _SAMPLES
    return [name, count, *rates, f"{rates[0] / rates[1]:.2f}", *(n / count / _TURNS.count(0) for n in tokens)]


def on_transformers(data: Path) -> None:
    from transformers import AutoModelForCausalLM

    from factloom.engines.hf.loading import for_inference, inference_dtype

    model = for_inference(AutoModelForCausalLM.from_pretrained(MODEL, dtype=inference_dtype()))
    chosen = config("sample.engine=transformers")
    with open_engine(chosen, chosen.sample) as engine:

        def generate(asked: list[Any]) -> list[int]:
            texts = list(map(engine.chat.render, asked))
            inputs = engine.chat.tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")
            options = {
                "do_sample": True,
                "temperature": _TEMPERATURE,
                "top_k": 0,
                "num_return_sequences": _SAMPLES,
            }
            output = model.generate(**inputs.to(model.device), max_new_tokens=_TOKENS, **options)
            written = output[:, inputs["input_ids"].shape[1] :] != engine.chat.end_token
            return (written.sum(dim=1) + 1).clamp(max=_TOKENS).tolist()

        cases = [("transformers", prompts(data, count)) for count in (2, 12)]
        cases.append(("transformers, with a context", with_context(data, engine, 1)))
        show(_HEADER, (row(name, engine, generate, asked) for name, asked in cases))


def on_vllm(data: Path) -> None:
    chosen = config("sample.engine=vllm")
    with open_engine(chosen, chosen.sample) as engine:

        def raw(asked: list[Any]) -> list[int]:
            """On the same vLLM instance, so that its settings are the same."""
            from vllm import SamplingParams

            sampling = SamplingParams(n=_SAMPLES, temperature=_TEMPERATURE, max_tokens=_TOKENS)
            return [
                len(out.token_ids)
                for done in engine._llm.chat(asked, sampling, use_tqdm=False)
                for out in done.outputs
            ]

        reset = engine._llm.reset_prefix_cache
        show(_HEADER, (row("vLLM", engine, raw, prompts(data, count), reset) for count in (2, 12, 30)))


if __name__ == "__main__":
    for part in sys.argv[2:] or ("on_transformers", *(["on_vllm"] if find_spec("vllm") else [])):
        globals()[part](Path(sys.argv[1]))
