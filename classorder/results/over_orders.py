"""Means and gains over orders, where orders and seeds are crossed random effects.

A run is  mean + (its order's effect) + (its seed's effect, the same on every order) + noise.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .intervals import (
    TIED,
    Floats,
    Interval,
    Ints,
    Mean,
    Variance,
    are_identical,
    ignores_seed,
    student,
    welch,
)

# From two orders, an interval's width would rest on a single difference.
ORDERS_FOR_A_CLAIM = 3
SETS_FOR_AN_INTERVAL = 5  # of fewer balanced sets, the larger t costs more than balance saves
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

    @property
    def ignores_seed(self) -> bool:
        repeated = np.flatnonzero(np.bincount(self.order) > 1)
        return ignores_seed(self.values[self.order == order] for order in repeated)


@dataclass(frozen=True, kw_only=True)
class Estimate(Interval):
    """From `count` orders (or seeds), with its 95% interval where they allow one."""

    count: int
    identical: bool = False
    parts: Mean | None = field(default=None, compare=False, repr=False)

    @staticmethod
    def of(parts: Mean, count: int) -> "Estimate":
        mean, half = parts.value.item(), parts.half_width().item()
        return Estimate(mean, mean - half, mean + half, count=count, parts=parts)

    @property
    def these_seeds_only(self) -> bool:
        return self.parts is not None and self.parts.these_seeds_only


@dataclass(frozen=True, kw_only=True)
class OverOrders(Estimate):
    """The mean of an accuracy or a gain, with its value on each order, seeds averaged."""

    orders: Ints
    per_order: Floats

    @property
    def deviation(self) -> float | None:
        return float(self.per_order.std(ddof=1)) if self.count > 1 else None

    @property
    def wins(self) -> int:
        return int((self.per_order >= TIED).sum())

    @property
    def lowest_orders(self) -> list[int]:
        """The order with the lowest value, and those that tie with it."""
        return [int(order) for order in self.orders[self.per_order - self.per_order.min() < TIED]]


def mean_over_orders(runs: Runs, sets: Ints | None = None) -> OverOrders:
    """`sets` numbers each order's balanced set, with -1 for none.

    The orders of a set are not independent, but sets are. So where all orders are in sets, and
    there are enough of those, a set takes the place of an order in the mean and its interval.
    """
    if runs.ignores_seed:  # so they are one seed, whose effect is not measured
        runs = Runs(runs.orders, np.zeros_like(runs.orders), runs.order_means)
    found = _estimate(runs.order_means, runs.values, [runs])
    if sets is None or -1 in (own := sets[runs.order]) or len(set(own)) < SETS_FOR_AN_INTERVAL:
        return found
    cells, cell = np.unique(np.c_[own, runs.seed], axis=0, return_inverse=True)
    whole = mean_over_orders(Runs(cells[:, 0], cells[:, 1], _means(cell, runs.values)))
    if whole.identical:
        return found
    return replace(found, mean=whole.mean, low=whole.low, high=whole.high, parts=whole.parts)


def against_shuffles(own: Runs, shuffles: Runs) -> Estimate:
    """One order's mean minus the shuffles', ± the prediction interval of one more shuffle.

    So it excludes zero if the order lies beyond what a shuffle and its seed would give. An order
    that lacks some of the shuffles' seeds is judged by the scatter of their single runs.
    """
    means, count = shuffles.order_means, len(shuffles.orders)
    difference = own.values.mean(axis=0) - means.mean(axis=0)
    scatter = means if np.isin(shuffles.seed, own.seed).all() else shuffles.values
    if count < ORDERS_FOR_A_CLAIM or are_identical(scatter) or own.order[0] in shuffles.orders:
        return Estimate(difference.item(), count=count)
    variance = Variance(scatter.var(axis=0, ddof=1) * (1 + 1 / count), count - 1)
    return Estimate.of(Mean(difference, variance), count)


def behind_gain(first: Runs, second: Runs) -> tuple[Runs, Runs]:
    """Each method's runs on the orders that both ran.

    Where both ran the same seeds and most runs have a partner with their order and seed, the
    others are left out, so that a seed's luck cancels.
    """
    first, second = first.on(second.orders), second.on(first.orders)
    ours, theirs = _partners(first, second)
    most_have_one = 2 * len(ours) > max(len(first.order), len(second.order))
    if most_have_one and set(first.seed) == set(second.seed):
        return first.where(ours), second.where(theirs)
    return first, second


def comparable(first: Runs, second: Runs) -> Runs | tuple[Runs, Runs]:
    """The runs behind a gain: as differences, unless the methods have seeds of their own."""
    first, second = behind_gain(first, second)
    both = paired(first, second)
    return both if 0 < len(both.order) == len(first.order) == len(second.order) else (first, second)


def gain(method: Runs, baseline: Runs, sets: Ints | None = None) -> OverOrders | None:
    """Method minus baseline; None where they have no order in common."""
    if isinstance(compared := comparable(method, baseline), Runs):
        return mean_over_orders(compared, sets)
    first, second = compared
    if not len(first.order):
        return None
    per_order = first.order_means - second.order_means
    each_run = np.r_[
        first.values - second.order_means[np.searchsorted(second.orders, first.order)],
        first.order_means[np.searchsorted(first.orders, second.order)] - second.values,
    ]
    return _estimate(per_order, each_run, [first, second])


def _estimate(per_order: Floats, each_run: Floats, tables: list[Runs]) -> OverOrders:
    count = len(per_order)
    identical = count > 1 and are_identical(each_run)
    if identical or count < ORDERS_FOR_A_CLAIM:
        found = Estimate(float(per_order.mean()), count=count, identical=identical)
    else:
        found = Estimate.of(crossed_mean(per_order, tables), count)
    return OverOrders(**vars(found), orders=tables[0].orders, per_order=per_order[:, 0])


def family_difference(first: Runs, second: Runs) -> Estimate | None:
    """The mean over one family's orders minus that over another's. Its count is the smaller."""
    count = min(len(first.orders), len(second.orders))
    if not count:
        return None
    identical = count > 1 and are_identical(first.values) and are_identical(second.values)
    if identical or count < ORDERS_FOR_A_CLAIM:
        value = float(first.order_means.mean() - second.order_means.mean())
        return Estimate(value, count=count, identical=identical)
    return Estimate.of(between_families(first, second), count)


def crossed_mean(per_order: Floats, tables: list[Runs]) -> Mean:
    """For new orders and new seeds. Each table behind `per_order` adds its seeds' effect."""
    mean = student(per_order)
    return Mean(mean.value, mean.sampling, *_seed_effects([(one, _overlap(one)) for one in tables]))


