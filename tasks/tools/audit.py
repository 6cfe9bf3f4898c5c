"""Run an annotator on responses that people have labelled."""

import re
import time
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from ...annotators.base import Sentence, Verdict
from ...annotators.cached import Judging, judge_all
from ...annotators.calibration import Calibration, adjusted
from ...annotators.choose import open_annotator
from ...annotators.units import sentences_of, units
from ...engines.base import Failure
from ...reports.agreement import Case, agreement, worst_mistakes
from ...schemas.config import Config, Ingest
from ...schemas.errors import InputError
from ...schemas.inputs import InputRow, Listed
from ...schemas.tables import Row
from ...store.corpus import Corpus
from ...store.files import write_json
from ...store.keys import row_id
from ...store.progress import progress
from ...store.sources import column_name
from ...text.sentences import split_sentences
from ...text.words import carried_over
from ..base import require_most
from ..ingest.question import Question
from ..ingest.reading import look_up, read_rows

_SPANS = TypeAdapter(Annotated[list[tuple[int, int]], Listed])
_ANY_LIST = TypeAdapter(Annotated[list[Any], Listed])
_FOLDS = 5


def audit(source: str, config: Config, fit: Path | None = None) -> dict[str, Any]:
    cases = list(read_labelled(source, config))
    if fit and fit.exists() and not _is_calibration(fit):
        raise InputError(f"{fit} exists and is not a calibration. Choose another name.")
    judging = Judging(config)
    raw, seconds = _judge([case.sentence for case in cases], config)
    failures = [Failure("no verdict", verdict.note or "") for verdict in raw if verdict.label == "failed"]
    if len(failures) == len(raw):
        require_most("audit", failures, len(raw))
    verdicts = [judging.adjust(verdict) for verdict in raw]
    result = {
        "annotator": config.annotate.annotator,
        "sentences": len(cases),
        "topics": len({case.topic for case in cases}),
        "hallucinated": sum(case.hallucinated for case in cases),
        "failed": len(failures),
        "sentences_per_second": len(cases) / seconds,
        **agreement(cases, verdicts),
        "mistakes": worst_mistakes(cases, verdicts),
    }
    if fit:
        held_out = calibrated_out_of_fold(cases, raw, config.annotate.threshold)
        write_json(fit, _fit(judging.annotator_key, cases, raw).model_dump())
        result["calibrated"] = agreement(cases, held_out) | {"file": str(fit)}
    return result


def read_labelled(source: str, config: Config) -> Iterator[Case]:
    """A sentence is hallucinated if it overlaps one of its response's `hallucinated_spans`."""
    empty, settings = True, config.ingest
    corpus = Corpus(settings.corpus) if settings.corpus else None
    for place, row, cells in read_rows(source, settings, verbatim=True):
        asked = Question.of(row)
        reference, topic, question = asked.reference, asked.topic, asked.text
        if corpus and not reference:
            reference = "\n\n".join(look_up(corpus, topic, question, settings))
        if not (row.responses and reference) or "hallucinated_spans" not in cells:
            raise InputError(f"{source}, {place}: a row needs reference, response and hallucinated_spans.")
        names = (topic or row_id(reference), row_id(topic, question, reference))
        marks = _marked(row, cells, settings, f"{source}, {place}")
        for number, (text, marked) in enumerate(zip(row.responses, marks, strict=True), 1):
            spans = list(units(text, split_sentences(text), config.split.clauses))
            statements = [statement or text[start:end] for start, end, statement in spans]
            own_place = place if row.response is not None else f"{place}, response {number}"
            for (start, end, _), sentence in zip(
                spans, sentences_of(statements, reference, question, topic), strict=True
            ):
                empty = False
                own = [
                    (max(a, start) - start, min(b, end) - start) for a, b in marked if a < end and start < b
                ]
                yield Case(
                    sentence,
                    bool(own),
                    *names,
                    own_place,
                    own
                    if sentence.text == text[start:end]
                    else carried_over(own, text[start:end], sentence.text),
                )
    if empty:
        raise InputError(f"{source} has no sentences.")


def _marked(row: InputRow, cells: Row, settings: Ingest, where: str) -> Iterator[list[tuple[int, int]]]:
    """Each response's spans. Their offsets count the cell as it is, and the response has lost its carriage returns."""
    listed = cells["hallucinated_spans"]
    listed = [] if listed in (None, "") else listed
    try:
        if row.response is not None:
            texts, lists = [cells[column_name(settings.columns.response)]], [_SPANS.validate_python(listed)]
        else:
            texts = _ANY_LIST.validate_python(cells[column_name(settings.columns.responses)])
            lists = list(map(_SPANS.validate_python, _ANY_LIST.validate_python(listed)))
        both = list(zip(map(str, texts), lists, strict=True))
    except ValueError:
        raise InputError(
            f"{where}: hallucinated_spans is a list of [start, end]; with `responses`, one such list for each."
        ) from None
    for text, spans in both:
        if not all(0 <= start <= end <= len(text) for start, end in spans):
            raise InputError(f"{where}: a span lies outside the response's {len(text)} characters.")
        returns = [match.start() for match in re.finditer("\r\n", text)]
        yield [(start - bisect_left(returns, start), end - bisect_left(returns, end)) for start, end in spans]


def _is_calibration(file: Path) -> bool:
    try:
        return file.is_file() and bool(Calibration.model_validate_json(file.read_bytes(), extra="forbid"))
    except ValidationError:
        return False


def _judge(sentences: list[Sentence], config: Config) -> tuple[list[Verdict], float]:
    """The verdicts, and the seconds that they took once the models had loaded."""
    distinct = sorted(dict.fromkeys(sentences), key=lambda sentence: sentence.reference)
    verdicts: dict[Sentence, Verdict] = {}
    with open_annotator(config) as annotator, progress("audit", len(distinct), "sentences") as bar:
        list(judge_all(annotator, [replace(distinct[0], text="The bridge opened in 1932.")]))
        started = time.perf_counter()
        for index, verdict in judge_all(annotator, distinct):
            verdicts[distinct[index]] = verdict
            bar.update()
        return [verdicts[sentence] for sentence in sentences], time.perf_counter() - started


def _fit(annotator: str, cases: list[Case], verdicts: list[Verdict]) -> Calibration:
    judged = [(v, case.hallucinated) for case, v in zip(cases, verdicts, strict=True) if v.label != "failed"]
    return Calibration.fit(annotator, [verdict for verdict, _ in judged], [wrong for _, wrong in judged])


def calibrated_out_of_fold(cases: list[Case], raw: list[Verdict], threshold: float | None) -> list[Verdict]:
    """Each verdict under a calibration that was fitted without its topic."""
    folds = {topic: number % _FOLDS for number, topic in enumerate(sorted({case.topic for case in cases}))}
    fitted = {}
    for fold in set(folds.values()):
        others = [index for index, case in enumerate(cases) if folds[case.topic] != fold]
        fitted[fold] = _fit("", [cases[index] for index in others], [raw[index] for index in others])
    return [adjusted(v, fitted[folds[case.topic]], threshold) for case, v in zip(cases, raw, strict=True)]
