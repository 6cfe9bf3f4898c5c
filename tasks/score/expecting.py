"""What each question should get: an answer that is known, a decline, or it cannot be told."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...engines.checkpoint import find_checkpoint
from ...engines.reuse import reuse
from ...schemas.config import Config
from ...schemas.tables import Row
from ...store.run import Run
from ...text.answers import is_short
from ...text.language import language_of
from ..labelled import shown_passages

READER, RANKER = "deepset/roberta-base-squad2", "cross-encoder/ms-marco-MiniLM-L6-v2"
_VERSION = 1
# Two chances of the reader, and a logit of the ranker.
_FOUND, _ABSENT, _IRRELEVANT = 0.7, 0.5, 2
_ASKS_FOR_EXPLANATION = re.compile(r"(?i)\W*(?:why|how (?:to|do|does|can|should|would|is|are))\b")
_ASKS = re.compile(r"(?i)\?|\b(?:who|whom|whose|what|which|when|where|why|how)\b")
_ABOUT_THE_TEXT = re.compile(
    r"(?i)\b(?:this|the|these) (?:passage|text|document|article|context)s?\b(?!,)|\bsummar"
)


class Expected(NamedTuple):
    answerable: bool | None = None
    answers: Sequence[str] = ()
    decided_by: str | None = None


def needs_reader(question: Row) -> bool:
    return bool(question["shown"]) and question["answers"] is None


def reader_identity(config: Config) -> list[str]:
    return [find_checkpoint(name).identity for name in (config.score.reader or READER, RANKER)]


def expectations(run: Run, config: Config) -> dict[str, Expected]:
    """By question, for those of which something is known."""
    found, unread = {}, []
    for row, (sentences,) in run.by_question("sentences", sentences=["question_id"]):
        if row["answers"] is not None:
            found[row["question_id"]] = Expected(bool(row["answers"]), row["answers"], "answers")
        elif sentences and row["question"] and needs_reader(row):
            unread.append(row)
    return found | dict(_by_reader(run, config, unread)) if unread else found


def _by_reader(run: Run, config: Config, rows: list[Row]) -> Iterator[tuple[str, Expected]]:
    documents, asked = run.documents(), {}
    for row in rows:
        shown = shown_passages(row, documents).strip()
        if config.score.reader or {language_of(row["question"]), language_of(shown)} <= {"en", None}:
            asked[row["question_id"]] = (row["question"], shown)
    read = dict(zip(asked, answers_in(run, config, list(asked.values())), strict=True))
    for name, (answer, p) in read.items():
        if p > _FOUND and is_short(answer) and not _ASKS_FOR_EXPLANATION.match(asked[name][0]):
            yield name, Expected(True, [answer], "reader")
    absent = [
        name
        for row in rows
        if (name := row["question_id"]) in read and read[name][1] < _ABSENT and _stands_alone(row)
    ]
    for name, relevance in zip(
        absent, _reuse(run, "relevances", RANKER, [asked[n] for n in absent]), strict=True
    ):
        if relevance < _IRRELEVANT:
            yield name, Expected(False, (), "reader")


def _stands_alone(row: Row) -> bool:
    """Neither model finds anything for "Sum this up", or for a question that leans on earlier turns."""
    question, turns = row["question"], sum(turn["role"] == "user" for turn in row["prompt"])
    is_question = _ASKS.search(question) and not _ABOUT_THE_TEXT.search(question)
    return bool(is_question) and turns == 1 and language_of(question) in ("en", None)


def answers_in(run: Run, config: Config, asked: list[tuple[str, str]]) -> list[Any]:
    """For each question and text: the likeliest answer, and the chance that there is one."""
    return _reuse(run, "read", config.score.reader or READER, asked)


def _reuse(run: Run, function: str, model: str, asked: list[tuple[str, str]]) -> list[Any]:
    def compute(missing: list[tuple[str, str]]) -> Iterator[tuple[int, Any]]:
        from ...annotators.answers import reader

        return getattr(reader, function)(model, missing)

    if not asked:
        return []
    with run.cache("reader") as cache:
        return reuse(cache, (_VERSION, find_checkpoint(model).identity), asked, compute, "reader", "texts")
