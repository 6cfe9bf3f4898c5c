"""Bootstrap intervals that resample whole topics, since answers on one topic are not independent."""

import numpy as np

RESAMPLES = 2000


def topic_weights(topics: int, resamples: int = RESAMPLES) -> np.ndarray:
    """[resamples, topics]: how often each topic is drawn."""
    return np.random.default_rng(0).multinomial(topics, np.full(topics, 1 / topics), resamples)


def interval(values: np.ndarray) -> list[float] | None:
    """The middle 95% of the resamples in which the figure exists."""
    values = values[np.isfinite(values)]
    return np.percentile(values, [2.5, 97.5]).tolist() if len(values) else None


def number(value: float) -> float | None:
    """JSON has no NaN."""
    return float(value) if np.isfinite(value) else None
