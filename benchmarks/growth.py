"""Awkward inputs at their usual size and at ten times that: python benchmarks/growth.py DATA"""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from common import config, factloom, measured, show, timed
from scale import SETTINGS

from factloom.annotators.grounded.annotator import Grounded
from factloom.annotators.units import sentences_of
from factloom.store.run import Run
from factloom.store.sources import read_source
from factloom.text.sentences import split_sentences

type Rows = list[dict[str, Any]]


def cases(article: str) -> dict[str, Callable[[int], Rows]]:
    said, chance = [article[start:end] for start, end in split_sentences(article)], Random(0)

    def counts(number: int) -> str:
        return " ".join(
            f"Depot {chance.randrange(10**6)} holds {chance.randrange(10**6)} kg." for _ in range(number)
        )

    return {
        "Punctuation in a response": lambda n: [{"reference": said[0], "response": "A.b?! (x). " * 1800 * n}],
        "Rows on one long reference": lambda n: [
            {"topic": f"Part {row}", "reference": article, "response": chance.choice(said)}
            for row in range(30 * n)
        ],
        "Numbers, in reference and response": lambda n: [
            {"reference": counts(500 * n), "response": counts(30 * n)}
        ],
        "All pairs of one question": lambda n: [
            {"responses": said[: (size := round(60 * n**0.5))], "scores": list(range(size))}
        ],
    }


def stages(rows: Rows) -> tuple[float, float]:
    """The seconds of the stages to `rank` with an annotator that has no model, and peak gigabytes."""
    with TemporaryDirectory() as folder:
        source, run = Path(folder, "rows.jsonl"), Run(Path(folder, "run"))
        source.write_text(
            "".join(json.dumps({"question": f"Well, {n}?"} | row) + "\n" for n, row in enumerate(rows))
        )
        _, memory = measured(
            factloom(
                "run", source, "--out", run.path, "--until=rank", settings=[*SETTINGS, "pair.strategy=all"]
            )
        )
        return sum(entry["seconds"] for entry in run.record()["stages"].values()), memory


def evidence(annotator: Grounded, rows: Rows) -> float:
    """The seconds that `grounded` takes to find what its checker is shown."""
    sentences = [
        sentence
        for n, row in enumerate(rows)
        for texts in [[row["response"][start:end] for start, end in split_sentences(row["response"])]]
        for sentence in sentences_of(texts, row["reference"], f"What of part {n}?", row.get("topic", ""))
    ]
    return timed(annotator.checks, dict(enumerate(sentences)))[1]


def table(article: str) -> Iterator[list[object]]:
    inputs = cases(article)
    # Before any model loads here, since a child's peak memory starts from its parent's.
    taken = {name: [stages(rows(n)) for n in (1, 10)] for name, rows in inputs.items()}
    annotator = Grounded(config())
    evidence(annotator, [{"reference": article[:2000], "response": article[:100]}])
    for name, ((small, _), (large, memory)) in taken.items():
        searched = name.startswith(("Rows", "Numbers"))
        found = [evidence(annotator, inputs[name](n)) if searched else "" for n in (1, 10)]
        yield [name, small, large, memory, *found]


if __name__ == "__main__":
    articles = (
        row["reference"]
        for _, row in read_source(str(Path(sys.argv[1], "questions/articles.jsonl")), ["question"])
    )
    show(
        ["Input", "Stages, s", "At ten times", "Peak GB", "Evidence, s", "At ten times"],
        table(max(articles, key=len)),
    )
