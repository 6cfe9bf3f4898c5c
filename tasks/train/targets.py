"""The questions that `ternary` can train on: their answer is known, and they have a written decline."""

from typing import NamedTuple

from ...schemas.tables import OUTCOME_LABELS, Row
from ...store.run import Run
from ...text.answers import is_short, quoted_at
from ...text.sentences import Span
from ..writing import accepted, as_sentence, fullest

_COLUMNS = [
    "question_id", "kind", "chosen", "chosen_score", "chosen_source", "chosen_spans", "chosen_ended", "rejected",
    "rejected_source",
]  # fmt: skip
_LEAD = "The answer is "


class Target(NamedTuple):
    best: str
    decline: str
    """It is `best` where the passages lack the answer."""
    answer: Span | None = None
    """The part of `best` that earns the reward, unless all of it does."""
    is_own: bool = False
    """The rest of `best` is the model's own wording."""

    @property
    def texts(self) -> list[str]:
        return list(dict.fromkeys([self.best, self.decline]))


def targets_of(run: Run) -> dict[str, Target]:
    """By question. They are bare answers only if every best response is a written one."""
    columns = ["question_id", "answerable", "expected"]
    known = {row["question_id"]: row for row in run.rows("scores", columns) if row["answerable"] is not None}
    best: dict[str, Row] = {}
    declines = {}
    for row in run.rows("pairs", _COLUMNS):
        if (name := row["question_id"]) in known and row["kind"] == "response":
            best[name] = max(best.get(name, row), row, key=lambda own: own["chosen_score"])
            for side in ("chosen", "rejected"):
                if row[f"{side}_source"] == "decline":
                    declines[name] = row[side][0]["content"]
    if all(best[name]["chosen_source"] in ("answer", "decline") for name in declines):
        bare = (name for name in declines if best[name]["chosen_score"] == 1)
        return {name: Target(best[name]["chosen"][0]["content"], declines[name]) for name in bare}
    return _worded(run, known, best, declines)


def _worded(
    run: Run, known: dict[str, Row], best: dict[str, Row], declines: dict[str, str]
) -> dict[str, Target]:
    """Each argument is by question: its scores, its best pair and its decline."""
    documents, targets = run.documents(), {}
    for question in run.rows("questions"):
        if not (decline := declines.get(name := question["question_id"])):
            continue
        answers = accepted(question, known[name])
        if not known[name]["answerable"]:
            targets[name] = Target(decline, decline)
        elif own := _own(best[name], answers, decline):
            targets[name] = own
        else:
            shown = documents.get(question["document_id"], "")[: question["shown"]]
            targets[name] = _led(fullest(question, min(answers, key=len), shown), decline)
    # An explanation is too unlikely word for word to earn a reward, so the decline would get all of it.
    short = [is_short(own.best[slice(*own.answer)]) for own in targets.values() if own.answer]
    return targets if 2 * sum(short) > len(short) else {}


def _own(pair: Row, answers: list[str], decline: str) -> Target | None:
    if pair["chosen_source"] == "answer" or pair["chosen_score"] < 1 or not pair["chosen_ended"]:
        return None
    text = pair["chosen"][0]["content"]
    starts = (span["start"] for span in pair["chosen_spans"] if span["label"] == OUTCOME_LABELS["right"])
    span = quoted_at(text, answers, min(starts, default=0))
    return span and Target(text, decline, span, is_own=True)


def _led(answer: str, decline: str) -> Target:
    """The lead is never taught, so the model learns to find the answer, and not to give it bare."""
    text = _LEAD + as_sentence(answer)
    return Target(text, decline, (len(_LEAD), len(text)))
