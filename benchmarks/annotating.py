"""Annotators beside the usual way of doing the same work: python benchmarks/annotating.py DATA"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from agreement import judged
from common import MODEL, config, show, timed
from halves import SETS, half
from transformers import AutoModelForCausalLM, AutoTokenizer
from whole_reference import WholeReference

from factloom.annotators.base import Annotator, Sentence
from factloom.annotators.choose import open_annotator
from factloom.annotators.grounded.annotator import MODELS
from factloom.annotators.llm import anah
from factloom.annotators.llm.prompts import ask, load_prompts
from factloom.engines.hf.loading import classifier_dtype
from factloom.store.sources import read_source

_WARM_UP = [Sentence("It opened in 1932.", "It opened.")]
# Small models break off the protocol, so both sides are held to all three turns, at these lengths.
_TURN_TOKENS = {"fact": 4, "evidence": 32, "verdict": 4}


def grounded(data: Path) -> None:
    peer = WholeReference(MODELS["english"], classifier_dtype())
    peer(_WARM_UP)
    with (
        open_annotator(config("annotate.preset=fast")) as fast,
        open_annotator(config("annotate.preset=balanced")) as balanced,
    ):
        for annotator in (fast, balanced):
            judged(annotator, _WARM_UP)

        def rate(sentences: list[Sentence], annotator: Annotator = balanced) -> float:
            return len(sentences) / timed(judged, annotator, sentences)[1]

        def rows() -> Iterator[list[object]]:
            for name, count, sample in zip(SETS[:3], (400, 400, 100), (20, 20, 5), strict=True):
                sentences = [case.sentence for case in half(data, name, False)][:count]
                theirs = sample / timed(peer, sentences[:: count // sample])[1]
                for preset, annotator in (("fast", fast), ("balanced", balanced)):
                    ours = rate(sentences, annotator)
                    yield [name, preset, ours, theirs, ours / theirs]

        show(["Set", "Preset", "Sentences/s", "Peer", "Ratio"], rows())
        short = [case.sentence for case in half(data, "wikibio", False)][:200]
        other = " ".join(
            row["reference"] for _, row in read_source(str(data / "questions/articles.jsonl"), ["question"])
        )
        starts = {text: n * 30_000 for n, text in enumerate(dict.fromkeys(s.reference for s in short))}
        long = [
            replace(s, reference=f"{s.reference} {other[starts[s.reference] :][: 9 * len(s.reference)]}")
            for s in short
        ]
        rates = rate(short), rate(long)
        show(["Sentences/s", "With references ten times as long", "Cost"], [[*rates, rates[0] / rates[1]]])


@torch.inference_mode()
def serial_protocol(model: torch.nn.Module, tokenizer: AutoTokenizer, sentences: list[Sentence]) -> None:
    """As the ANAH authors' script does: one call at a time, each resending the history and the document."""
    prompts = load_prompts("anah", None)["en"]
    for sentence in sentences:
        history, answer = [], ""
        for turn, count in _TURN_TOKENS.items():
            fields = {"reference": sentence.reference, "question": sentence.question, "fragments": answer}
            history.append(ask(prompts[turn], sentence=sentence.text, **fields))
            inputs = tokenizer.apply_chat_template(history, add_generation_prompt=True, return_tensors="pt")
            output = model.generate(**inputs.to(model.device), max_new_tokens=count, do_sample=False)
            answer = tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
            history.append({"role": "assistant", "content": answer})


def language_models(data: Path) -> None:
    sentences = [case.sentence for case in half(data, "wikibio", False)][:48]
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    serial = 6 / timed(serial_protocol, model, AutoTokenizer.from_pretrained(MODEL), sentences[::8])[1]
    anah._ANSWER_TOKENS.update(_TURN_TOKENS)
    anah._read_fact = lambda *_: None
    anah._read_evidence = lambda conversation, answer: conversation.fragments.append(answer)

    def row(name: str) -> list[object]:
        settings = (
            f"annotate.annotator={name}",
            "annotate.llm.engine=transformers",
            "annotate.llm.dtype=float32",
        )
        with open_annotator(config(*settings)) as annotator:
            judged(annotator, _WARM_UP)
            ours = len(sentences) / timed(judged, annotator, sentences)[1]
        return [name, ours, serial, ours / serial]

    show(["Annotator", "Sentences/s", "Serial protocol", "Ratio"], map(row, ("anah", "judge")))


if __name__ == "__main__":
    for part in sys.argv[2:] or ("grounded", "language_models"):
        globals()[part](Path(sys.argv[1]))
