"""The model: a class loses its images to the rivals that have arrived.

After phase t, a class c that came in phase a has the log odds of an error

    base[t, a] + difficulty[c] + slope[t, a] * log(pressure),
    pressure = sum over the other seen classes j, from phases k, of
               threat[j, c] * pull[t, k] * relation[k, a].

`threat` is how far j is taken for c, `pull` how far the learner favours phase k's classes after
phase t, and `relation` what it adds that j came with c, next to it or after it. A class has one
`difficulty` while it is new and another afterwards. Arrays are indexed (order, phase, class).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...orders.objectives import Floats, Ints

Array = NDArray[np.floating[Any]]


def membership(phase: Ints, phases: int) -> sparse.csc_array:
    """For several orders, the matrix that sums rows by class into rows by (order, phase)."""
    orders, classes = phase.shape
    rows = (phase + phases * np.arange(orders)[:, None]).T.ravel()
    parts = np.ones(len(rows), np.float32), rows, np.arange(classes + 1) * orders
    return sparse.csc_array(parts, shape=(orders * phases, classes))


def by_class(table: Array, phase: Ints) -> Array:
    """A table by (row, phase of arrival), spread over each order's classes."""
    return table[:, phase].swapaxes(0, 1)


def correct(log_odds: Array) -> Array:
    share: Array = 0.5 - 0.5 * np.tanh(0.5 * log_odds)
    return share


@dataclass(frozen=True)
class Rivalry:
    sizes: tuple[int, ...]
    weights: Floats  # each class's share of the test images, with a mean of 1
    threat: Array
    pull: Array
    relation: Array
    base: Array
    slope: Array
    stretch: Array
    floor: float
    difficulty: Array  # (2, class): once old, and while new

    def means(self, phase: Ints, measure: str) -> Floats:
        """The measure of each order, in points."""
        accuracy = self.accuracy(phase, self.pressure(phase, self.threats(phase)))
        shares = self.shares(phase, accuracy, measure)
        means: Floats = (by_order(shares, phase) * accuracy).sum(1) @ self.weights
        return means

    def threats(self, phase: Ints) -> Array:
        """The summed threat of each phase's classes to each class."""
        summed: Array = membership(phase, len(self.sizes)) @ self.threat
        return summed.reshape(len(phase), len(self.sizes), -1)

    def pressure(self, phase: Ints, threats: Array) -> Array:
        return self.pull @ (threats * by_class(self.relation, phase)) + self.floor

    def accuracy(self, phase: Ints, pressure: Array, rows: Ints | slice = slice(None)) -> Array:
        """Fractions for the classes `rows`. Those before a class's arrival mean nothing."""
        is_new = phase[:, None] == np.arange(len(self.sizes))[:, None]
        old, new = self.difficulty[:, rows]
        log_odds = by_class(self.slope, phase) * np.log(pressure) + by_class(self.base, phase)
        return correct(log_odds + by_class(self.stretch, phase) * np.where(is_new, new, old))

    def shares(self, phase: Ints, accuracy: Array, measure: str) -> Floats:
        """By (order, t, a): the points that a class of weight 1 adds by being wholly right."""
        count = len(self.sizes)
        members = membership(phase, count)
        totals = (members @ self.weights).reshape(-1, count)
        if measure != "forgetting":
            counted = np.full(count, 1 / count) if measure == "average_accuracy" else self._last
            shares: Floats = (100 * counted / totals.cumsum(1))[:, :, None] * self._seen
            return shares
        by_arrival = (accuracy * self.weights) @ (phase[:, :, None] == np.arange(count))
        peak = np.where(self._seen, by_arrival, -1)[:, :-1].argmax(1)
        signs = (np.arange(count)[:, None] == peak[:, None]) - self._last[:, None]
        lost: Floats = 100 * signs * (1 - self._last) / totals[:, None] / (count - 1)
        return lost

    def sensitivity(self, phase: Ints, measure: str) -> "Sensitivity":
        """The measure's response to small changes of one order."""
        orders = phase[None]
        threats = self.threats(orders)
        pressure = self.pressure(orders, threats)
        accuracy = self.accuracy(orders, pressure)
        shares = self.shares(orders, accuracy, measure)[0]
        counted = shares[:, phase] * self.weights
        by_pressure = -counted * (accuracy * (1 - accuracy) / pressure)[0] * self.slope[:, phase]
        level = np.zeros(len(shares))
        if measure != "forgetting":  # a class that joins a mean moves it by its distance from it
            level = (counted * accuracy[0]).sum(1) / np.maximum(counted.sum(1), 1e-12)
        by_threats = (self.pull.T @ by_pressure) * self.relation[:, phase]
        return Sensitivity(self, threats[0], shares, level, by_threats.astype(np.float32))

    @cached_property
    def _seen(self) -> NDArray[np.bool_]:
        return np.tri(len(self.sizes), dtype=np.bool_)

    @cached_property
    def _last(self) -> Floats:
        last: Floats = np.eye(len(self.sizes))[-1]
        return last


def by_order(tables: Floats, phase: Ints) -> Floats:
    """Each order's own table by (t, a), spread over its classes."""
    return tables[np.arange(len(phase))[:, None], :, phase].swapaxes(1, 2)


@dataclass(frozen=True)
class Sensitivity:
    model: Rivalry
    threats: Array
    shares: Floats
    level: Floats
    by_threats: Array  # the measure's derivative by `threats`

    def worth(self, rows: Ints, places: Ints) -> Floats:
        """By (place, row): the points that a class adds in that phase, all others staying put.

        Its own accuracy is exact, and its effect on the others is to first order.
        """
        model, phase = self.model, np.repeat(places[:, None], len(rows), 1)
        pressure = model.pressure(phase, self.threats[None, :, rows])
        above = model.accuracy(phase, pressure, rows) - self.level[:, None]
        own = np.einsum("ta,atc->ac", self.shares[:, places], above) * model.weights[rows]
        worth: Floats = own + self.by_threats[places] @ model.threat[rows].T
        return worth
