"""Estimates and what they allow one to claim: means, gains, and Holm's correction."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np

from . import intervals
from .intervals import Floats, Ints, Mean, Runs

Key = TypeVar("Key", bound=Hashable)

# From two orders, an interval's width would rest on a single difference.
ORDERS_FOR_A_CLAIM = 3
# In points. Runs this close are identical, and an interval over them would measure round-off.
IDENTICAL = 0.05
TIED = 0.005  # two accuracies that print the same


@dataclass(frozen=True)
class Estimate:
    """A value from `count` orders (or seeds), with its 95% interval where they allow one."""

    value: float
    count: int
    interval: tuple[float, float] | None = None
    identical: bool = False
    mean: Mean | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, mean: Mean, count: int) -> Self:
        value, half = mean.value.item(), mean.half_width().item()
        return cls(value, count, (value - half, value + half), mean=mean)

    def within(self, bounds: tuple[float, float]) -> Self:
        """Without the values that the quantity cannot take."""
        if self.interval is None:
            return self
        low, high = np.clip(self.interval, *bounds).tolist()
        return replace(self, interval=(low, high))

    @property
    def sign(self) -> int | None:
        """1 or -1 if the interval excludes zero, else 0. None without an interval."""
        if self.interval is None:
            return None
        return (self.interval[0] > 0) - (self.interval[1] < 0)

    @property
    def these_seeds_only(self) -> bool:
        return self.mean is not None and self.mean.these_seeds_only


def are_identical(values: Floats) -> bool:
    return len(values) > 1 and bool(np.ptp(values) < IDENTICAL)


def ignores_seed(runs: Runs) -> bool:
    """Whether orders were run with several seeds, and each gave one result every time."""
    repeated = np.flatnonzero(np.bincount(runs.order) > 1)
    return len(repeated) > 0 and all(are_identical(runs.values[runs.order == o]) for o in repeated)


def mean_over_orders(runs: Runs) -> Estimate:
    if ignores_seed(runs):  # so they are one seed, whose luck is not measured
        runs = Runs(runs.orders, np.zeros_like(runs.orders), runs.order_means)
    return _without_interval(runs.order_means, runs.values) or Estimate.of(
        intervals.over_orders(runs), len(runs.orders)
    )


def _without_interval(per_order: Floats, values: Floats) -> Estimate | None:
    count = len(per_order)
    identical = count > 1 and are_identical(values)
    if identical or count < ORDERS_FOR_A_CLAIM:
        return Estimate(float(per_order.mean()), count, identical=identical)
    return None


@dataclass(frozen=True)
class OverOrders:
    """An accuracy or a gain on each order, with seeds averaged, and its mean."""

    orders: Ints
    per_order: Floats
    mean: Estimate

    @classmethod
    def of(cls, runs: Runs) -> Self:
        return cls(runs.orders, runs.order_means[:, 0], mean_over_orders(runs))

    def within(self, bounds: tuple[float, float]) -> Self:
        return replace(self, mean=self.mean.within(bounds))

    @property
    def deviation(self) -> float | None:
        return float(self.per_order.std(ddof=1)) if len(self.orders) > 1 else None

    @property
    def wins(self) -> int:
        return int((self.per_order >= TIED).sum())

    @property
    def lowest_orders(self) -> list[int]:
        """The order with the lowest value, and those that tie with it."""
        return [int(order) for order in self.orders[self.per_order - self.per_order.min() < TIED]]


def comparable(first: Runs, second: Runs) -> Runs | tuple[Runs, Runs]:
    """The differences of runs with the same order and seed, where most runs have such a partner.

    Otherwise the methods have seeds of their own: each one's runs on the orders that both ran.
    """
    first, second = first.on(second.orders), second.on(first.orders)
    both = intervals.paired(first, second)
    most = max(len(first.order), len(second.order))
    return both if 2 * len(both.order) > most else (first, second)


def gain(method: Runs, baseline: Runs) -> OverOrders | None:
    """Method minus baseline; None where they have no order in common."""
    if isinstance(compared := comparable(method, baseline), Runs):
        return OverOrders.of(compared)
    first, second = compared
    if not len(first.order):
        return None
    per_order = first.order_means - second.order_means
    each_run = np.r_[
        first.values - second.order_means[np.searchsorted(second.orders, first.order)],
        first.order_means[np.searchsorted(first.orders, second.order)] - second.values,
    ]
    mean = _without_interval(per_order, each_run) or Estimate.of(
        intervals.unpaired_gain(first, second), len(per_order)
    )
    return OverOrders(first.orders, per_order[:, 0], mean)


def family_difference(first: Runs, second: Runs) -> Estimate | None:
    """The mean over one family's orders minus that over another's. Its count is the smaller."""
    count = min(len(first.orders), len(second.orders))
    if not count:
        return None
    identical = count > 1 and are_identical(first.values) and are_identical(second.values)
    if identical or count < ORDERS_FOR_A_CLAIM:
        value = float(first.order_means.mean() - second.order_means.mean())
        return Estimate(value, count, identical=identical)
    return Estimate.of(intervals.between_families(first, second), count)


def shown_together(estimates: Mapping[Key, Estimate]) -> set[Key]:
    """Those that differ from zero after Holm's correction."""
    means = {key: own.mean for key, own in estimates.items() if own.mean is not None}
    if not means:
        return set()
    shown = intervals.holm(list(means.values()))
    return {key for key, holds in zip(means, shown, strict=True) if holds}
