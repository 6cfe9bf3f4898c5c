"""A user's own verdicts. They name a question and a sentence's text, so they outlast samples and annotators."""

import json
from collections.abc import Iterable

from ..schemas.errors import InputError
from ..schemas.tables import Row
from .files import write_text
from .run import CORRECTIONS, Run
from .sources import read_source

NOTE = "corrected by you"
_LABELS = {
    spelling: label
    for label, spellings in {
        "supported": "supported true right correct",
        "contradicted": "contradicted false wrong incorrect",
        "unverifiable": "unverifiable unsupported hallucinated",
        "no_fact": "no_fact no_claim",
    }.items()
    for spelling in spellings.split()
}

# By a question's id and a sentence.
type Corrections = dict[tuple[str, str], str]


def stored(run: Run) -> Corrections:
    file = run.corrections_file()
    found = {}
    for place, row in read_source(str(file), ["label"]) if file else ():
        if not (row.get("question_id") and row.get("sentence")):
            raise InputError(f"{file}, {place}: a correction needs question_id, sentence and label.")
        found[named(row["question_id"], row["sentence"])] = label_of(row.get("label"), f"{file}, {place}")
    return found


def store(run: Run, corrections: Iterable[tuple[tuple[str, str], str]]) -> None:
    rows: list[Row] = [
        {"question_id": name, "sentence": text, "label": label} for (name, text), label in corrections
    ]
    write_text(run.root / CORRECTIONS, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def named(question_id: object, sentence: object) -> tuple[str, str]:
    return str(question_id), " ".join(str(sentence).split())


def label_of(cell: object, where: str) -> str:
    if label := _LABELS.get("_".join(str(cell).lower().split())):
        return label
    raise InputError(
        f"{where}: a correction is one of {', '.join(dict.fromkeys(_LABELS.values()))}; got {cell!r}."
    )
