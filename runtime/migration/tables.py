"""Give old tables the columns that they lack."""

from collections.abc import Callable
from typing import Any

from ...schemas.inputs import prompt_for
from ...schemas.tables import TABLES, Row
from ...store.files import read_rows
from ...store.run import Entry, Run
from ..graph import WRITER

type Renew = Callable[[Any], Any]


def rewrite_tables(run: Run, entries: dict[str, Entry], system: str | None) -> Renew:
    """Gives a function that puts the tables' new digests into any record."""
    responses = run.rows("responses", ["response_id", "source"]) if run.file("responses").exists() else ()
    sources = {row["response_id"]: row["source"] for row in responses}

    def of_pair(row: Row) -> Row:
        return {f"{side}_source": sources.get(row[f"{side}_id"], "policy") for side in ("chosen", "rejected")}

    added: dict[str, Callable[[Row], Row]] = {
        "questions": lambda row: {
            "prompt": prompt_for(row["question"], system),
            "shown": 0,
            "passages_cut": 0,
            "origin": "input",
        },
        "annotations": lambda row: {"wrong_words": []},
        "pairs": of_pair,
        "atomic": of_pair,
        "lists": lambda row: {"sources": [sources.get(own, "policy") for own in row["response_ids"]]},
    }
    renewed = {}
    for table in (
        name for name, schema in TABLES.items() if "question_id" in schema.names and run.file(name).exists()
    ):
        rows = (added.get(table, lambda _: {})(row) | row for row in read_rows(run.file(table)))
        # Format 1 put atomic pairs last.
        mixed = table in ("pairs", "lists") and run.file("atomic").exists()
        run.replace(table, run.in_question_order(rows) if mixed else rows)
        if entry := entries.get(WRITER[table].name):
            renewed[table, entry["outputs"][table]] = run.digest(table)

    def renew(record: Any) -> Any:
        if not isinstance(record, dict):
            return record
        return {
            name: renewed.get((name, value), value) if isinstance(value, str) else renew(value)
            for name, value in record.items()
        }

    return renew
