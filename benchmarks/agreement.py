"""Annotators against people's labels, on topics that nothing was fitted to: python benchmarks/agreement.py DATA"""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from common import MODEL, config, show, timed
from halves import SETS, half

from factloom.annotators.base import Annotator, Sentence, Verdict
from factloom.annotators.cached import judge_all
from factloom.annotators.choose import open_annotator
from factloom.annotators.scoring import tally
from factloom.reports.agreement import TITLES, Case, agreement
from factloom.tasks.tools.audit import calibrated_out_of_fold
from factloom.training import soft_labels

# Each with the most sentences that it is given from a set: on a CPU the language models are slow.
OTHERS = {
    "atomic": (None, ["annotate.annotator=atomic"]),
    "judge, flan-t5-base": (120, ["annotate.annotator=judge", "annotate.llm.model=google/flan-t5-base"]),
    "judge, SmolLM2-135M": (250, ["annotate.annotator=judge", f"annotate.llm.model={MODEL}"]),
    "anah, flan-t5-base": (30, ["annotate.annotator=anah", "annotate.llm.model=google/flan-t5-base"]),
    "anah, SmolLM2-135M": (60, ["annotate.annotator=anah", f"annotate.llm.model={MODEL}"]),
}
MOST_FOR_PRESETS = 600
HEADER = ["Annotator", "Set", "Sentences", "Failed", *TITLES.values(), "Error once calibrated", "Sentences/s"]


def judged(annotator: Annotator, sentences: Sequence[Sentence]) -> list[Verdict]:
    found = dict(judge_all(annotator, sentences))
    return [found[index] for index in range(len(sentences))]


def row(title: str, annotator: Annotator, name: str, cases: list[Case], kept: dict[str, Any]) -> list[object]:
    judged(annotator, [Sentence("It opened in 1932.", "It opened.")])
    verdicts, seconds = timed(judged, annotator, [case.sentence for case in cases])
    kept[name] = cases, verdicts
    failed = sum(verdict.label == "failed" for verdict in verdicts)
    figures: list[object] = ["–"] * (len(TITLES) + 1)
    if failed < len(cases) * 0.8:
        result = agreement(cases, verdicts)
        for place, metric in enumerate(TITLES):
            if result[metric] is not None:
                figures[place] = "{:.3f} ({:.2f}–{:.2f})".format(result[metric], *result["intervals"][metric])
        if title == "grounded":
            figures[-1] = agreement(cases, calibrated_out_of_fold(cases, verdicts, None))["calibration_error"]
    return [title, name, len(cases), failed, *figures, len(cases) / seconds]


def soft_label_rows(cases: list[Case], verdicts: list[Verdict]) -> Iterator[list[object]]:
    """How well each soft label predicts which of two responses people marked less."""
    questions: dict[str, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for case, raw, fitted in zip(cases, verdicts, calibrated_out_of_fold(cases, verdicts, None), strict=True):
        statement = {
            "text": case.sentence.text,
            "question": case.sentence.question,
            "people": case.hallucinated,
        }
        questions[case.question][case.response].append(
            statement | raw.columns() | {"fitted": fitted.columns()}
        )
    predicted: dict[str, list[float]] = defaultdict(list)
    for responses in questions.values():
        for pair in combinations(responses.values(), 2):
            marked = [fmean(statement["people"] for statement in side) for side in pair]
            if marked[0] == marked[1]:
                continue
            better_first = pair if marked[0] < marked[1] else pair[::-1]
            own = [tally("informative", side, side[0]["question"]) for side in better_first]
            fitted = [
                tally("informative", [s | s["fitted"] for s in side], side[0]["question"])
                for side in better_first
            ]
            predicted["hard"].append(soft_labels.bradley_terry(own[0].score, own[1].score, 1e-9))
            predicted["bradley_terry"].append(soft_labels.bradley_terry(own[0].score, own[1].score, 0.2))
            for name, sides in (("calibrated", own), ("calibrated, after audit --fit", fitted)):
                predicted[name].append(soft_labels.beats(*(side.distribution() for side in sides)))
    for name, chances in predicted.items():
        right = fmean((p > 0.5) + (p == 0.5) / 2 for p in chances)
        loss = fmean(-math.log(max(p, 1e-3)) for p in chances)
        yield [name, len(chances), right, fmean((1 - p) ** 2 for p in chances), f"{loss:.3f}"]


def grounded(data: Path) -> None:
    kept: dict[str, Any] = {}
    with open_annotator(config()) as annotator:
        show(HEADER, (row("grounded", annotator, name, half(data, name, False), kept) for name in SETS))
    show(
        ["Soft label", "Pairs", "Order right", "Brier score", "Log loss"],
        soft_label_rows(*kept["ragtruth_qa"]),
    )


def presets(data: Path) -> None:
    """On the first sentences of each set."""

    def rows() -> Iterator[list[object]]:
        for preset in ("fast", "balanced", "accurate"):
            with open_annotator(config(f"annotate.preset={preset}")) as annotator:
                yield from (
                    row(preset, annotator, name, half(data, name, False)[:MOST_FOR_PRESETS], {})
                    for name in SETS
                )

    show(HEADER, rows())


def others(data: Path) -> None:
    def rows() -> Iterator[list[object]]:
        for title, (limit, settings) in OTHERS.items():
            with open_annotator(config("annotate.llm.engine=transformers", *settings)) as annotator:
                for name in SETS[:2]:
                    yield row(title, annotator, name, half(data, name, False)[:limit], {})

    show(HEADER, rows())


if __name__ == "__main__":
    for part in sys.argv[2:] or ("grounded", "presets", "others"):
        globals()[part](Path(sys.argv[1]))
