"""The input file → `questions`, `documents`, and `provided` (the responses that came with it)."""

from collections import Counter
from functools import cache
from typing import Any

from ...schemas.config import Config
from ...schemas.errors import InputError
from ...schemas.tables import Row
from ...store.corpus import signature
from ...store.keys import key, row_id, spelling
from ...store.listing import is_documents
from ...store.run import Run, Selection
from ..base import Job, Outcome
from .budget import Placed, embedder_identity, over_budget
from .cutting import Cutter, cutting_identity
from .folder import asking
from .folder.reading import read_folder
from .holdout import place
from .question import Question
from .reading import forget_input, read_input, source_digest
from .unanswerable import unanswerable

VERSION = 3
_TABLES = ("questions", "documents", "provided")


def identities(run: Run, config: Config) -> dict[str, Any]:
    if isinstance(source := run.source, Selection):
        return source.run.digests(_TABLES) | {
            "chosen": key(sorted(source.question_ids), source.with_provided)
        }
    written = {"questions": asking.identity(config)} if is_documents(source) else {}
    return written | {
        "source": source,
        "content": source_digest(source),
        "cutting": cutting_identity(config) if written or _has_contexts(run, source, config) else None,
        "corpus": config.ingest.corpus and signature(config.ingest.corpus),
        "embedder": embedder_identity(config),
        "needs_reference": config.score.method != "reward_model",
    }


def _has_contexts(run: Run, source: str, config: Config) -> bool:
    """Only then does the model bear on this stage. An unchanged file is not read again to find out."""
    last = run.made("ingest") if run.exists() else {}
    same = (
        last
        and last["identities"].get("content") == source_digest(source)
        and "cutting" in last["identities"]
    )
    if same and all(last["settings"][f"ingest.columns.{name}"] == own for name, own in config.ingest.columns):
        return last["identities"]["cutting"] is not None
    return any(question.passages for question in read_input(source, config).questions.values())


def ingest(run: Run, config: Config, job: Job) -> Outcome:
    source = run.source
    splits = _select(run, source) if isinstance(source, Selection) else _read(run, source, config)
    sides = ", ".join(f"{splits[side]} {side}" for side in ("train", "validation", "test"))
    summary = f"{splits.total()} questions ({sides})"
    rows = list(run.rows("questions", ["origin", "passages_cut", "anchor"]))
    origins = Counter(row["origin"] for row in rows)
    if origins["written"]:
        summary += f"; {origins['written']} are written from the documents"
    if made := origins["withheld"] + origins["swapped"]:
        summary += f"; {made} are asked again without their answer's passage"
    if cut := sum(bool(row["passages_cut"]) for row in rows):
        summary += f"; {cut} lost passages that did not fit"
    if any(row["anchor"] for row in rows) and not origins["written"]:
        summary += "; passages recur, so only each question's closest one stays on its side"
    if config.ingest.test_share and splits["train"] == splits.total() and not isinstance(source, Selection):
        summary += "; none could be held out, since questions that share a topic or a reference stay together"
    return Outcome(summary, dict(splits))


def _read(run: Run, source: str, config: Config) -> Counter[str]:
    is_folder = is_documents(source)
    found = read_folder(run, source, config) if is_folder else read_input(source, config)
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
    kept = {name: own for name, own in found.questions.items() if name not in left_out}
    asked = {name: (own, sides[name]) for name, own in kept.items()}
    for name, own in unanswerable(kept, sides, 0 if is_folder else config.ingest.unanswerable):
        asked.setdefault(own.name, (own, sides[name]))
    document_ids: dict[str, str] = {}
    cutter, splits = Cutter(config), Counter()
    with (
        run.drops("ingest") as drops,
        run.write("questions") as questions,
        run.write("documents") as documents,
        run.write("provided") as provided,
    ):
        for dropped in found.dropped:
            drops.add(*dropped)
        for name in (name for name in found.questions if name in left_out):
            drops.add(name, "over_budget", found.questions[name].text[:80])
        for question_id, (whole, side) in asked.items():
            if not (question := cutter(whole)):
                drops.add(question_id, "context_too_long", f"none of its passages fits: {whole.text[:80]}")
                continue
            if (reference := question.reference) and reference not in document_ids:
                document_ids[reference] = row_id(reference)
                documents.add(document_id=document_ids[reference], text=reference)
            row = question_row(question, config)
            questions.add(question_id=question_id, split=side, document_id=document_ids.get(reference), **row)
            splits[side] += 1
            for response in question.provided:
                provided.add(question_id=question_id, **response._asdict())
        if 2 * splits.total() < len(asked):
            raise InputError(
                f"In most rows of {source}, no passage fits in the model's context and in train.max_length. "
                "Give shorter passages, or raise train.max_length."
            )
    return splits


def question_row(question: Question, config: Config) -> Row:
    return {
        "topic": question.topic or None,
        "question": question.text,
        "prompt": question.prompt(config.ingest.template, config.sample.system),
        "shown": len(question.shown),
        **{name: getattr(question, name) for name in ("answers", "passages_cut", "origin", "anchor", "id")},
    }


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
