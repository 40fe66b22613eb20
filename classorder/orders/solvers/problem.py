"""What the solvers work on. An `arrival` lists the matrix's rows from the first to the last."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...datasets.names import rows_of
from ...distances.matrix import DistanceMatrix
from ..constraints.moves import compiled
from ..constraints.space import OrderSpace
from ..objectives import TOLERANCE, Floats, Ints, lower_bound, phase_shares

FREE = -1
NEIGHBOURS = 16  # the length of each class's short list


@dataclass(frozen=True)
class Problem:
    """Put the rows of `matrix` into one of the orders of `space`, at the least cost.

    The cost is `sign` times the value. Without `weights` the value is sigma-min; with them it is
    the sum, over pairs of classes, of their distance times `weights[phase of one, of the other]`.
    """

    matrix: Floats
    space: OrderSpace
    weights: Floats | None = None
    sign: float = 1.0

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.space.sizes

    @cached_property
    def pinned(self) -> Ints:
        """Each row's fixed phase, or FREE."""
        return np.where(self.space.fixed, self.space.links.lowest, FREE)

    @property
    def is_ruled(self) -> bool:
        """Whether rules bind any row that is not pinned."""
        return len(self.space.ruled) > 0

    @property
    def is_paper_objective(self) -> bool:
        return self.weights is None and self.sign > 0

    @cached_property
    def phase_at(self) -> Ints:
        """The phase of each position."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.int64), self.sizes)

    @cached_property
    def free_sizes(self) -> Ints:
        """The places in each phase that no pin takes."""
        taken = np.bincount(self.pinned[self.pinned != FREE], minlength=len(self.sizes))
        return np.array(self.sizes, dtype=np.int64) - taken

    @cached_property
    def target(self) -> float:
        """A cost that proves an order optimal; minus infinity if none is known."""
        if not self.is_paper_objective:
            return -math.inf
        rows = np.arange(len(self.matrix), dtype=np.int64)
        return lower_bound(self.matrix, rows, self.sizes[0]) * (1 + TOLERANCE)

    @cached_property
    def neighbours(self) -> Ints:
        return nearest_neighbours(self.matrix, min(NEIGHBOURS, len(self.matrix) - 1))

    def split(self, arrival: Ints) -> list[Ints]:
        return np.split(arrival, np.cumsum(self.sizes[:-1], dtype=np.int64))

    def cost(self, arrival: Ints) -> float:
        if self.weights is None:
            value = math.fsum(phase_shares(self.matrix, self.split(arrival), "sigma-min"))
        else:
            phase = self.phase_at[np.argsort(arrival)]
            rows = zip(self.matrix, phase, strict=True)
            value = math.fsum(row @ self.weights[own, phase] for row, own in rows) / 2
        return self.sign * value

    def to_phase(self, arrival: Ints) -> Floats:
        """For each phase, every row's summed distance to it."""
        sums = np.zeros((len(self.sizes), len(arrival)))
        for row, phase in zip(arrival, self.phase_at, strict=True):
            sums[phase] += self.matrix[row]
        return sums

    def random_arrival(self, random: np.random.Generator) -> Ints:
        return arrival_of(self.space.shuffles(1, random)[0])


def rows_by_name(distances: DistanceMatrix, names: Iterable[str]) -> tuple[list[str], Floats]:
    """The sorted names and their matrix, so that a file's row order cannot sway a search."""
    classes = sorted(names)
    if tuple(classes) == distances.classes:
        return classes, distances.distances
    rows = rows_of(classes, distances.classes, "The distance matrix")
    matrix = distances.distances[np.ix_(rows, rows)]
    matrix.flags.writeable = False  # like the original, or numba would compile everything twice
    return classes, matrix


def arrival_of(phase: Ints) -> Ints:
    """The arrival that gives each row its phase."""
    return np.argsort(phase, kind="stable").astype(np.int64)


class Clock:
    """The time left of a limit, which may be None."""

    def __init__(self, limit: float | None) -> None:
        self.limited = limit is not None
        # The last twentieth is kept for scoring the result and writing it.
        self._end = math.inf if limit is None else time.monotonic() + 0.95 * limit

    @property
    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())


@compiled
def nearest_neighbours(matrix: Floats, count: int) -> Ints:
    """Each row's `count` nearest other rows, nearest first. Ties go to the lower row."""
    nearest = np.empty((len(matrix), count), np.int64)
    for row in range(len(matrix)):
        filled = 0
        for other in range(len(matrix)):
            if other == row:
                continue
            place, filled = filled, min(filled + 1, count)
            while place > 0 and matrix[row, other] < matrix[row, nearest[row, place - 1]]:
                if place < count:
                    nearest[row, place] = nearest[row, place - 1]
                place -= 1
            if place < count:
                nearest[row, place] = other
    return nearest
