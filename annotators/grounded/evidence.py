"""Step two: the few passages of a reference that bear on a claim."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engines.checkpoint import Checkpoint
from ...text.reference import Reference
from ...text.words import terms

# Only BM25's best passages are embedded, so the cost of a claim does not grow with its reference.
_CANDIDATES = 5
_PASSAGES = 3
_LEAST_GAIN = 0.5


class Evidence(NamedTuple):
    reference: Reference
    numbers: list[int]
    """Of its passages, in the order of the document."""
    similarity: float
    """The cosine between the claim and the closest of them."""

    @property
    def quoted(self) -> list[str]:
        return [self.reference.passages[number] for number in self.numbers]

    @property
    def readable(self) -> list[str]:
        return [self.reference.readable[number] for number in self.numbers]


class Embedder:
    def __init__(self, checkpoint: Checkpoint) -> None:
        from sentence_transformers import SentenceTransformer

        from ...engines.hf.loading import for_inference

        model = SentenceTransformer(checkpoint.name, revision=checkpoint.revision)
        self._model: Any = for_inference(model)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        return self._model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)


def find_evidence(
    claims: Sequence[str], references: Sequence[Reference], vectors: Sequence[np.ndarray], embed: Embedder
) -> list[Evidence]:
    claim_terms = [terms(claim) for claim in claims]
    candidates = [ref.search(found, _CANDIDATES) for ref, found in zip(references, claim_terms, strict=True)]
    unseen = list(
        dict.fromkeys(
            (reference, number)
            for reference, numbers in zip(references, candidates, strict=True)
            for number in numbers
            if number not in reference.vectors
        )
    )
    for (reference, number), vector in zip(
        unseen, embed([ref.readable[n] for ref, n in unseen]), strict=True
    ):
        reference.vectors[number] = vector
    return [
        _cover(set(found), reference, {n: float(reference.vectors[n] @ vector) for n in numbers})
        for found, reference, numbers, vector in zip(
            claim_terms, references, candidates, vectors, strict=True
        )
    ]


def _cover(wanted: set[str], reference: Reference, similarity: dict[int, float]) -> Evidence:
    """The closest passage, then those from anywhere that add most of the claim's remaining words."""

    def gain(number: int) -> float:
        return sum(map(reference.rarity, sorted(wanted & reference.passage_terms[number])))

    total = sum(map(reference.rarity, sorted(wanted))) or 1
    chosen = [max(similarity, key=lambda number: gain(number) / total + similarity[number])]
    while len(chosen) < _PASSAGES:
        wanted -= reference.passage_terms[chosen[-1]]
        options = dict.fromkeys([*similarity, *reference.search(sorted(wanted), _PASSAGES)])
        best = max(options, key=lambda n: gain(n) and gain(n) + similarity.get(n, 0) / 2)
        if gain(best) < _LEAST_GAIN:
            break
        chosen.append(best)
    return Evidence(reference, sorted(chosen), max(similarity.get(number, 0) for number in chosen))
