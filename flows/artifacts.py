"""What a run shows in the Prefect UI. Text from a model or a file goes into code spans and blocks only."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from prefect import artifacts, get_run_logger

from ..reports import comparison, evaluation, markdown, rationales
from ..reports.marks import MARKS, side_title
from ..runtime.graph import STAGES
from ..schemas.tables import Row
from ..store import progress
from ..store.files import read_json
from ..store.run import Run

# Each update is a write to the server's database, which is often SQLite.
_UPDATE_SECONDS = 10
_SAMPLE_PAIRS = 3


@contextmanager
def showing_progress() -> Iterator[None]:
    shown: dict[float, tuple[Any, float]] = {}

    def watch(bar: Any) -> None:
        artifact, at = shown.get(bar.start_t, (None, -_UPDATE_SECONDS))
        if not bar.total or bar.n < bar.total and time.monotonic() - at < _UPDATE_SECONDS:
            return
        share, text = 100 * bar.n / bar.total, f"{bar.desc}: {bar.n} of {bar.total}{bar.unit}"
        get_run_logger().info("%s", text)
        if artifact:
            artifacts.update_progress_artifact(artifact, share, text)
        shown[bar.start_t] = (
            artifact or artifacts.create_progress_artifact(share, None, text),
            time.monotonic(),
        )

    progress.watchers.append(watch)
    try:
        yield
    finally:
        progress.watchers.remove(watch)


def publish(stage: str, run: Run, entry: dict[str, Any]) -> None:
    parts = ["Up to date: nothing was computed." if entry["reused"] else markdown.code(entry["summary"])]
    if tables := STAGES[stage].writes:
        parts.append(markdown.table(["Table", "Rows"], ([name, run.count(name)] for name in tables)))
    if entry["dropped"]:
        parts.append(markdown.table(["Dropped", "Rows"], entry["dropped"].items()))
    if labels := [[label, entry["counts"][label]] for label in MARKS if label in entry["counts"]]:
        parts.append(markdown.table(["Label", "Sentences"], labels))
    if stage == "pair":
        parts += [markdown.block(_as_text(pair)) for pair in islice(run.rows("pairs"), _SAMPLE_PAIRS)]
        parts.append(", ".join(f"{mark} {label}" for label, mark in MARKS.items()))
    if stage == "evaluate":
        result = read_json(run.path / "evaluation.json")
        parts.append(markdown.block("\n".join(evaluation.preamble(result))))
        for title, part in evaluation.sections(result).items():
            parts += [
                f"### {title}",
                markdown.table(evaluation.HEADER, evaluation.table_rows(part)),
                *part["findings"],
            ]
    # The UI shows the latest artifact under a key, which must not be a nested run's.
    key = f"factloom-{stage}" if run.path == run.root else None
    artifacts.create_markdown_artifact("\n\n".join(parts), key, STAGES[stage].purpose)


def publish_comparison(result: dict[str, Any]) -> None:
    artifacts.create_markdown_artifact(comparison.as_markdown(result), "factloom-compare")


def publish_rationales(result: dict[str, Any]) -> None:
    shown = markdown.table(rationales.HEADER, rationales.table_rows(result))
    artifacts.create_markdown_artifact(shown, "factloom-explain")


def _as_text(pair: Row) -> str:
    lines = [pair["prompt"][-1]["content"]]
    for side in ("chosen", "rejected"):
        text = pair[side][0]["content"]
        sentences = [
            f"{MARKS.get(span['label'], ' ')} {text[span['start'] : span['end']]}"
            for span in pair[f"{side}_spans"]
        ]
        lines += ["", side_title(pair, side), *(sentences or [text])]
    return "\n".join(lines)
