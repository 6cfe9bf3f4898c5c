"""Our claims against the atomic facts that people wrote: python benchmarks/claims.py DATA"""

import sys
from pathlib import Path
from statistics import fmean

from common import config, show, timed

from factloom.annotators.atomic.annotator import Atomic
from factloom.annotators.base import Sentence
from factloom.store.sources import read_source
from factloom.text.standalone import resolve
from factloom.text.words import terms

_LLM = ["annotate.llm.model=HuggingFaceTB/SmolLM2-360M-Instruct", "annotate.llm.engine=transformers"]
_LLM_SENTENCES = 60


def matched(claims: list[str], facts: list[str], topic: str) -> int:
    """One to one, where the content words other than the topic overlap with an F1 of 0.6 or more."""
    free = [set(terms(fact)) - set(terms(topic)) for fact in facts]
    for claim in (set(terms(claim)) - set(terms(topic)) for claim in claims):
        best = max(free, key=lambda fact: len(fact & claim) / max(len(fact) + len(claim), 1), default=set())
        if best and 2 * len(best & claim) >= 0.6 * (len(best) + len(claim)):
            free.remove(best)
    return len(facts) - len(free)


def main(data: Path) -> None:
    everything = [
        (Sentence(part["text"], "", row["input"], row["topic"], row["topic"]), [f["text"] for f in facts])
        for _, row in read_source(str(data / "labelled/factscore_chatgpt.jsonl"), ["input"])
        for part in row["annotations"] or []
        if (facts := part["human-atomic-facts"])
    ]
    few = everything[:: len(everything) // _LLM_SENTENCES][:_LLM_SENTENCES]

    def row(title: str, settings: list[str] | None, cases: list[tuple[Sentence, list[str]]]) -> list[object]:
        sentences = dict(enumerate(sentence for sentence, _ in cases))
        with Atomic(config(*settings or [])) as atomic:
            found, seconds = timed(lambda: dict(atomic.claims_of(sentences)))
        if settings is None:
            found = {index: [resolve(sentence.text, sentence.topic)] for index, sentence in sentences.items()}
        claims = [found[index] if isinstance(found[index], list) else [] for index in sentences]
        hits = sum(matched(own, facts, s.topic) for own, (s, facts) in zip(claims, cases, strict=True))
        ours, theirs = fmean(map(len, claims)), fmean(len(facts) for _, facts in cases)
        rate = "–" if settings is None else len(cases) / seconds
        return [title, len(cases), ours, theirs, hits / len(cases) / ours, hits / len(cases) / theirs, rate]

    trials = [("whole sentence", None, everything), ("splitter", [], everything), ("splitter", [], few)]
    header = ["Claims from", "Sentences", "Claims each", "People's", "Precision", "Recall", "Sentences/s"]
    show(header, (row(*trial) for trial in [*trials, ("SmolLM2-360M", _LLM, few)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
