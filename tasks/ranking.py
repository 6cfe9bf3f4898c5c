"""The responses to each `train` question in their order of merit, with the written ones among them."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial

from ..schemas.config import Pair
from ..schemas.tables import Row
from ..store.run import Run
from ..text.answers import quoted_at
from .labelled import Labelled, labelled_responses
from .writing import Writing, accepted, written

# Fewer samples do not show how good a model is.
_LEAST_SAMPLES = 100
_OUTCOME = ["question_id", "response_id", "answerable", "outcome"]


def ranked_for_training(run: Run, settings: Pair) -> Iterator[tuple[Row, list[Labelled]]]:
    """Best first."""
    writing = _writing(run, settings.bare) if settings.write else "gaps"
    documents = run.documents() if writing == "bare" else {}
    for question, responses in labelled_responses(run):
        if question["split"] == "train":
            order = partial(_order, question)
            ranked = sorted((own for own in responses if own.scored), key=order)
            if settings.write and ranked and (ranked[0].scored or {})["method"] == "informative":
                shown = documents.get(question["document_id"], "")[: question["shown"]]
                new = {own.text: own for own in written(question, ranked, settings, writing, shown)}
                ranked = sorted([*new.values(), *(own for own in ranked if own.text not in new)], key=order)
            yield question, ranked


def no_preference(ranked: list[Labelled]) -> str | None:
    """Why these responses cannot be ranked, if they cannot."""
    if len(ranked) < 2:
        return "fewer_than_two_responses"
    return "scores_tie" if ranked[0].score == ranked[-1].score else None


def _order(question: Row, response: Labelled) -> tuple[float, bool, float, str]:
    """Of faultless answers, the shortest that quotes an accepted one is the clearest to learn from."""
    is_clear = (response.outcome, response.score, response.ended) == ("right", 1, True) and quoted_at(
        response.answer, accepted(question, response.scored or {})
    )
    length = len(response.text) if is_clear else math.inf
    return -response.score, response.source not in ("answer", "decline"), length, response.id


def _writing(run: Run, bare: bool | None) -> Writing:
    """By default, bare answers are for a model that is right on under half of the answerable `train` questions."""
    if bare is None:
        found = outcomes_where_answerable(run, sampled_only=True)
        if found.total() < _LEAST_SAMPLES:
            return "gaps"
        bare = 2 * (found["right"] + found[None]) < found.total()
    return "bare" if bare else "declines"


def outcomes_where_answerable(run: Run, sampled_only: bool = False) -> Counter[str | None]:
    """Of the responses to `train` questions."""
    columns = {"responses": ["question_id", "response_id", "source", "count"], "scores": _OUTCOME}
    found = Counter()
    for question, (responses, scores) in run.by_question(*columns, **columns):
        counts = {
            row["response_id"]: row["count"] * (not sampled_only or row["source"] != "input")
            for row in responses
        }
        for row in (row for row in scores if row["answerable"] and question["split"] == "train"):
            found[row["outcome"]] += counts[row["response_id"]]
    return found
