"""The input file → `questions`, `documents`, and `provided` (the responses that came with it)."""

from collections import Counter
from functools import cache
from typing import Any

from ...schemas.config import Config
from ...schemas.inputs import prompt_for
from ...store.corpus import signature
from ...store.keys import key, row_id, spelling
from ...store.run import Run, Selection
from ..base import Job, Outcome
from .budget import Placed, embedder_identity, over_budget
from .holdout import place
from .reading import forget_input, read_input, source_digest

VERSION = 2
_TABLES = ("questions", "documents", "provided")


def identities(run: Run, config: Config) -> dict[str, Any]:
    if isinstance(source := run.source, Selection):
        return source.run.digests(_TABLES) | {
            "chosen": key(sorted(source.question_ids), source.with_provided)
        }
    return {
        "source": source,
        "content": source_digest(source),
        "corpus": config.ingest.corpus and signature(config.ingest.corpus),
        "embedder": embedder_identity(config),
        "needs_reference": config.score.method != "reward_model",
    }


def ingest(run: Run, config: Config, job: Job) -> Outcome:
    source = run.source
    splits = _select(run, source) if isinstance(source, Selection) else _read(run, source, config)
    sides = ", ".join(f"{splits[side]} {side}" for side in ("train", "validation", "test"))
    summary = f"{splits.total()} questions ({sides})"
    if config.ingest.test_share and splits["train"] == splits.total() and not isinstance(source, Selection):
        summary += "; none could be held out, since questions that share a topic or a reference stay together"
    return Outcome(summary, dict(splits))


def _read(run: Run, source: str, config: Config) -> Counter[str]:
    found = read_input(source, config)
    forget_input()
    sides, topic_id = (
        place(found.questions, config.ingest.test_share),
        cache(lambda topic: row_id(spelling(topic))),
    )
    placed = {
        name: Placed(topic_id(own.topic or own.reference or own.text), own.topic or own.text, sides[name])
        for name, own in found.questions.items()
    }
    left_out = over_budget(run, config, placed)
    document_ids: dict[str, str] = {}
    with (
        run.drops("ingest") as drops,
        run.write("questions") as questions,
        run.write("documents") as documents,
        run.write("provided") as provided,
    ):
        for dropped in found.dropped:
            drops.add(*dropped)
        for question_id, question in found.questions.items():
            if question_id in left_out:
                drops.add(question_id, "over_budget", question.text[:80])
                continue
            if question.reference and question.reference not in document_ids:
                document_ids[question.reference] = row_id(question.reference)
                documents.add(document_id=document_ids[question.reference], text=question.reference)
            questions.add(
                question_id=question_id,
                topic=question.topic or None,
                question=question.text,
                split=sides[question_id],
                document_id=document_ids.get(question.reference),
                prompt=prompt_for(question.text, config.sample.system),
            )
            for text, score, votes in question.answers:
                provided.add(question_id=question_id, text=text, score=score, votes=votes)
    return Counter(side for name, side in sides.items() if name not in left_out)


def _select(run: Run, chosen: Selection) -> Counter[str]:
    source, wanted = chosen.run, chosen.question_ids
    questions = [row for row in source.rows("questions") if row["question_id"] in wanted]
    needed = {row["document_id"] for row in questions}
    documents = (row for row in source.rows("documents") if row["document_id"] in needed)
    provided = (row for row in source.rows("provided") if row["question_id"] in wanted)
    for table, rows in zip(
        _TABLES, (questions, documents, provided if chosen.with_provided else []), strict=True
    ):
        run.replace(table, rows)
    return Counter(row["split"] for row in questions)
