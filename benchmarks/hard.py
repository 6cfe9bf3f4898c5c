"""`grounded` on kinds of text that checkers get wrong: python benchmarks/hard.py DATA [KEY=VALUE]..."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from common import config, show

from factloom.annotators.base import Annotator
from factloom.annotators.cached import judge_all
from factloom.annotators.choose import open_annotator
from factloom.annotators.units import sentences_of
from factloom.schemas.tables import HALLUCINATED, Row
from factloom.store.sources import read_source
from factloom.text.sentences import split_sentences


def outcomes(annotator: Annotator, rows: Sequence[Row]) -> Iterator[str]:
    """For each response: `false` if a sentence is wrong, else `true` if one is supported, else `no_claim`."""
    for row in rows:
        texts = [row["response"][start:end] for start, end in split_sentences(row["response"])]
        labels = {
            own.label
            for _, own in judge_all(annotator, sentences_of(texts, row["reference"], row["question"], ""))
        }
        yield "false" if labels & set(HALLUCINATED) else "true" if "supported" in labels else "no_claim"


if __name__ == "__main__":
    cases = [row for _, row in read_source(str(Path(sys.argv[1], "hard/verdicts.jsonl")), ["response"])]
    right = defaultdict(list)
    with open_annotator(config(*sys.argv[2:])) as chosen:
        for case, outcome in zip(cases, outcomes(chosen, cases), strict=True):
            for kind in ("all", case["kind"]):
                right[kind].append(outcome == case["expect"])
    show(
        ["Kind", "Cases", "Right", "Share"],
        ([kind, len(own), sum(own), f"{fmean(own):.0%}"] for kind, own in right.items()),
    )
