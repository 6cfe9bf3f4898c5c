"""The labelled sets, cut by topic into the half that `grounded` is fitted on and the half that is reported."""

import hashlib
from pathlib import Path

from factloom.reports.agreement import Case
from factloom.schemas.config import Config
from factloom.tasks.tools.audit import read_labelled

SETS = ("wikibio", "ragtruth_qa", "wice", "small_model", "ragtruth_records")


def is_fitted(topic: str) -> bool:
    return hashlib.sha256(topic.encode()).digest()[-1] % 2 == 0


def half(data: Path, name: str, fitted: bool) -> list[Case]:
    cases = read_labelled(str(data / "labelled" / f"{name}.jsonl"), Config())
    return [case for case in cases if is_fitted(case.topic) == fitted]
