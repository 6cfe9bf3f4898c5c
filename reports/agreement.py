"""How well an annotator's verdicts agree with people's labels."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ..annotators.base import Sentence, Verdict
from ..annotators.calibration import probability
from ..schemas.tables import HALLUCINATED
from .intervals import interval, number, topic_weights

TITLES = {
    "auroc": "AUROC",
    "balanced_accuracy": "Balanced accuracy",
    "calibration_error": "Calibration error",
    "pair_agreement": "Pair order agreement",
    "response_f1": "F1 by response",
    "span_f1": "F1 by marked character",
}
_BINS = 10


class Case(NamedTuple):
    sentence: Sentence
    hallucinated: bool
    topic: str
    question: str
    response: str
    marked: Sequence[tuple[int, int]] = ()
    """People's spans, as offsets in the sentence."""


@np.errstate(invalid="ignore", divide="ignore")
def agreement(cases: Sequence[Case], verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """Each figure, and under `intervals` its 95% interval. Failed sentences count as neither right nor wrong."""
    judged = [(case, v) for case, v in zip(cases, verdicts, strict=True) if v.label != "failed"]
    names, topic = np.unique([case.topic for case, _ in judged], return_inverse=True)
    truth = np.array([case.hallucinated for case, _ in judged])
    p = np.array([probability(verdict) for _, verdict in judged])
    flagged = np.array([verdict.label in HALLUCINATED for _, verdict in judged])
    level, bins = np.unique(p, return_inverse=True)[1], np.minimum(p * _BINS, _BINS - 1).astype(int)
    by_topic = _pair_agreements(judged)
    agreeing, pairs = (np.array([total(by_topic[name]) for name in names]) for total in (sum, len))

    counts = _f1_counts(judged, topic)

    def figures(drawn: np.ndarray) -> list[Any]:
        weight = drawn[topic]
        bad, good = weight * truth, weight * ~truth
        bad_at, good_at = np.bincount(level, bad), np.bincount(level, good)
        return [
            bad_at @ (good_at.cumsum() - good_at / 2) / (bad.sum() * good.sum()),
            (bad @ flagged / bad.sum() + good @ ~flagged / good.sum()) / 2,
            np.abs(np.bincount(bins, weight * (p - truth))).sum() / weight.sum(),
            drawn @ agreeing / (drawn @ pairs),
            *(2 * both / either for both, either in (drawn @ counts).reshape(2, 2)),
        ]

    resampled = np.array([figures(drawn) for drawn in topic_weights(len(names))])
    return {
        **dict(zip(TITLES, map(number, resampled[0].tolist()), strict=True)),
        "pairs": int(pairs.sum()),
        "intervals": dict(zip(TITLES, (interval(values, (0, 1)) for values in resampled.T), strict=True)),
    }


def worst_mistakes(cases: Sequence[Case], verdicts: Sequence[Verdict], each: int = 3) -> list[dict[str, Any]]:
    """The surest misses, then the surest false alarms."""
    wrong = [
        {
            "row": case.response,
            "sentence": case.sentence.text,
            "people": "hallucinated" if case.hallucinated else "good",
            **verdict.columns(),
            "error": abs(probability(verdict) - case.hallucinated),
        }
        for case, verdict in zip(cases, verdicts, strict=True)
        if verdict.label != "failed" and (verdict.label in HALLUCINATED) != case.hallucinated
    ]
    wrong.sort(key=lambda mistake: -mistake["error"])
    return [m for side in ("hallucinated", "good") for m in [m for m in wrong if m["people"] == side][:each]]


def _f1_counts(judged: Sequence[tuple[Case, Verdict]], topic: np.ndarray) -> np.ndarray:
    """[topics, 4]: for responses and then characters, those that both mark, and the sum of those that each marks."""
    counts, responses = np.zeros((topic.max() + 1, 4)), defaultdict(lambda: np.zeros(2, bool))
    for (case, verdict), own in zip(judged, topic, strict=True):
        flagged = verdict.label in HALLUCINATED
        spans = (case.marked, verdict.marked or [(0, len(case.sentence.text))] if flagged else [])
        people, ours = ({at for start, end in side for at in range(start, end)} for side in spans)
        counts[own, 2:] += len(people & ours), len(people) + len(ours)
        responses[own, case.response] |= (case.hallucinated, flagged)
    for (own, _), sides in responses.items():
        counts[own, :2] += sides.all(), sides.sum()
    return counts


def _pair_agreements(judged: Sequence[tuple[Case, Verdict]]) -> dict[str, list[float]]:
    """By topic, for two responses whose hallucinated shares differ: 1 for the same order, a half for a tie."""
    questions: dict[tuple[str, str], dict[str, list[tuple[bool, bool]]]] = defaultdict(dict)
    for case, verdict in judged:
        labels = (case.hallucinated, verdict.label in HALLUCINATED)
        questions[case.topic, case.question].setdefault(case.response, []).append(labels)
    found = defaultdict(list)
    for (topic, _), responses in questions.items():
        shares = [[fmean(side) for side in zip(*labels, strict=True)] for labels in responses.values()]
        for (people, ours), (other_people, other_ours) in combinations(shares, 2):
            if people != other_people:
                found[topic].append((1 + np.sign((people - other_people) * (ours - other_ours))) / 2)
    return found
