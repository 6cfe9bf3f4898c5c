"""`scores` → `lists`."""

import random
from collections.abc import Iterator
from typing import Any

from ..schemas.config import Config
from ..schemas.tables import Row
from ..store.keys import seed
from ..store.run import Drops, Run
from .base import Job, Outcome
from .labelled import Labelled
from .probe import with_atomic
from .ranking import no_preference, ranked_for_training

VERSION = 4


def identities(run: Run, config: Config) -> dict[str, Any]:
    return {}


def rank(run: Run, config: Config, job: Job) -> Outcome:
    with run.drops("rank") as drops, run.write("lists") as lists:
        for row in with_atomic(run, config, _lists(run, config, drops), drops):
            lists.add(**_as_list(row) if "chosen" in row else row)
    return Outcome(f"{lists.count} lists")


def _lists(run: Run, config: Config, drops: Drops) -> Iterator[Row]:
    for question, ranked in ranked_for_training(run, config.pair):
        if reason := no_preference(ranked):
            drops.add(question["question_id"], reason)
            continue
        kept = _select(ranked, config.rank.size, seed(config.seed, question["question_id"]))
        for left_out in sorted({r.id for r in ranked} - {r.id for r in kept}):
            drops.add(left_out, "list_is_full")
        scores = [response.score for response in kept]
        yield {
            "question_id": question["question_id"],
            "prompt": question["prompt"],
            "responses": [response.text for response in kept],
            "scores": scores,
            "ranks": [scores.index(score) + 1 for score in scores],
            "spans": [response.spans(config.pair.spans == "words") for response in kept],
            "response_ids": [response.id for response in kept],
            "ended": [response.ended for response in kept],
            "sources": [response.source for response in kept],
        }


def _as_list(pair: Row) -> Row:
    def both(column: str) -> list[Any]:
        return [pair[f"chosen{column}"], pair[f"rejected{column}"]]

    return {
        "question_id": pair["question_id"],
        "prompt": pair["prompt"],
        "responses": [turns[0]["content"] for turns in both("")],
        "scores": [1.0, 0.0],
        "ranks": [1, 2],
        "spans": both("_spans"),
        "response_ids": both("_id"),
        "ended": both("_ended"),
        "sources": both("_source"),
    }


def _select(ranked: list[Labelled], size: int, own_seed: int) -> list[Labelled]:
    """OPO's choice: the best two, the worst two, and the others at random."""
    if len(ranked) <= size:
        return ranked
    ends = min(size // 2, 2)
    middle = random.Random(own_seed).sample(range(ends, len(ranked) - ends), size - 2 * ends)
    return [*ranked[:ends], *(ranked[place] for place in sorted(middle)), *ranked[-ends:]]
