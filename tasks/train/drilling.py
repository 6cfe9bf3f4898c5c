"""More questions on the passages that training reads anyway, as rows of `drills.parquet`."""

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa

from ...schemas.config import Config
from ...schemas.tables import TABLES, Row
from ...store.keys import seed
from ...store.run import Run
from ...text.drills import drills
from ...text.language import language_of
from ...text.words import contains
from ..writing import as_sentence
from .bare import bare_pairs

SCHEMA = pa.schema([*map(TABLES["pairs"].field, ("question_id", "prompt")), ("response", pa.string())])
# The share of passages that are also asked a drill of another, or a clumsy question would never be declined.
_UNANSWERABLE = 0.6


def drill_rows(run: Run, config: Config) -> Iterator[Row]:
    """`config` is as trained."""
    if config.train.objective != "ternary" or not config.train.drills:
        return
    documents, by_topic = run.documents(), defaultdict(list)
    declines = {name: own.decline for name, own in bare_pairs(run).items()}
    for row in sorted(run.rows("questions"), key=lambda row: row["question_id"]):
        if row["question_id"] in declines and row["shown"] and row["question"]:
            # A chat holds its own question, which states nothing.
            passage = documents[row["document_id"]][: row["shown"]].replace(row["question"], "")
            if language_of(passage) == "en" and row["question"] in row["prompt"][-1]["content"]:
                by_topic[row["topic"]].append((row, passage))
    everything = [own for rows in by_topic.values() for own in rows]
    for row, passage in everything:
        chance = random.Random(seed(config.seed, row["question_id"]))
        for drill in islice(drills(passage, chance), config.train.drills):
            yield _row(row, drill.question, as_sentence(drill.answer))
        if chance.random() < _UNANSWERABLE:
            neighbours = by_topic[row["topic"]]
            _, other = chance.choice(neighbours if len(neighbours) > 1 else everything)
            for drill in islice(drills(other, chance), 1):
                if not contains(passage, drill.answer):
                    yield _row(row, drill.question, declines[row["question_id"]])


def _row(question: Row, asked: str, response: str) -> Row:
    *earlier, turn = question["prompt"]
    before, _, after = turn["content"].rpartition(question["question"])
    prompt = [*earlier, turn | {"content": before + asked + after}]
    return {"question_id": question["question_id"], "prompt": prompt, "response": response}
