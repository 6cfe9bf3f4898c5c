"""The labelled sets, cut by topic into the half that `grounded` is fitted on and the half that is reported."""

import hashlib
from pathlib import Path

from factloom.reports.agreement import Case
from factloom.schemas.config import Config
from factloom.schemas.tables import Row
from factloom.store.sources import read_source
from factloom.tasks.ingest.holdout import split_of
from factloom.tasks.tools.audit import read_labelled

SETS = ("wikibio", "ragtruth_qa", "wice", "small_model", "ragtruth_records")


def is_fitted(topic: str) -> bool:
    return hashlib.sha256(topic.encode()).digest()[-1] % 2 == 0


def half(data: Path, name: str, fitted: bool) -> list[Case]:
    cases = read_labelled(str(data / "labelled" / f"{name}.jsonl"), Config())
    return [case for case in cases if is_fitted(case.topic) == fitted]


def fitted_rows(data: Path, name: str) -> list[Row]:
    rows = (row for _, row in read_source(str(data / f"{name}.jsonl"), []))
    return [row for row in rows if is_fitted(row.get("topic", row.get("premise")))]


def trained_rows(data: Path, name: str) -> list[Row]:
    """Only topics that a run with the default split trains on, so that its evaluation stays independent."""
    return [row for row in fitted_rows(data, f"questions/{name}") if split_of(row["topic"], 0.2) == "train"]
