"""What a stress test asks, and what its search answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..datasets.reference import DatasetRef
from ..learners.outcome import Outcome
from ..orders.order import Order
from ..orders.phases import cut


@dataclass(frozen=True)
class Question:
    """Among the orders of these classes in these phases, where is the measure worst and best?

    A run's *value* is its measure, or with a baseline its gain, which is positive where the
    learner does better. So a higher value is a better one, except for plain forgetting.
    """

    dataset: DatasetRef | None
    classes: tuple[str, ...]
    sizes: tuple[int, ...]
    measure: str = "average_accuracy"
    constraints: Any = None
    gain: bool = False

    @property
    def sign(self) -> int:
        """1 where a higher value is better, else -1."""
        return -1 if self.measure == "forgetting" and not self.gain else 1

    def value(self, outcome: Outcome, baseline: Outcome | None = None) -> float:
        own = float(getattr(outcome, self.measure))
        if baseline is None:
            return own
        other = float(getattr(baseline, self.measure))
        return other - own if self.measure == "forgetting" else own - other

    def order(self, phases: Sequence[Sequence[str]], **origin: Any) -> Order:
        return Order(phases, self.dataset, origin)

    def shuffle(self, seed: int) -> Order:
        labels = np.random.default_rng(seed).permutation(len(self.classes))
        return self.order(cut([self.classes[label] for label in labels], self.sizes))


@dataclass(frozen=True)
class Extremes:
    """The orders that a search settles on, with the values that it expects of them."""

    worst: Order
    best: Order
    worst_predicted: float
    best_predicted: float
    worst_optimal: bool = False  # proved on the search's split
    best_optimal: bool = False
    identical: bool = False  # proved: every order has the same value
