"""The responses to each `train` question in their order of merit, with the written ones among them."""

from collections import Counter
from collections.abc import Iterator

from ..schemas.config import Pair
from ..schemas.tables import Row
from ..store.run import Run
from .labelled import Labelled, labelled_responses
from .writing import written

# Fewer samples do not show how good a model is.
_LEAST_SAMPLES = 100
_OUTCOME = ["question_id", "response_id", "answerable", "outcome"]


def ranked_for_training(run: Run, settings: Pair) -> Iterator[tuple[Row, list[Labelled]]]:
    """Best first."""
    terse = settings.write and _mostly_fails(run)
    documents = run.documents() if terse else {}
    for question, responses in labelled_responses(run):
        if question["split"] == "train":
            ranked = sorted((own for own in responses if own.scored), key=_order)
            if settings.write and ranked and (ranked[0].scored or {})["method"] == "informative":
                shown = documents.get(question["document_id"], "")[: question["shown"]]
                new = {own.text: own for own in written(question, ranked, settings, terse, shown)}
                ranked = sorted([*new.values(), *(own for own in ranked if own.text not in new)], key=_order)
            yield question, ranked


def no_preference(ranked: list[Labelled]) -> str | None:
    """Why these responses cannot be ranked, if they cannot."""
    if len(ranked) < 2:
        return "fewer_than_two_responses"
    return "scores_tie" if ranked[0].score == ranked[-1].score else None


def _order(response: Labelled) -> tuple[float, bool, str]:
    return -response.score, response.source not in ("answer", "decline"), response.id


def _mostly_fails(run: Run) -> bool:
    """Whether under half of the model's own answers to the answerable `train` questions are right."""
    found = outcomes_where_answerable(run, sampled_only=True)
    return found.total() >= _LEAST_SAMPLES and 2 * (found["right"] + found[None]) < found.total()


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
