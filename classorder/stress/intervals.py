"""Intervals over independent runs, and the level that each look at a question gets."""

from collections.abc import Sequence

import numpy as np

from ..results.intervals import student, welch
from ..results.record import Interval

DECIMALS = 9  # values that agree this far are equal; the rest is round-off from averaging


def level_of(look: int) -> float:
    """95%, 97.5%, 98.75% and so on.

    A claim needs an interval wholly above zero, so look k makes a false one with a chance of at
    most 5% / 2^k, and all looks together with at most 5%.
    """
    return 1 - 0.1 / 2.0**look


def all_equal(values: Sequence[float]) -> bool:
    return round(max(values) - min(values), DECIMALS) == 0


def mean_interval(values: Sequence[float], level: float) -> Interval:
    """Student's interval. One value stands for a learner that has no randomness."""
    return _around(float(np.mean(values)), [values], level)


def difference_interval(first: Sequence[float], second: Sequence[float], level: float) -> Interval:
    """Welch's interval for mean(first) - mean(second), from independent runs."""
    return _around(float(np.mean(first) - np.mean(second)), [first, second], level)


def _around(centre: float, samples: list[Sequence[float]], level: float) -> Interval:
    noisy = [np.array(sample)[:, None] for sample in samples if not all_equal(sample)]
    half = 0.0
    if noisy:
        estimate = welch(*noisy) if len(noisy) > 1 else student(noisy[0])
        half = float(estimate.half_width(1 - level)[0])
    mean, low, high = (round(centre + step, DECIMALS) + 0.0 for step in (0, -half, half))
    return Interval(mean=mean, low=low, high=high)
