"""Fit the weights with which `accurate` blends its two models: python benchmarks/fit_blend.py DATA

They are fitted on the reported half of the topics, since the adapter is seldom in doubt about the half that it knows.
So each set is measured with weights that were fitted on the other sets.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from agreement import MOST_FOR_PRESETS, judged
from common import config, show
from halves import SETS, half
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from factloom.annotators import Annotator
from factloom.annotators.choose import open_annotator
from factloom.annotators.grounded import annotator
from factloom.reports.agreement import Case


class Opinions(NamedTuple):
    chances: np.ndarray
    """[sentences, 2]: ours and the larger model's, which are equal where it was not asked."""
    wrong: np.ndarray

    @property
    def asked(self) -> np.ndarray:
        return self.chances[:, 0] != self.chances[:, 1]


def opinions(cases: list[Case], *annotators: Annotator) -> Opinions:
    sentences = [case.sentence for case in cases]
    chances = [[verdict.p_hallucination or 0 for verdict in judged(own, sentences)] for own in annotators]
    return Opinions(np.array(chances).T, np.array([case.hallucinated for case in cases]))


def fitted(sets: Iterable[Opinions]) -> LogisticRegression:
    chances, wrong = zip(*((own.chances[own.asked], own.wrong[own.asked]) for own in sets), strict=True)
    return LogisticRegression().fit(logit(np.concatenate(chances)), np.concatenate(wrong))


def row(name: str, sets: dict[str, Opinions]) -> list[object]:
    own, blend = sets[name], fitted(sets[other] for other in sets if other != name)
    ours, blended = own.chances[:, 0], own.chances[:, 0].copy()
    blended[own.asked] = expit(blend.decision_function(logit(own.chances[own.asked])))
    return [
        name,
        own.asked.mean(),
        *(roc_auc_score(own.wrong, p) for p in (ours, blended)),
        *(balanced_accuracy_score(own.wrong, p >= annotator._THRESHOLD) for p in (ours, blended)),
    ]


if __name__ == "__main__":
    annotator._BLEND = (0, 1, 0)
    with (
        open_annotator(config("annotate.preset=balanced")) as balanced,
        open_annotator(config("annotate.preset=accurate")) as larger,
    ):
        found = {
            name: opinions(half(Path(sys.argv[1]), name, False)[:MOST_FOR_PRESETS], balanced, larger)
            for name in SETS
        }
    header = ["Left out", "Share asked", "AUROC", "Blended", "Balanced accuracy", "Blended"]
    show(header, (row(name, found) for name in SETS))
    weights = fitted(found.values())
    show(["Ours", "The larger model's", "Bias"], [[*weights.coef_[0], *weights.intercept_]])
