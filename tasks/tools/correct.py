"""Take in a file of corrections, as the report saves it or as a spreadsheet holds it."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...schemas.errors import InputError
from ...schemas.logs import is_filled
from ...schemas.tables import Row
from ...store import corrections
from ...store.queries import DOUBTFUL_FIRST, Tables
from ...store.run import Run
from ...store.sources import read_source

# A spreadsheet would turn an id of digits into a number, and run text that starts like a formula.
_ID_PREFIX, _FORMULA = "s", ("=", "+", "-", "@", "\t", "\r")


def take_corrections(run: Run, source: str) -> tuple[int, int]:
    """Gives how many the file has, and how many the run has now. The caller holds the run's lock."""
    if not run.made("split"):
        raise InputError(f"{run.path} has no sentences to correct yet.")
    by_id, by_text = {}, defaultdict(set)
    for row in run.rows("sentences", ["sentence_id", "question_id", "text"]):
        name = by_id[row["sentence_id"]] = corrections.named(row["question_id"], row["text"])
        by_text[name[1]].add(name)
    questions = {
        row["question_id"]: row["question"] for row in run.rows("questions", ["question_id", "question"])
    }
    given: corrections.Corrections = {}
    for place, row in read_source(source, ["correction", "label"]):
        if not is_filled(cell := row["correction"] if "correction" in row else row.get("label")):
            continue
        where, text = f"{source}, {place}", _from_cell(row.get("sentence") or row.get("text"))
        if not (name := by_id.get(str(row.get("sentence_id")).removeprefix(_ID_PREFIX))):
            if text and row.get("question_id") in questions:
                name = corrections.named(row["question_id"], text)
            else:
                asked = _from_cell(row.get("question"))
                name = _only(
                    [own for own in by_text[text] if asked in ("", _from_cell(questions[own[0]]))], where
                )
        if given.setdefault(name, label := corrections.label_of(cell, where)) != label:
            raise InputError(f"{where}: an earlier row gives this sentence of this question another label.")
    if not given:
        raise InputError(
            f"{source} has no corrections. A row needs `sentence_id` or `sentence`, and `correction` or `label`."
        )
    corrections.store(run, (merged := corrections.stored(run) | given).items())
    return len(given), len(merged)


def write_sheet(run: Run, out: Path) -> None:
    """Every sentence, the most doubtful first, with an empty column to fill in."""
    with (out / "review.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(_sheet_rows(run))


def _sheet_rows(run: Run) -> Iterator[list[object]]:
    yield ["correction", "verdict", "p_hallucination", "sentence", "question", "evidence", "sentence_id"]
    rows: list[Row] = Tables(run).query(DOUBTFUL_FIRST)
    for row in rows:
        texts = (row["text"], row["question"], "\n".join(row["evidence"]))
        p = row["p_hallucination"] and round(row["p_hallucination"], 2)
        yield [
            "",
            row["label"],
            p,
            *("'" * own.startswith(_FORMULA) + own for own in texts),
            _ID_PREFIX + row["sentence_id"],
        ]


def _from_cell(cell: object) -> str:
    text = " ".join(str(cell or "").split())
    return text[1:] if text[:1] == "'" and text[1:].startswith(_FORMULA) else text


def _only(matches: list[tuple[str, str]], where: str) -> tuple[str, str]:
    if len(matches) == 1:
        return matches[0]
    cause = f"answers to {len(matches)} questions have this sentence; add `question` or `sentence_id`"
    raise InputError(
        f"{where}: {cause if matches else 'the run has no such sentence'}. No correction was stored."
    )
