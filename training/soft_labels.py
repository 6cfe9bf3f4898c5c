"""Estimates of the probability that one response beats another."""

from collections.abc import Sequence

import numpy as np

from ..annotators.calibration import sigmoid

type Distribution = tuple[np.ndarray, np.ndarray]


def bradley_terry(chosen: float, rejected: float, temperature: float) -> float:
    return sigmoid((chosen - rejected) / temperature)


def beats(chosen: Distribution, rejected: Distribution) -> float:
    """The chance that a draw from the first is the higher; a tie counts half. Each is (values, chances)."""
    wins = (1 + np.sign(chosen[0][:, None] - rejected[0][None, :])) / 2
    return min(round(float(chosen[1] @ wins @ rejected[1]), 12), 1.0)


def vote_share(chosen: Sequence[float], rejected: Sequence[float]) -> float:
    """Each rating of one response against each rating of the other."""
    first, second = ((np.array(votes), np.full(len(votes), 1 / len(votes))) for votes in (chosen, rejected))
    return beats(first, second)
