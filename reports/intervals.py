"""95% intervals that leave out whole topics, since answers on one topic are not independent.

They are jackknife intervals with Student's t. A percentile bootstrap is far too narrow with few topics.
"""

import numpy as np

LEAST_TOPICS = 5
# More topics are left out in this many groups, so that the work grows no faster than they do.
_GROUPS = 200


def topic_weights(topics: int) -> np.ndarray:
    """[1 + groups, topics]: first all the topics, then all but each one in turn."""
    groups = min(topics, _GROUPS)
    return (np.arange(topics) % groups != np.arange(-1, groups)[:, None]).astype(float)


def ratios(parts: np.ndarray) -> np.ndarray:
    """The ratio of two sums under each row of `topic_weights`. `parts` is [topics, 2]."""
    sums = topic_weights(len(parts)) @ parts
    return sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan)


def interval(values: np.ndarray, limits: tuple[float, float] = (-np.inf, np.inf)) -> list[float] | None:
    """`values` holds a figure under each row of `topic_weights`."""
    from scipy.special import stdtrit

    count = len(values) - 1
    if count < LEAST_TOPICS or not np.isfinite(values).all():
        return None
    # Counts are lumpier than the bell curve that t assumes. One degree of freedom fewer, and 96%, make up for it.
    half = stdtrit(count - 2, 0.98) * np.sqrt((count - 1) * values[1:].var())
    return np.clip([values[0] - half, values[0] + half], *limits).round(12).tolist()


def number(value: float) -> float | None:
    """JSON has no NaN."""
    return float(value) if np.isfinite(value) else None
