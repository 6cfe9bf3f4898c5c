"""One question's whole trail: its responses, their sentences, the evidence, and its pairs."""

import pyarrow.parquet as pq

from ..schemas.errors import InputError
from ..schemas.tables import Row
from ..store.run import Run


def trail(run: Run, wanted: str) -> Row:
    """`wanted` is a question's id or the start of it, the user's id, its topic, or a part of its text."""
    question = _find(run, wanted)

    def own(
        table: str, column: str = "question_id", ids: frozenset[str] = frozenset([question["question_id"]])
    ) -> list[Row]:
        files = sorted((run.path / table).glob("*.parquet"))
        return [row for file in files for row in _matching(pq.ParquetFile(file), column, ids)]

    scores = {row["response_id"]: row for row in own("scores")}
    verdicts = {row["sentence_id"]: row for row in own("annotations")}
    claims, sentences = own("claims"), own("sentences")
    for row in sentences:
        row |= verdicts.get(row["sentence_id"], {})
        row["claims"] = [claim for claim in claims if claim["sentence_id"] == row["sentence_id"]]
    responses = [
        row
        | {
            **{
                name: scores.get(row["response_id"], {}).get(name)
                for name in ("score", "outcome", "expected")
            },
            "sentences": [
                sentence for sentence in sentences if sentence["response_id"] == row["response_id"]
            ],
        }
        for row in own("responses")
    ]
    responses.sort(key=lambda row: (row["score"] is None, -(row["score"] or 0)))
    ids = frozenset([question["question_id"], *(row["response_id"] for row in responses)])
    return question | {"responses": responses, "pairs": own("pairs"), "dropped": own("dropped", "id", ids)}


def _matching(file: pq.ParquetFile, column: str, ids: frozenset[str]) -> list[Row]:
    """Reads only the row groups that hold a match."""
    rows = []
    for group in range(file.num_row_groups):
        places = [
            n for n, value in enumerate(file.read_row_group(group, [column])[0].to_pylist()) if value in ids
        ]
        if places:
            table = file.read_row_group(group)
            rows += [table.slice(place, 1).to_pylist()[0] for place in places]
    return rows


def _find(run: Run, wanted: str) -> Row:
    rows, text = list(run.rows("questions")) if run.file("questions").exists() else [], wanted.casefold()
    found = (
        [
            row
            for row in rows
            if text
            in (row["question_id"], *((row[name] or "").casefold() for name in ("topic", "question", "id")))
        ]
        or [row for row in rows if len(text) > 3 and row["question_id"].startswith(text)]
        or [row for row in rows if text in row["question"].casefold()]
    )
    if len(found) > 1 and len(given := [row for row in found if row["origin"] in ("input", "written")]) == 1:
        found = given
    if len(found) == 1:
        return found[0]
    listed = "".join(f"\n  {row['question_id']}  {row['question'][:80]}" for row in found[:10])
    raise InputError(
        f"{len(found)} questions match {wanted!r}." + (f" Name one by its id:{listed}" if found else "")
    )
