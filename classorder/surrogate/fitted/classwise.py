"""What every model shares: it is fitted to runs, and gives each class's accuracy after each phase.

An order is each class's phase, from 0. Arrays are indexed (order, phase, class); t is the phase
just learnt, and a and k are the phases in which a class and its rival came.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from ...errors import InputError
from ...learners.outcome import Outcome
from ...measures import MEASURES
from ...orders.objectives import Floats, Ints
from ...orders.phases import describe_sizes

Array = NDArray[np.floating[Any]]

MAX_KNOTS = 6


@dataclass(frozen=True)
class Observed:
    """One run, with the baseline's on the same order and seed if the measure is a gain."""

    outcome: Outcome
    baseline: Outcome | None = None
    shuffle: bool = False  # no search chose its order, so the model is checked on it

    def value(self, measure: str) -> float:
        """The measure, or else the gain in it, which is positive where the learner is better."""
        own = _measured(self.outcome, measure)
        if self.baseline is None:
            return own
        return MEASURES[measure].sign * (own - _measured(self.baseline, measure))


@dataclass(frozen=True)
class Layout:
    """The classes and phase sizes. As in `OrderSpace`, an order is each class's phase, from 0."""

    classes: tuple[str, ...]
    sizes: tuple[int, ...]

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        names = sorted(name for phase in outcome.phases for name in phase)
        return cls(tuple(names), tuple(map(len, outcome.phases)))

    def phase_of(self, phases: Sequence[Sequence[str]]) -> Ints:
        found = {name: number for number, phase in enumerate(phases) for name in phase}
        if found.keys() != set(self.classes):
            stray = min(found.keys() ^ set(self.classes))
            raise InputError(
                f"The order and the trained runs have different classes: only one has {stray!r}."
            )
        if (sizes := tuple(map(len, phases))) != self.sizes:
            raise InputError(
                f"The order has {describe_sizes(sizes)}, but the trained runs have "
                f"{describe_sizes(self.sizes)}. Give an order with their phase sizes."
            )
        return np.array([found[name] for name in self.classes])

    def per_class(self, outcome: Outcome) -> Floats:
        """Fractions by (phase, class), and NaN where the class is unseen or was not reported."""
        rows = outcome.per_class or [dict[str, float]()] * len(self.sizes)
        return np.array([[row.get(name, np.nan) / 100 for name in self.classes] for row in rows])

    def confusion(self, outcome: Outcome) -> Floats:
        """The amounts by (predicted, true) class, which are zero where there are none."""
        row_of = {name: row for row, name in enumerate(self.classes)}
        amounts = np.zeros((len(row_of), len(row_of)))
        for name, guesses in (outcome.confusion or {}).items():
            amounts[[row_of[guess] for guess in guesses], row_of[name]] = list(guesses.values())
        return amounts

    def class_weights(self, outcomes: Sequence[Outcome]) -> Floats:
        """Each class's share of the test images, with a mean of 1.

        An accuracy is the weighted mean of its classes', which gives one equation a phase. This is
        the solution nearest to equal shares, or to the confusion's row sums if those fit better.
        """
        gaps = np.nan_to_num(
            np.concatenate([self.per_class(o) - np.c_[list(o.accuracy)] / 100 for o in outcomes])
        )
        guesses = [np.ones(len(self.classes))]
        if (totals := self.confusion(outcomes[0]).sum(0)).all():
            guesses.append(totals / totals.mean())
        guess = min(guesses, key=lambda weights: float(np.abs(gaps @ weights).sum()))
        # The small ridge keeps accuracies that were rounded from passing for unequal shares.
        change = np.linalg.solve(gaps.T @ gaps + 1e-3 * np.eye(len(guess)), gaps.T @ (gaps @ guess))
        weights = np.maximum(guess - change, 0.01)
        shares: Floats = weights / weights.mean()
        return shares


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


@dataclass(frozen=True)
class Terms:
    """Tables by (term, row, phase), with the mean and standard deviation of each weight's prior."""

    tables: Array
    mean: Array
    spread: Array


def terms_of(sizes: Sequence[int]) -> dict[str, Terms]:
    """Each table by phase is a weighted sum of these, so its size does not grow with the phases.

    `pull` and `relation` are the exponentials of their sums.
    """
    count = len(sizes)
    now, came = np.ogrid[:count, :count]
    seen, size = np.cumsum(sizes), np.log(sizes)
    new, old, first = now == came, now > came, came == 0
    age = np.log(np.maximum(now - came, 1))
    progress = np.log(seen / seen[0])[now] / max(np.log(seen[-1] / seen[0]), 1e-9)
    knots = np.linspace(0, 1, min(count, MAX_KNOTS))
    hats = [np.interp(progress, knots, corner) for corner in np.eye(len(knots))]

    def stacked(*terms: tuple[ArrayLike, float, float]) -> Terms:
        tables, mean, spread = zip(*terms, strict=True)
        whole = [np.broadcast_to(table, (count, count)) for table in tables]
        return Terms(*(np.array(part, np.float32) for part in (whole, mean, spread)))

    return {
        "base": stacked(
            (1, 0, 3),
            (old, 0, 3),
            (progress, 0, 1),
            (old * progress, 0, 1),
            (age, 0, 1),
            (now - came == 1, 0, 0.5),
            (old & first, 0, 1),
            (new & first, 0, 1),
            (size[came] - size.mean(), 0, 0.3),
            (old * (size[now] - size.mean()), 0, 0.3),
            *((hat * state, 0, 0.3) for hat in hats for state in (new, old)),
        ),
        "slope": stacked((1, 0.8, 0.5), (old, 0, 0.5)),
        "stretch": stacked((1, 1, 0.05), (old, 0, 0.3), (progress - 0.5, 0, 0.3), (age, 0, 0.3)),
        "pull": stacked((new, 0.5, 1.5), (new * progress, 0, 0.7), (age, 0, 0.5), (first, 0, 0.5)),
        # Here the row is the rival's phase.
        "relation": stacked((new, 0, 1), (old, 0, 1), (abs(now - came) == 1, 0, 0.3)),
    }


def _measured(outcome: Outcome, measure: str) -> float:
    value: float | None = getattr(outcome, measure)
    if value is None:
        raise InputError("Forgetting needs two phases or more, and each class's accuracy.")
    return value
