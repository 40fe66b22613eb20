"""What every model shares: it gives each class's accuracy after each phase, and so a measure.

An order is each class's phase, from 0. Arrays are indexed (order, phase, class); t is the phase
just learnt, and a and k are the phases in which a class and its rival came.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...measures import MEASURES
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


@dataclass(frozen=True)
class Classwise(ABC):
    sizes: tuple[int, ...]
    weights: Floats  # each class's share of the test images, with a mean of 1

    @abstractmethod
    def accuracy(self, phase: Ints) -> Array:
        """Fractions. Those before a class's arrival mean nothing."""

    @abstractmethod
    def worth(self, phase: Ints, measure: str, rows: Ints, places: Ints) -> Floats:
        """By (place, row): the points that a class adds in that phase, all others staying put."""

    @abstractmethod
    def pair_costs(self, phase: Ints, measure: str) -> Floats:
        """By (rival, class): the points that the class adds if the rival comes at random."""

    def means(self, phase: Ints, measure: str) -> Floats:
        """The measure of each order, in points."""
        accuracy = self.accuracy(phase)
        shares = self.shares(phase, accuracy, measure)
        own = shares[np.arange(len(phase))[:, None], :, phase].swapaxes(1, 2)
        means: Floats = (own * accuracy).sum(1) @ self.weights
        return means

    def shares(self, phase: Ints, accuracy: Array, measure: str) -> Floats:
        """By (order, t, a): the points that a class of weight 1 adds by being wholly right."""
        count = len(self.sizes)
        seen, last = np.tri(count, dtype=np.bool_), 1.0 * (np.arange(count) == count - 1)
        totals = (membership(phase, count) @ self.weights).reshape(-1, count)
        if MEASURES[measure].is_accuracy:
            counted = MEASURES[measure].weights(count)
            shares: Floats = (100 * counted / totals.cumsum(1))[:, :, None] * seen
            return shares
        by_arrival = (accuracy * self.weights) @ (phase[:, :, None] == np.arange(count))
        peak = np.where(seen, by_arrival, -1)[:, :-1].argmax(1)
        signs = (np.arange(count)[:, None] == peak[:, None]) - last[:, None]
        lost: Floats = 100 * signs * (1 - last) / totals[:, None] / (count - 1)
        return lost

    def level(self, counted: Floats, accuracy: Array, measure: str) -> Floats:
        """By t, for one order: a class that joins a mean moves it by its distance from this."""
        if not MEASURES[measure].is_accuracy:
            return np.zeros(len(counted))
        level: Floats = (counted * accuracy).sum(1) / np.maximum(counted.sum(1), 1e-12)
        return level
