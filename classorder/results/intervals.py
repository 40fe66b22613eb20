"""Intervals for runs in which orders and seeds are crossed random effects.

A run is  mean + (its order's effect) + (its seed's luck, the same on every order) + noise.
Values have a column for each study, so that a simulation checks this very code on thousands
of studies at once. A report has one column.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

ALPHA = 0.05
_TINY = 1e-9


@dataclass(frozen=True)
class Runs:
    """One method's runs: no two have the same order and seed, which are numbers from 0."""

    order: Ints
    seed: Ints
    values: Floats  # (runs, studies)

    def where(self, kept: NDArray[np.bool_] | Ints) -> Self:
        return type(self)(self.order[kept], self.seed[kept], self.values[kept])

    def on(self, orders: Ints) -> Self:
        return self.where(np.isin(self.order, orders))

    @cached_property
    def orders(self) -> Ints:
        return np.unique(self.order)

    @cached_property
    def order_means(self) -> Floats:
        """A row for each of `orders`, with its seeds averaged."""
        return _means(_compact(self.order), self.values)

    @property
    def shares_seed(self) -> NDArray[np.bool_]:
        """For each run, whether its seed also ran another order."""
        return np.bincount(self.seed)[self.seed] > 1


@dataclass(frozen=True)
class Variance:
    value: Floats
    freedom: float | Floats

    def reach(self, alpha: float | Floats) -> Floats:
        """The squared half-width of Student's interval."""
        return np.asarray(stdtrit(self.freedom, 1 - alpha / 2) ** 2 * self.value)


@dataclass(frozen=True)
class Mean:
    """An estimate, with the parts of its variance."""

    value: Floats
    sampling: Variance  # as if the order means were independent
    # What shared seeds add: the variance between the seeds, and the part of it that is noise.
    luck: tuple[tuple[Variance, Variance], ...] = ()
    these_seeds_only: bool = False  # seeds are shared, and too few to measure their luck

    def half_width(self, alpha: float | Floats = ALPHA) -> Floats:
        """√(h²(orders) + h²(seeds) - h²(noise)), where each h is a Student half-width.

        The variance is that of a mixed model. Each part has its own t (Banerjee, 1961), since
        Satterthwaite's single t claims too much from two or three seeds that happen to agree.
        """
        reach = self.sampling.reach(alpha)
        for seeds, noise in self.luck:
            floor = noise.reach(alpha)
            reach = np.maximum(floor, reach + np.maximum(0, seeds.reach(alpha) - floor))
        return np.sqrt(reach)


def over_orders(runs: Runs) -> Mean:
    """The mean of the order means, for new orders and new seeds. Needs two orders."""
    return _with_luck(runs.order_means, [(runs, _overlap(runs))])


def paired(first: Runs, second: Runs) -> Runs:
    """First minus second, on each order and seed that both ran."""
    width = 1 + max(first.seed.max(initial=0), second.seed.max(initial=0))
    cells = [runs.order * width + runs.seed for runs in (first, second)]
    _, ours, theirs = np.intersect1d(cells[0], cells[1], assume_unique=True, return_indices=True)
    return Runs(first.order[ours], first.seed[ours], first.values[ours] - second.values[theirs])


def unpaired_gain(first: Runs, second: Runs) -> Mean:
    """First minus second on the same orders, where each has seeds, and luck, of its own."""
    differences = first.order_means - second.order_means
    return _with_luck(differences, [(runs, _overlap(runs)) for runs in (first, second)])


def between_families(first: Runs, second: Runs) -> Mean:
    """Welch's comparison of two samples of orders. Luck cancels where they have the same seeds."""
    mean = welch(first.order_means, second.order_means)
    both = Runs(
        np.r_[first.order, second.order + first.order.max() + 1],
        np.r_[first.seed, second.seed],
        np.r_[first.values, second.values],
    )
    width = int(both.seed.max()) + 1
    ours, theirs = (np.bincount(r.seed, _weights(r), width) for r in (first, second))
    uncancelled = _overlap(first) + _overlap(second) - 2 * float(ours @ theirs)
    return Mean(mean.value, mean.sampling, *_luck([(both, uncancelled)]))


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
class Anova:
    """Sums of squares of the additive model, each effect after the other (Henderson's third)."""

    orders: Floats
    order_freedom: int
    order_weight: float  # E[orders] = order_freedom var(noise) + order_weight var(order)
    seeds: Floats
    seed_weights: Floats  # E[seeds] = Σ (var(noise) + weight var(luck))
    noise: Floats
    noise_freedom: int


def anova(runs: Runs) -> Anova:
    order, seed, values = _compact(runs.order), _compact(runs.seed), runs.values
    counts = np.zeros((order.max() + 1, seed.max() + 1))
    np.add.at(counts, (order, seed), 1)
    by_order, by_seed = counts.sum(axis=1), counts.sum(axis=0)
    weights, contrasts = np.linalg.eigh(np.diag(by_seed) - counts.T @ (counts / by_order[:, None]))
    weights, contrasts = weights[weights > _TINY], contrasts[:, weights > _TINY]
    inside = values - _means(order, values)[order]
    totals = _means(seed, inside) * by_seed[:, None]
    seeds = ((contrasts.T @ totals) ** 2 / weights[:, None]).sum(axis=0)
    noise = np.maximum(0, (inside**2).sum(axis=0) - seeds)
    return Anova(
        orders=np.maximum(0, ((values - _means(seed, values)[seed]) ** 2).sum(axis=0) - noise),
        order_freedom=len(by_order) + len(weights) - len(by_seed),
        order_weight=len(values) - float((counts**2 / by_seed).sum()),
        seeds=seeds,
        seed_weights=weights,
        noise=noise,
        noise_freedom=len(values) - len(by_order) - len(weights),
    )


def _with_luck(per_order: Floats, shared: list[tuple[Runs, float]]) -> Mean:
    mean = student(per_order)
    return Mean(mean.value, mean.sampling, *_luck(shared))


def _luck(shared: list[tuple[Runs, float]]) -> tuple[tuple[tuple[Variance, Variance], ...], bool]:
    """The terms for `share` times the variance of each table's luck; and whether one is unknown."""
    terms, unknown = [], False
    for runs, share in shared:
        if share < _TINY:
            continue
        fit = anova(runs.where(runs.shares_seed))
        if not fit.noise_freedom:
            unknown = True
            continue
        weights, scale = fit.seed_weights, share / fit.seed_weights.sum()
        # A seed that ran few of the orders counts for less than a degree of freedom.
        seeds = Variance(scale * fit.seeds, float(weights.sum() ** 2 / (weights**2).sum()))
        noise = Variance(scale * len(weights) * fit.noise / fit.noise_freedom, fit.noise_freedom)
        terms.append((seeds, noise))
    return tuple(terms), unknown


def _overlap(runs: Runs) -> float:
    """The share of var(luck) that two order means have in common: 1/m for the same m seeds."""
    weights, orders = _weights(runs), len(runs.orders)
    across = (np.bincount(runs.seed, weights) ** 2).sum() - (weights**2).sum()
    return float(across) * orders / (orders - 1)


def _weights(runs: Runs) -> Floats:
    """Each run's weight in the mean of the order means."""
    return 1 / (np.bincount(runs.order)[runs.order] * len(runs.orders))


def _compact(codes: Ints) -> Ints:
    return np.unique(codes, return_inverse=True)[1]


def _means(groups: Ints, values: Floats) -> Floats:
    counts = np.bincount(groups)
    sums = np.add.reduceat(values[np.argsort(groups, kind="stable")], np.cumsum(counts) - counts)
    return np.asarray(sums / counts[:, None])
