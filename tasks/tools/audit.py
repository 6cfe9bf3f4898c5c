"""Run an annotator on responses that people have labelled."""

import time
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
from ...schemas.config import Config
from ...schemas.errors import InputError
from ...schemas.inputs import Listed
from ...store.files import write_json
from ...store.keys import row_id
from ...store.progress import progress
from ...text.sentences import split_sentences
from ..base import require_most
from ..ingest.stage import read_rows

_SPANS = TypeAdapter(Annotated[list[tuple[int, int]], Listed])
_FOLDS = 5


def audit(source: str, config: Config, fit: Path | None = None) -> dict[str, Any]:
    cases = list(read_labelled(source, config))
    if fit and fit.exists() and b'"slope"' not in (fit.read_bytes() if fit.is_file() else b""):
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
    empty = True
    for place, row, cells in read_rows(source, config.ingest):
        # The offsets are into the cell as it is, carriage returns and all.
        text, listed = cells.get(config.ingest.columns.response), cells.get("hallucinated_spans")
        if not (isinstance(text, str) and row.reference) or "hallucinated_spans" not in cells:
            raise InputError(f"{source}, {place}: a row needs reference, response and hallucinated_spans.")
        try:
            marked = _SPANS.validate_python(listed or [])
        except ValidationError:
            raise InputError(f"{source}, {place}: hallucinated_spans is a list of [start, end].") from None
        if not all(0 <= start <= end <= len(text) for start, end in marked):
            raise InputError(f"{source}, {place}: a span lies outside the response's {len(text)} characters.")
        spans = list(units(text, split_sentences(text), config.split.clauses))
        statements = [statement or text[start:end] for start, end, statement in spans]
        sentences = sentences_of(statements, row.reference, row.question, row.topic)
        topic, question = row.topic or row_id(row.reference), row_id(row.topic, row.question, row.reference)
        for (start, end, _), sentence in zip(spans, sentences, strict=True):
            empty = False
            yield Case(sentence, any(a < end and start < b for a, b in marked), topic, question, place)
    if empty:
        raise InputError(f"{source} has no sentences.")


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
