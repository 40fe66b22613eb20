"""The intervals that every claim rests on: Student's and Welch's, over runs and over test images.

The arrays of `Mean` have a column for each study, so that a simulation checks this very code on
thousands of studies at once. A report has one column.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from ..learners.outcome import UNSEEN, Predictions
from ..measures import FORGETTING, MEASURES, WORST_CLASS

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Shares = Mapping[object, Floats]  # by class: what each test image adds to a run's measure

ALPHA = 0.05
DECIMALS = 9  # values that agree this far are equal; the rest is round-off from averaging
# In points. Runs this close are identical, and an interval over them would measure round-off.
IDENTICAL = 0.05
TIED = 0.005  # two accuracies that print the same


@dataclass(frozen=True)
class Interval:
    """A mean, and its interval's ends where it has one."""

    mean: float
    low: float | None = None
    high: float | None = None

    @property
    def ends(self) -> tuple[float, float] | None:
        return None if self.low is None or self.high is None else (self.low, self.high)

    @property
    def sign(self) -> int | None:
        """1 or -1 if the interval excludes zero, else 0. None without an interval."""
        return None if self.ends is None else (self.ends[0] > 0) - (self.ends[1] < 0)

    def within(self, bounds: tuple[float, float]) -> Self:
        """Without the values that the quantity cannot take."""
        if self.ends is None:
            return self
        low, high = np.clip(self.ends, *bounds).tolist()
        return replace(self, low=low, high=high)


def all_equal(values: Sequence[float]) -> bool:
    return round(max(values) - min(values), DECIMALS) == 0


def are_identical(values: Floats | Sequence[float]) -> bool:
    return len(values) > 1 and bool(np.ptp(values) < IDENTICAL)


def ignores_seed(orders: Iterable[Floats | Sequence[float]]) -> bool:
    """Whether orders were run with several seeds, and each gave one result every time."""
    repeated = [values for values in orders if len(values) > 1]
    return bool(repeated) and all(map(are_identical, repeated))


@dataclass(frozen=True)
class Variance:
    value: Floats
    freedom: float | Floats

    def squared_half_width(self, alpha: float | Floats) -> Floats:
        return np.asarray(stdtrit(self.freedom, 1 - alpha / 2) ** 2 * self.value)


@dataclass(frozen=True)
class Mean:
    """An estimate, with the parts of its variance."""

    value: Floats
    sampling: Variance  # as if the order means were independent
    # What shared seeds add: the variance between the seeds, and the part of it that is noise.
    seed_effects: tuple[tuple[Variance, Variance], ...] = ()
    these_seeds_only: bool = False  # seeds are shared, and too few to measure their effect

    def half_width(self, alpha: float | Floats = ALPHA) -> Floats:
        """√(h²(orders) + h²(seeds) - h²(noise)), where each h is a Student half-width.

        The variance is that of a mixed model. Each part has its own t (Banerjee, 1961), since
        Satterthwaite's single t claims too much from two or three seeds that happen to agree.
        """
        square = self.sampling.squared_half_width(alpha)
        for seeds, noise in self.seed_effects:
            floor = noise.squared_half_width(alpha)
            added = np.maximum(0, seeds.squared_half_width(alpha) - floor)
            square = np.maximum(floor, square + added)
        return np.sqrt(square)


def student(values: Floats) -> Mean:
    """The mean of independent rows."""
    count = len(values)
    return Mean(values.mean(axis=0), Variance(values.var(axis=0, ddof=1) / count, count - 1))


def welch(first: Floats, second: Floats) -> Mean:
    """The difference between the means of two independent samples."""
    one, other = student(first), student(second)
    a, b = one.sampling, other.sampling
    total = a.value + b.value
    with np.errstate(invalid="ignore"):
        freedom = total**2 / (a.value**2 / a.freedom + b.value**2 / b.freedom)
    least = min(len(first), len(second)) - 1
    # Beside a larger sample, Welch's freedom trusts a tiny one that happens to be tight.
    if len(first) != len(second) and least < 4:
        return Mean(one.value - other.value, Variance(total, least))
    return Mean(one.value - other.value, Variance(total, np.fmax(freedom, least)))


def holm(means: Sequence[Mean]) -> NDArray[np.bool_]:
    """A row for each mean: whether it differs from zero, with a 5% chance of any false claim.

    Holm's steps: while k are left, take out each whose interval at 5% / k excludes zero.
    """
    shown = np.zeros((len(means), len(means[0].value)), dtype=bool)
    while True:
        alpha = ALPHA / np.maximum(1, (~shown).sum(axis=0))
        found = np.array([abs(mean.value) > mean.half_width(alpha) for mean in means]) & ~shown
        if not found.any():
            return shown
        shown |= found


@dataclass(frozen=True)
class Sample:
    """The values of independent runs: on one order, or each on a shuffle."""

    values: Sequence[float]
    # Of each run that kept its predictions, with the weight that it has in the mean of `values`.
    images: Sequence[tuple[float, Shares]] = ()


def mean_interval(sample: Sample, level: float) -> Interval:
    """Over the runs (Student's), and over the test images where runs kept their predictions."""
    halves = _over_runs([sample], level), _over_images(sample.images, level)
    return _around(fmean(sample.values), *halves)


def difference_interval(first: Sample, second: Sample, level: float, more: float = 0) -> Interval:
    """The same for mean(first) - mean(second), with Welch's interval and paired images.

    `more` is the half-width of any other source of error.
    """
    images = [*first.images, *((-weight, shares) for weight, shares in second.images)]
    halves = _over_runs([first, second], level), _over_images(images, level), more
    return _around(fmean(first.values) - fmean(second.values), *halves)


def image_shares(predictions: Predictions, measure: str) -> Shares:
    """In points. Runs that have other numbers of a class's images get other keys for it."""
    if measure == WORST_CLASS.name:  # it is no sum over images
        return {}
    right, seen = predictions.predicted == predictions.labels, predictions.predicted != UNSEEN
    if MEASURES[measure].is_accuracy:
        each = 100 * right / seen.sum(axis=1, keepdims=True)
        shares = MEASURES[measure].weights(len(each)) @ each
    else:
        shares, arrival, earlier = np.zeros(right.shape[1]), seen.argmax(axis=0), len(right) - 1
        for phase in range(earlier):
            own = arrival == phase
            peak = phase + right[phase:-1, own].sum(axis=1).argmax()
            start = peak if measure == FORGETTING.name else phase
            change = right[-1, own].astype(float) - right[start, own]
            shares[own] = 100 * MEASURES[measure].sign * change / own.sum() / earlier
    return {
        (predictions.classes[label], count): shares[predictions.labels == label]
        for label, count in zip(*np.unique(predictions.labels, return_counts=True), strict=True)
    }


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
    return student_t(freedom, level) * math.sqrt(variance + heaviest**2)


def student_t(freedom: int, level: float) -> float:
    return float(stdtrit(freedom, (1 + level) / 2))


def _around(centre: float, *halves: float) -> Interval:
    half = math.hypot(*halves)
    mean, low, high = (round(centre + step, DECIMALS) + 0.0 for step in (0, -half, half))
    return Interval(mean=mean, low=low, high=high)
