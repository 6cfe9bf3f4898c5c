"""Whether each response is right, declines or is wrong."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...annotators.answers.declines import declines
from ...schemas.config import Config
from ...schemas.tables import Row
from ...store.run import Run
from ...text.answers import gives, holds, opening
from ...text.sentences import Span, split_sentences
from ..labelled import Labelled, labelled_responses
from .expecting import Expected, answers_in

# A claim without one of these is not shown to the model of declines, so that many runs never load it.
_MAY_DECLINE = re.compile(r"(?i)\b(?:I|no|not|cannot|un\w+)\b|n['’]t|[^\x00-\x7f]")
_SURE = 0.5


class Grade(NamedTuple):
    outcome: str
    span: Span
    """Of the words that answer or decline."""


def grades(run: Run, config: Config, expected: Mapping[str, Expected]) -> dict[str, Grade]:
    """By response. One that has none is scored by its facts alone."""
    candidates = {
        response.id: [(span, response.text[slice(*span)]) for span in spans]
        for question, response in _responses(run)
        if (spans := _may_decline(response, question["question_id"] in expected))
    }
    texts = list({text: None for own in candidates.values() for _, text in own})
    with run.cache("declines") as cache:
        declining = {text for text, does in zip(texts, declines(cache, texts), strict=True) if does}
    found, otherwise_true = {}, {}
    for question, response in _responses(run) if expected or declining else ():
        if spans := [span for span, text in candidates.get(response.id, ()) if text in declining]:
            found[response.id] = Grade("declined", spans[0])
        elif own := expected.get(question["question_id"]):
            found[response.id] = _attempt(question["question"], response, own)
            if (
                own.answerable
                and own.decided_by == "reader"
                and found[response.id].outcome == "wrong"
                and response.is_true
            ):
                otherwise_true[response.id] = (question["question"], response.answer)
    # The reader has found one answer, and the passages may hold another, or another wording.
    for name, (_, p) in zip(
        otherwise_true, answers_in(run, config, list(otherwise_true.values())), strict=True
    ):
        if p > _SURE:
            del found[name]
    return found


def _responses(run: Run) -> Iterator[tuple[Row, Labelled]]:
    for question, responses in labelled_responses(run, with_scores=False):
        yield from ((question, response) for response in responses if response.sentences)


def _attempt(question: str, response: Labelled, expected: Expected) -> Grade:
    spans, first = _opening(response)
    span = spans[first[0]][0], spans[first[-1]][1]
    text = response.text[slice(*span)]
    right = gives(text, expected.answers, question) or (
        expected.decided_by == "reader"
        and response.is_true
        and any(holds(text, own) for own in expected.answers)
    )
    return Grade("right" if right else "wrong", span)


def _may_decline(response: Labelled, has_expectation: bool) -> list[Span]:
    """Its opening, and the next sentence if the opening is an apology or the like."""
    labels = [row.get("label") for row in response.sentences]
    if not has_expectation and "supported" in labels:
        return []
    spans, first = _opening(response)
    is_aside = labels[min(first[0], len(labels) - 1)] == "no_fact"
    spans = spans[first[0] : first[0] + 1 + is_aside]
    return spans if has_expectation or is_aside or _MAY_DECLINE.search(response.text, *spans[0]) else []


def _opening(response: Labelled) -> tuple[list[Span], range]:
    """In whole sentences, also where the run labels clauses."""
    spans = split_sentences(response.text, response.row["answer_start"])
    return spans, opening([response.text[start:end] for start, end in spans])
