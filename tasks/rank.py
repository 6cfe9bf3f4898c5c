"""`scores` → `lists`."""

import random
from typing import Any

from ..schemas.config import Config
from ..store.keys import seed
from ..store.run import Run
from .base import Outcome
from .labelled import Labelled, no_preference, ranked_for_training
from .probe import mixed_in
from .sample import prompt_for

VERSION = 1


def settings(run: Run, config: Config) -> dict[str, Any]:
    return {
        "size": config.rank.size,
        "seed": config.seed,
        "system": config.sample.system,
        "atomic": config.probe.ratio,
    }


def rank(run: Run, config: Config) -> Outcome:
    with run.drops("rank") as drops, run.write("lists") as lists:
        for question, ranked in ranked_for_training(run):
            if reason := no_preference(ranked):
                drops.add(question["question_id"], reason)
                continue
            kept = _select(ranked, config.rank.size, seed(config.seed, question["question_id"]))
            for left_out in sorted({r.id for r in ranked} - {r.id for r in kept}):
                drops.add(left_out, "list_is_full")
            scores = [response.score for response in kept]
            lists.add(
                question_id=question["question_id"],
                prompt=prompt_for(question["question"], config),
                responses=[response.text for response in kept],
                scores=scores,
                ranks=[scores.index(score) + 1 for score in scores],
                spans=[response.spans for response in kept],
                response_ids=[response.id for response in kept],
                ended=[response.ended for response in kept],
            )
        for row in mixed_in(run, config, lists.count, drops):
            both = {
                name: [row[f"chosen{name}"], row[f"rejected{name}"]]
                for name in ("", "_id", "_spans", "_ended")
            }
            lists.add(
                question_id=row["question_id"],
                prompt=row["prompt"],
                responses=[turns[0]["content"] for turns in both[""]],
                scores=[1.0, 0.0],
                ranks=[1, 2],
                spans=both["_spans"],
                response_ids=both["_id"],
                ended=both["_ended"],
            )
    return Outcome(f"{lists.count} lists")


def _select(ranked: list[Labelled], size: int, own_seed: int) -> list[Labelled]:
    """OPO's choice: the best two, the worst two, and the others at random."""
    if len(ranked) <= size:
        return ranked
    ends = min(size // 2, 2)
    middle = random.Random(own_seed).sample(range(ends, len(ranked) - ends), size - 2 * ends)
    return [*ranked[:ends], *(ranked[place] for place in sorted(middle)), *ranked[-ends:]]
