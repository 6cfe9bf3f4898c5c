"""The user's file as questions, each with its reference and any responses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import ValidationError

from ...schemas.config import Config, Ingest
from ...schemas.errors import InputError
from ...schemas.inputs import InputRow
from ...schemas.logs import ALIASES, WRAPPERS, our_columns
from ...schemas.tables import Row
from ...store.corpus import Corpus, signature
from ...store.keys import key
from ...store.listing import digest_of
from ...store.sources import column_name, is_hub_dataset, no_column, read_source
from ...text.words import FUNCTION_WORDS, words
from .question import Provided, Question

_THIS_PROCESS = uuid4().hex


@dataclass
class Input:
    questions: dict[str, Question] = field(default_factory=dict)
    dropped: list[tuple[str, str, str]] = field(default_factory=list)


def read_input(source: str, config: Config) -> Input:
    """Checked before a run starts and again by this stage, so the last reading is remembered."""
    needs_reference = config.score.method != "reward_model"
    digest = key(source_digest(source), config.ingest.corpus and signature(config.ingest.corpus))
    return _read(source, digest, config.ingest.model_dump_json(), needs_reference)


def forget_input() -> None:
    _read.cache_clear()


def read_rows(
    source: str, settings: Ingest, verbatim: bool = False, marking: Sequence[str] = ()
) -> Iterator[tuple[str, InputRow, dict[str, Any]]]:
    """Each row's place, its checked fields, and all its cells. `marking` are further columns that make a row."""
    columns = columns_of(settings)
    seen: dict[str, None] = {}
    asking = [columns["question"], columns["messages"], *ALIASES["question"], *ALIASES["messages"], *WRAPPERS]
    asking += [columns[name] for name in marking]
    for place, cells in read_source(source, asking, settings.hub_config, settings.hub_split, verbatim):
        seen |= dict.fromkeys(cells)
        yield place, checked_row(cells, columns, f"{source}, {place}"), cells
    if not seen:
        raise InputError(f"{source} has no rows.")
    for name, column in columns.items():
        if column not in seen and (column != name or name == "question" and seen.keys().isdisjoint(asking)):
            raise no_column(source, column, seen)


def checked_row(cells: Row, columns: dict[str, str], where: str) -> InputRow:
    try:
        return InputRow(**our_columns(cells, columns))
    except ValidationError as error:
        problem = error.errors()[0]
        column = f"{columns[str(problem['loc'][0])]}: " if problem["loc"] else ""
        raise InputError(f"{where}: {column}{problem['msg'].removeprefix('Value error, ')}.") from None
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from None
    except AttributeError, TypeError, KeyError, IndexError:
        raise InputError(f"{where}: its chat or its response has a form that we do not know.") from None


def columns_of(settings: Ingest) -> dict[str, str]:
    return {name: column_name(column) for name, column in settings.columns}


@lru_cache(maxsize=1)
def _read(source: str, _digest: str, section: str, needs_reference: bool) -> Input:
    found, settings = Input(), Ingest.model_validate_json(section)
    places: dict[str, str] = {}
    columns: dict[str, None] = {}
    corpus = Corpus(settings.corpus) if settings.corpus else None
    for place, row, cells in read_rows(source, settings):
        columns |= dict.fromkeys(cells)
        question = Question.of(row)
        if corpus and not question.hidden and question.passages is None:
            question.hits = look_up(corpus, question.topic, question.text, settings)
            question.hidden = "\n\n".join(question.hits)
        question_id = question.name
        if not question.text:
            found.dropped.append((place, "no_question", f"{place} of {Path(source).name}"))
        elif question.chat and question.chat[-1]["role"] not in ("user", "tool"):
            found.dropped.append((place, "nothing_to_answer", f"{place} of {Path(source).name}"))
        elif question_id in found.questions and not row.responses:
            found.dropped.append((place, "duplicate_row", f"the same as {places[question_id]}"))
        else:
            places.setdefault(question_id, place)
            known = found.questions.setdefault(question_id, question)
            known.answers = row.answers if known.answers is None else known.answers
            known.provided += [Provided(*own, row.id) for own in row.provided()]
    # An empty response is a response, unless the whole column is blank.
    answered = any(own.text for question in found.questions.values() for own in question.provided)
    for question_id, question in list(found.questions.items()):
        question.provided = question.provided if answered else []
        if not question.scored and any(own.score is not None for own in question.provided):
            raise InputError(
                f"{source}, {places[question_id]}: only some responses to this question have scores."
            )
        if needs_reference and not (question.reference or question.answers or question.scored):
            del found.questions[question_id]
            reason = "not_in_corpus" if corpus else "no_reference"
            found.dropped.append((question_id, reason, f"{places[question_id]}: {question.text[:80]}"))
    unusable = [dropped for dropped in found.dropped if dropped[1] != "duplicate_row"]
    if len(unusable) > len(found.questions):
        raise InputError(
            f"{source}: {len(unusable)} rows cannot be used and only {len(found.questions)} can. The first has "
            f"{unusable[0][1].replace('_', ' ')} ({unusable[0][2]}).\nA row needs messages, or a question with a context, "
            f"a reference (or a topic in ingest.corpus), answers, or responses with scores. The columns are: "
            f"{', '.join(columns)}. To use others, set ingest.columns.reference=NAME and so on."
        )
    return found


def look_up(corpus: Corpus, topic: str, question: str, settings: Ingest) -> list[str]:
    if settings.lookup == "topic" or settings.lookup == "auto" and topic:
        return [corpus.by_topic(topic)]
    query = [word for word in words(f"{topic} {question}") if word.lower() not in FUNCTION_WORDS]
    return corpus.search(query, settings.search_results)


def source_digest(source: str) -> str:
    if is_hub_dataset(source):
        return _THIS_PROCESS  # It may have changed since the last run; `datasets` knows, and caches it.
    return digest_of(source) or ""
