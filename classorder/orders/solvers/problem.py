"""What the solvers work on. An `arrival` lists the matrix's rows from the first to the last."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...datasets.names import match_names
from ...distances.matrix import DistanceMatrix
from ..objectives import TOLERANCE, Floats, Ints, lower_bound, phase_shares

FREE = -1
NEIGHBOURS = 16  # the length of each class's short list


@dataclass(frozen=True)
class Problem:
    """Put the rows of `matrix` into phases of `sizes` at the least cost.

    The cost is `sign` times the value. Without `weights` the value is sigma-min; with them it is
    the sum, over pairs of classes, of their distance times `weights[phase of one, of the other]`.
    `pinned` holds each row's fixed phase, or FREE.
    """

    matrix: Floats
    sizes: tuple[int, ...]
    pinned: Ints
    weights: Floats | None = None
    sign: float = 1.0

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
        from .kernels import nearest_neighbours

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

    def random_arrival(self, random: np.random.Generator) -> Ints:
        phase = self.pinned.copy()
        places = np.repeat(np.arange(len(self.sizes)), self.free_sizes)
        phase[phase == FREE] = random.permutation(places)
        return arrival_of(phase)


def rows_by_name(distances: DistanceMatrix, names: Iterable[str]) -> tuple[list[str], Floats]:
    """The sorted names and their matrix, so that a file's row order cannot sway a search."""
    classes = sorted(names)
    if tuple(classes) == distances.classes:
        return classes, distances.distances
    row_of = {name: row for row, name in enumerate(distances.classes)}
    rows = [row_of[name] for name in match_names(classes, row_of, "The distance matrix")]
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
