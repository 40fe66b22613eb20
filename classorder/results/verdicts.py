"""A confirmation's intervals and verdict, from plain numbers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev

import numpy as np
from scipy.special import stdtrit

from .estimates import are_identical
from .intervals import Floats, student, welch
from .record import Interval, Verdict

DECIMALS = 9  # values that agree this far are equal; the rest is round-off from averaging

Shares = Mapping[object, Floats]  # by class: what each test image adds to a run's measure


@dataclass(frozen=True)
class Sample:
    """The values of independent runs: on one order, or each on a shuffle."""

    values: Sequence[float]
    # Of each run that kept its predictions, with the weight that it has in the mean of `values`.
    images: Sequence[tuple[float, Shares]] = field(default_factory=list)


def level_of(look: int) -> float:
    """95%, 97.5%, 98.75% and so on.

    A claim needs an interval wholly above zero, so look k makes a false one with a chance of at
    most 5% / 2^k, and all looks together with at most 5%.
    """
    return 1 - 0.1 / 2.0**look


def level_if_picked(level: float, candidates: int) -> float:
    """Bonferroni's: the intervals of all the candidates hold at once, so the picked one's does."""
    return 1 - (1 - level) / candidates


def all_equal(values: Sequence[float]) -> bool:
    return round(max(values) - min(values), DECIMALS) == 0


def ignores_seed(orders: Iterable[Sequence[float]]) -> bool:
    """Whether each order's runs are so alike that their seeds cannot have tested anything."""
    return all(are_identical(np.array(values)) for values in orders)


def mean_interval(sample: Sample, level: float) -> Interval:
    """Over the runs (Student's), and over the test images where runs kept their predictions."""
    halves = _over_runs([sample], level), _over_images(sample.images, level)
    return _around(fmean(sample.values), *halves)


def difference_interval(first: Sample, second: Sample, level: float, luck: float = 0) -> Interval:
    """The same for mean(first) - mean(second), with Welch's interval and paired images."""
    images = [*first.images, *((-weight, shares) for weight, shares in second.images)]
    halves = _over_runs([first, second], level), _over_images(images, level), luck
    return _around(fmean(first.values) - fmean(second.values), *halves)


def order_luck(shuffles: Sequence[float], level: float) -> float | None:
    """How far luck may move one order of a learner that has neither seeds nor images to tell it.

    At most, all that the shuffles differ by is luck. None if they do not differ.
    """
    if are_identical(np.array(shuffles)):
        return None
    return _t(len(shuffles) - 1, level) * stdev(shuffles)


def is_above_zero(interval: Interval) -> bool:
    return interval.low is not None and interval.low > 0


def verdict_of(spread: Interval) -> Verdict:
    if spread.high is not None and spread.high < 0:
        return "reversed"
    return "matters" if is_above_zero(spread) else "not-shown"


def _over_runs(samples: Sequence[Sample], level: float) -> float:
    noisy = [np.array(sample.values)[:, None] for sample in samples if not all_equal(sample.values)]
    if not noisy:
        return 0
    estimate = welch(*noisy) if len(noisy) > 1 else student(noisy[0])
    return float(estimate.half_width(1 - level)[0])


def _over_images(runs: Sequence[tuple[float, Shares]], level: float) -> float:
    """Student's half-width for a weighted sum of runs, whose images are drawn class by class.

    A few images often agree by chance, and then show no variance. So one more image of the
    greatest weight is taken to have gone the other way, and a lone image's square stands in.
    """
    if not runs:
        return 0
    summed: dict[object, Floats] = {}
    for weight, shares in runs:
        for name, own in shares.items():
            summed[name] = summed.get(name, 0) + weight * own
    heaviest = max(np.abs(own).max() for _, shares in runs for own in shares.values())
    variance = sum(len(x) * x.var(ddof=1) if len(x) > 1 else x @ x for x in summed.values())
    freedom = sum(max(1, len(own) - 1) for own in summed.values())
    return _t(freedom, level) * math.sqrt(variance + heaviest**2)


def _t(freedom: int, level: float) -> float:
    return float(stdtrit(freedom, (1 + level) / 2))


def _around(centre: float, *halves: float) -> Interval:
    half = math.hypot(*halves)
    mean, low, high = (round(centre + step, DECIMALS) + 0.0 for step in (0, -half, half))
    return Interval(mean=mean, low=low, high=high)