def paired(first: Runs, second: Runs) -> Runs:
    """First minus second, on each order and seed that both ran."""
    ours, theirs = _partners(first, second)
    return Runs(first.order[ours], first.seed[ours], first.values[ours] - second.values[theirs])


def _partners(first: Runs, second: Runs) -> tuple[Ints, Ints]:
    width = 1 + max(first.seed.max(initial=0), second.seed.max(initial=0))
    cells = [runs.order * width + runs.seed for runs in (first, second)]
    _, ours, theirs = np.intersect1d(cells[0], cells[1], assume_unique=True, return_indices=True)
    return ours, theirs


def between_families(first: Runs, second: Runs) -> Mean:
    """Welch's comparison of two samples of orders. The effect of shared seeds cancels."""
    mean = welch(first.order_means, second.order_means)
    both = Runs(
        np.r_[first.order, second.order + first.order.max() + 1],
        np.r_[first.seed, second.seed],
        np.r_[first.values, second.values],
    )
    width = int(both.seed.max()) + 1
    ours, theirs = (np.bincount(r.seed, _weights(r), width) for r in (first, second))
    uncancelled = _overlap(first) + _overlap(second) - 2 * float(ours @ theirs)
    return Mean(mean.value, mean.sampling, *_seed_effects([(both, uncancelled)]))


@dataclass(frozen=True)
class Anova:
    """Sums of squares of the additive model, each effect after the other (Henderson's third)."""

    orders: Floats
    order_freedom: int
    order_weight: float  # E[orders] = order_freedom var(noise) + order_weight var(order)
    seeds: Floats
    seed_weights: Floats  # E[seeds] = Σ (var(noise) + weight var(seed))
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


def _seed_effects(
    shared: list[tuple[Runs, float]],
) -> tuple[tuple[tuple[Variance, Variance], ...], bool]:
    """The terms for `share` times each table's var(seed); and whether one is unknown."""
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
    """The share of var(seed) that two order means have in common: 1/m for the same m seeds."""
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
