"""What a stress test asks, and what its search answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..datasets.dataset import DatasetRef
from ..measures import MEASURES
from ..orders.constraints.rules import Constraints
from ..orders.constraints.space import OrderSpace
from ..orders.order import Order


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
    constraints: Constraints | None = None
    gain: bool = False

    @property
    def sign(self) -> int:
        """1 where a higher value is better, else -1."""
        return 1 if self.gain else MEASURES[self.measure].sign

    @cached_property
    def space(self) -> OrderSpace:
        return OrderSpace(self.classes, self.sizes, self.constraints)

    @property
    def key(self) -> list[object]:
        """All of it but where the data lies."""
        rules = sorted(map(str, self.space.rules))
        return [self.classes, self.sizes, self.measure, rules, self.gain]

    def order(self, phases: Sequence[Sequence[str]], **origin: Any) -> Order:
        rules = {"constraints": self.constraints.to_dict()} if self.constraints else {}
        return Order(phases, self.dataset, origin | rules)

    def shuffle(self, seed: int) -> Order:
        return self.order(self.space.names(self.space.shuffles(1, seed)[0]), family="random")


@dataclass(frozen=True)
class Extremes:
    """The orders that a search settles on, with the values that it expects of them."""

    worst: Order
    best: Order
    worst_predicted: float | None = None
    best_predicted: float | None = None
    optimal: bool = False  # both are proved, on the search's split
    identical: bool = False  # proved: every order has the same value
