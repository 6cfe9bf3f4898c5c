"""A folder's documents as questions, each with the passages that a search finds for it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ....engines.base import Failure
from ....engines.reuse import fill
from ....schemas.config import Config, Ingest
from ....schemas.errors import InputError
from ....store.documents.reading import VERSION, Unreadable, read_document
from ....store.keys import file_digest, key
from ....store.listing import files_of
from ....store.run import Run
from ....text.chunks import Chunk, chunks
from ....text.questions import distinct
from ....text.search import Index
from ....text.words import contains, terms
from ..holdout import split_of
from ..question import Question
from ..reading import Input
from ..unanswerable import SHARE, is_chosen
from .asking import Asked, write_questions

# How deep a search goes for passages that lack an answer.
_DEPTH = 10


def read_folder(run: Run, source: str, config: Config) -> Input:
    found, settings = Input(), config.ingest
    files = _passages(run, source, found)
    # Under a budget, questions are not written for passages that it would leave out anyway.
    wanted = sorted(files, key=key)[: settings.budget and 2 * settings.budget]
    written = write_questions(run, config, wanted)
    asked = [(chunk, own) for chunk in files for own in written.get(chunk, ())]
    pools: dict[str, list[Chunk]] = defaultdict(list)
    for chunk in files:
        pools[split_of(chunk.topic, settings.test_share)].append(chunk)
        if not written.get(chunk):
            reason = "no_sound_question" if chunk in written else "over_budget"
            found.dropped.append((files[chunk], reason, chunk.body[:80]))
    # A question is shown passages of its own side only, or training would read the held-out ones.
    indexes = {side: Index([terms(chunk.text) for chunk in pool]) for side, pool in pools.items()}
    for (chunk, own), is_new in zip(asked, distinct(own for _, own in asked), strict=True):
        if not is_new:
            found.dropped.append((files[chunk], "duplicate_question", own.question))
            continue
        side = split_of(chunk.topic, settings.test_share)
        hits = [
            pools[side][n].text
            for n in indexes[side].search(terms(own.question), _DEPTH * settings.search_results)
        ]
        found.questions |= {
            question.name: question for question in _questions(chunk, own, hits, files[chunk], settings)
        }
    if not found.questions:
        raise InputError(
            f"No sound question could be written from the {len(files)} passages of {source}. Add documents that "
            "state facts in sentences, or set ingest.writer.model to a larger model."
        )
    return found


def _questions(
    chunk: Chunk, asked: Asked, hits: list[str], file: str, settings: Ingest
) -> Iterator[Question]:
    written = Question(
        chunk.topic, asked.question, "", answers=[asked.answer], id=file, anchor=chunk.text, origin="written"
    )
    if not settings.retrieve:
        yield replace(written, hidden=chunk.text)
        return
    count, share = settings.search_results, SHARE if settings.unanswerable is None else settings.unanswerable
    lacking = [text for text in hits if not contains(text, asked.answer)][:count]
    if retrieved := chunk.text in hits[:count]:
        yield replace(written, passages=hits[:count])
    if lacking and (not retrieved or is_chosen(asked.question, share)):
        yield replace(written, passages=lacking, answers=[], origin="withheld")


def _passages(run: Run, source: str, found: Input) -> dict[Chunk, str]:
    """Each with the name of its file."""

    def read(files: list[Path]) -> Iterator[tuple[int, object]]:
        for index, file in enumerate(files):
            try:
                yield index, read_document(file)
            except Unreadable as error:
                yield index, Failure(error.reason, error.detail)

    root, passages = Path(source).expanduser(), {}
    files = {
        key(VERSION, file.name, file_digest(file) if file.is_file() else None): file
        for file in files_of(source)
    }
    with run.cache("documents") as cache:
        failures = fill(cache, files, read, "read", "files")
        for own, file in files.items():
            name = str(file.relative_to(root)) if root.is_dir() else file.name
            if failure := failures.get(own):
                found.dropped.append((name, failure.reason, f"{name}: {failure.detail}"))
            else:
                passages |= {chunk: name for chunk in chunks(*cache[own]) if chunk not in passages}
    if not passages:
        raise InputError(
            f"No document in {source} could be read. {' '.join(own[2] for own in found.dropped[:3])}"
        )
    return passages
