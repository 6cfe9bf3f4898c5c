"""`responses` → `sentences`."""

from typing import Any

from ..annotators.units import units
from ..schemas.config import Config
from ..store.keys import row_id
from ..store.run import Run
from ..text.sentences import is_complete, split_sentences
from .base import Job, Outcome

VERSION = 2


def identities(run: Run, config: Config) -> dict[str, Any]:
    return {}


def split(run: Run, config: Config, job: Job) -> Outcome:
    with run.drops("split") as drops, run.write("sentences") as sentences:
        for response in run.rows("responses"):
            response_id, text = response["response_id"], response["text"]
            if response["given_score"] is not None and text.strip():
                continue  # It needs no labels.
            spans = split_sentences(text, response["answer_start"])
            if spans and response["finish_reason"] != "stop":
                start, end = spans[-1]
                if "\n" not in text[end:] and not is_complete(text[start:end]):
                    drops.add(row_id(response_id, *spans.pop()), "unfinished_sentence", text[start:end])
            if not spans:
                drops.add(response_id, "no_whole_sentence" if text.strip() else "empty_response")
            for start, end, statement in units(text, spans, config.split.clauses):
                sentences.add(
                    sentence_id=row_id(response_id, start, end),
                    response_id=response_id,
                    question_id=response["question_id"],
                    start=start,
                    end=end,
                    text=text[start:end],
                    statement=statement,
                )
    return Outcome(f"{sentences.count} {'clauses' if config.split.clauses else 'sentences'}")
