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
from ..labelled import shown_passages
from ..writing import as_sentence
from .targets import Target

SCHEMA = pa.schema([*map(TABLES["pairs"].field, ("question_id", "prompt")), ("response", pa.string())])
# The share of passages that are also asked a drill of another, or a clumsy question would never be declined.
_UNANSWERABLE = 0.6
# Characters after the question. Where the passages come there, each drill would read them again.
_LONGEST_TAIL = 400


def drill_rows(run: Run, config: Config, targets: dict[str, Target]) -> Iterator[Row]:
    """None for a model that keeps its own wording, since their answers are bare."""
    if not config.train.drills or any(own.answer for own in targets.values()):
        return
    documents, by_topic = run.documents(), defaultdict(list)
    for row in sorted(run.rows("questions"), key=lambda row: row["question_id"]):
        if row["question_id"] in targets and row["shown"] and _ends_with_its_question(row):
            passage = shown_passages(row, documents)
            if language_of(passage) == "en":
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
                    yield _row(row, drill.question, targets[row["question_id"]].decline)


def _ends_with_its_question(row: Row) -> bool:
    turn, question = row["prompt"][-1]["content"], row["question"]
    return bool(question) and question in turn and len(turn.rpartition(question)[2]) <= _LONGEST_TAIL


def _row(question: Row, asked: str, response: str) -> Row:
    *earlier, turn = question["prompt"]
    before, _, after = turn["content"].rpartition(question["question"])
    prompt = [*earlier, turn | {"content": before + asked + after}]
    return {"question_id": question["question_id"], "prompt": prompt, "response": response}
