"""Finished runs, and the arrays that the model is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...errors import InputError
from ...learners.outcome import Outcome
from ...measures import MEASURES
from ...orders.objectives import Floats, Ints
from ...orders.phases import describe_sizes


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


def _measured(outcome: Outcome, measure: str) -> float:
    value: float | None = getattr(outcome, measure)
    if value is None:
        raise InputError("Forgetting needs two phases or more, and each class's accuracy.")
    return value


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
