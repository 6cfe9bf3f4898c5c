"""`annotations` and `claims` → `scores`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ...annotators.answers.declines import declines_identity
from ...annotators.scoring import merit, tally
from ...engines.base import Failure
from ...engines.checkpoint import find_checkpoint
from ...engines.reuse import reuse
from ...schemas.config import Config
from ...schemas.tables import HALLUCINATED, Row
from ...store.run import Run
from ..base import Job, Outcome, require_most
from ..labelled import Labelled, labelled_responses, overlaps
from .expecting import Expected, expectations, needs_reader, reader_identity
from .grading import Grade, grades

VERSION = 2


def identities(run: Run, config: Config) -> dict[str, Any]:
    name, reads = (
        config.score.reward_model,
        any(map(needs_reader, run.rows("questions", ["shown", "answers"]))),
    )
    return (
        {"declines": declines_identity()}
        | ({"reward_model": find_checkpoint(name).identity} if name else {})
        | ({"reader": reader_identity(config)} if reads else {})
    )


def score(run: Run, config: Config, job: Job) -> Outcome:
    rewards = _rewards(run, config.score.reward_model) if config.score.reward_model else {}
    expected = expectations(run, config)
    graded, total, outcomes = grades(run, config, expected), 0.0, Counter()
    with run.drops("score") as drops, run.write("scores") as scores:
        for question, responses in labelled_responses(run, with_scores=False):
            own = expected.get(question["question_id"], Expected())
            for response in responses:
                given, grade = response.row["given_score"], graded.get(response.id)
                if not (response.sentences or given is not None and response.text.strip()):
                    continue  # `split` has dropped it.
                method = config.score.method if given is None else "given"
                counts = _counts(response.statements, question["question"])
                if given is not None:
                    value = given
                elif method == "reward_model":
                    value = rewards[response.id]
                elif not grade and counts["failed"] > counts["supported"] + counts["hallucinated"]:
                    value = Failure("mostly_unjudged", f"{counts['failed']} sentences have no verdict")
                else:
                    value = _value(method, response, question["question"], grade, own)
                if isinstance(value, Failure):
                    drops.add(response.id, value.reason, value.detail)
                    continue
                scores.add(
                    response_id=response.id,
                    question_id=question["question_id"],
                    score=value,
                    method=method,
                    **counts,
                    **_outcome(grade, own),
                )
                total += value
                outcomes.update([grade.outcome] if grade else [])
    parts = [
        f"mean {total / max(scores.count, 1):.2f}",
        *(f"{n} {name}" for name, n in sorted(outcomes.items())),
    ]
    return Outcome(f"{scores.count} scores ({', '.join(parts)})")


def _value(method: str, response: Labelled, question: str, grade: Grade | None, expected: Expected) -> float:
    if not grade or method != "informative":
        return tally(method, response.statements, question).score
    deciding = {row["sentence_id"] for row in response.sentences if overlaps(row, *grade.span)}
    sides = (
        [row for row in response.statements if (row["sentence_id"] in deciding) == side]
        for side in (True, False)
    )
    return merit(grade.outcome, expected.answerable, next(sides), next(sides), question)


def _counts(statements: list[Row], question: str) -> Row:
    labels = Counter(row["label"] for row in statements)
    return {
        "supported": labels["supported"],
        "hallucinated": sum(labels[label] for label in HALLUCINATED),
        "no_fact": labels["no_fact"],
        "failed": labels["failed"],
        "repeated": tally("informative", statements, question).weights.count(0),
    }


def _outcome(grade: Grade | None, expected: Expected) -> Row:
    return {
        "refusal": bool(grade and grade.outcome == "declined"),
        "outcome": grade and grade.outcome,
        "decided_at": grade and dict(zip(("start", "end"), grade.span, strict=True)),
        "answerable": expected.answerable,
        "expected": next(iter(expected.answers), None),
        "decided_by": expected.decided_by,
    }


def _rewards(run: Run, name: str) -> dict[str, float | Failure]:
    """By response id."""
    answers = {
        response.id: (question["question"], response.answer)
        for question, responses in labelled_responses(run, with_scores=False)
        for response in responses
        if response.sentences
    }
    return dict(zip(answers, cached_rewards(run, name, list(answers.values())), strict=True))


def cached_rewards(run: Run, name: str, answers: list[tuple[str, str]]) -> list[float | Failure]:
    """The reward of each question and response."""

    def compute(missing: list[tuple[str, str]]) -> Iterator[tuple[int, float | Failure]]:
        from ...engines.hf.reward import rewards

        return rewards(name, missing)

    with run.cache("reward") as cache:
        found = reuse(
            cache, (VERSION, find_checkpoint(name).identity), answers, compute, "score", "responses"
        )
    require_most("score", [reward for reward in found if isinstance(reward, Failure)], len(found))
    return found
