"""Choose the `train` questions that fit a budget."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engines.checkpoint import find_checkpoint
from ...engines.reuse import reuse
from ...schemas.config import Config
from ...schemas.errors import InputError
from ...store.run import Run

_VERSION = 1


class Placed(NamedTuple):
    topic_id: str
    name: str
    split: str


def embedder_identity(config: Config) -> str | None:
    return (
        None if config.ingest.select == "random" else find_checkpoint(config.model, config.revision).identity
    )


def over_budget(run: Run, config: Config, questions: Mapping[str, Placed]) -> set[str]:
    """The ids of the questions to leave out."""
    settings = config.ingest
    train = {name: placed for name, placed in sorted(questions.items()) if placed.split == "train"}
    if not settings.budget or len(train) <= settings.budget:
        return set()
    topics = {placed.topic_id: placed.name for placed in train.values()}
    priority: dict[str, Any] = dict.fromkeys(topics, 0)
    if settings.select != "random":
        targets = settings.targets or sorted({p.name for p in questions.values() if p.split == "validation"})
        if not targets:
            raise InputError(f"ingest.select={settings.select} needs ingest.targets, or `validation` topics.")
        vectors = _embeddings(run, config, [*topics.values(), *targets])
        places = remoteness(vectors[: len(topics)], vectors[len(topics) :]) * (
            1 if settings.select == "near" else -1
        )
        priority = dict(zip(topics, places, strict=True))
    taken: dict[str, int] = defaultdict(int)
    order = []
    for name, placed in train.items():
        order.append((taken[placed.topic_id], priority[placed.topic_id], placed.topic_id, name))
        taken[placed.topic_id] += 1
    return {name for *_, name in sorted(order)[settings.budget :]}


def remoteness(topics: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each topic's place, from 0 to 1, by distance among the topics that have the same nearest target."""
    from sklearn.metrics import pairwise_distances_argmin_min

    nearest, distances = pairwise_distances_argmin_min(topics, targets)
    places = np.zeros(len(topics))
    for target in set(nearest):
        cluster = nearest == target
        places[cluster] = (distances[cluster].argsort().argsort() + 0.5) / cluster.sum()
    return places


def _embeddings(run: Run, config: Config, texts: Sequence[str]) -> np.ndarray:
    def compute(missing: list[str]) -> Iterator[tuple[int, list[float]]]:
        from ...engines.hf.embedding import last_layer_means

        return last_layer_means(config, missing)

    with run.cache("embedding") as cache:
        return np.array(
            reuse(cache, (_VERSION, embedder_identity(config)), texts, compute, "embed", "topics")
        )
