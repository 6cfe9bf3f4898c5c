"""`annotations` and `claims` → `scores`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..annotators.scoring import tally
from ..engines.base import Failure
from ..engines.checkpoint import find_checkpoint
from ..engines.reuse import reuse
from ..schemas.config import Config
from ..schemas.tables import HALLUCINATED, Row
from ..store.run import Run
from ..text.refusals import declines
from .base import Job, Outcome, require_most
from .labelled import Labelled, labelled_responses

VERSION = 1


def identities(run: Run, config: Config) -> dict[str, Any]:
    name = config.score.reward_model
    return {"reward_model": find_checkpoint(name).identity} if name else {}


def score(run: Run, config: Config, job: Job) -> Outcome:
    rewards = _rewards(run, config.score.reward_model) if config.score.reward_model else {}
    total, refusals = 0.0, 0
    with run.drops("score") as drops, run.write("scores") as scores:
        for question, responses in labelled_responses(run, with_scores=False):
            for response in responses:
                given = response.row["given_score"]
                if not (response.sentences or given is not None and response.text.strip()):
                    continue  # `split` has dropped it.
                statements = response.statements
                weighed = tally("informative", statements, question["question"])
                counts = _counts(response, statements) | {"repeated": weighed.weights.count(0)}
                method = config.score.method if given is None else "given"
                if given is not None:
                    value = given
                elif method == "reward_model":
                    value = rewards[response.id]
                elif counts["failed"] > counts["supported"] + counts["hallucinated"]:
                    value = Failure("mostly_unjudged", f"{counts['failed']} sentences have no verdict")
                else:
                    value = (weighed if method == "informative" else tally(method, statements, "")).score
                if isinstance(value, Failure):
                    drops.add(response.id, value.reason, value.detail)
                    continue
                scores.add(
                    response_id=response.id,
                    question_id=question["question_id"],
                    score=value,
                    method=method,
                    **counts,
                )
                total, refusals = total + value, refusals + counts["refusal"]
    return Outcome(f"{scores.count} scores (mean {total / max(scores.count, 1):.2f}, {refusals} refusals)")


def _counts(response: Labelled, statements: list[Row]) -> Row:
    labels = Counter(row["label"] for row in statements)
    opening = [row["text"] for row in response.sentences[:2]]
    return {
        "supported": labels["supported"],
        "hallucinated": sum(labels[label] for label in HALLUCINATED),
        "no_fact": labels["no_fact"],
        "failed": labels["failed"],
        "refusal": not labels["supported"] and any(map(declines, opening)),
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
        from ..engines.hf.reward import rewards

        return rewards(name, missing)

    with run.cache("reward") as cache:
        found = reuse(
            cache, (VERSION, find_checkpoint(name).identity), answers, compute, "score", "responses"
        )
    require_most("score", [reward for reward in found if isinstance(reward, Failure)], len(found))
    return found
