"""Judge given responses by the pipeline's own stages, on a run that is held in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

from ...engines.memory import keeping_on
from ...reports.checked import Checked, CheckedSentence, Checks
from ...schemas.config import Config
from ...schemas.errors import InputError
from ...schemas.inputs import InputRow
from ...store.corpus import Corpus
from ...store.keys import row_id
from ...store.memory import MemoryRun
from ...text.thinking import answer_start
from ..annotate import annotate
from ..base import Job
from ..ingest.question import Question
from ..ingest.reading import look_up, read_rows
from ..ingest.stage import question_row
from ..labelled import labelled_responses
from ..score.stage import score
from ..split import split


class Checker:
    """Its models stay loaded from one call to the next."""

    def __init__(self, config: Config) -> None:
        self.config, self._models = config, dict[Any, Any]()
        self._corpus = Corpus(config.ingest.corpus) if config.ingest.corpus else None

    def file(self, source: str) -> Checks:
        rows = read_rows(source, self.config.ingest, marking=("response", "responses"))
        return self((f"{source}, {place}", row) for place, row, _ in rows)

    def __call__(self, rows: Iterable[tuple[str, InputRow]]) -> Checks:
        """Each row comes with its place, for messages."""
        run = MemoryRun()
        self._load(run, rows)
        with keeping_on(self._models):
            for stage in (split, annotate, score):
                stage(run, self.config, Job({}, strict=False))
        return Checks(_results(run))

    def _load(self, run: MemoryRun, rows: Iterable[tuple[str, InputRow]]) -> None:
        references: dict[str, str] = {}
        with run.write("questions") as questions, run.write("responses") as responses:
            for where, row in rows:
                asked = Question.of(row)
                asked.text = row.question.strip() or asked.text
                if self._corpus and not asked.reference:
                    asked.hidden = "\n\n".join(
                        look_up(self._corpus, asked.topic, asked.text, self.config.ingest)
                    )
                if not row.responses:
                    raise InputError(f"{where}: there is no response to check.")
                if not ((reference := asked.reference) or asked.answers):
                    raise InputError(
                        f"{where}: a response needs a reference, a context or answers to be checked against."
                    )
                name = str(questions.count)
                document = references.setdefault(reference, row_id(reference)) if reference else None
                questions.add(question_id=name, document_id=document, **question_row(asked, self.config))
                for text in row.responses:
                    about = {
                        "text": text,
                        "finish_reason": "stop",
                        "answer_start": answer_start(text),
                        "count": 1,
                    }
                    responses.add(response_id=str(responses.count), question_id=name, **about)
        run.replace("documents", ({"document_id": name, "text": text} for text, name in references.items()))


def _results(run: MemoryRun) -> Iterator[Checked]:
    names = [field.name for field in fields(CheckedSentence)]
    for question, responses in labelled_responses(run):
        for own in responses:
            sentences = [CheckedSentence(*map(row.get, names)) for row in own.sentences if "label" in row]  # pyright: ignore[reportArgumentType]
            value = own.score if own.scored else None
            yield Checked(
                own.row["text"], value, own.outcome, sentences, question["question"], question["id"]
            )
