"""What an order is scored by. Here a class is a row of the matrix, and phases count from 0."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..errors import unknown

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

OBJECTIVES = ("sigma-min", "adjacent", "within-phase")
# Two values this close, relatively, differ by round-off alone.
TOLERANCE = 1e-12


def check_objective(objective: str) -> None:
    if objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)


def phase_shares(matrix: Floats, phases: Sequence[Ints], objective: str) -> list[float]:
    """Each phase's part of the value; lower means that similar classes are closer in the order.

    sigma-min (He et al., Eq. 4 and 5): the sum, over every class after the first phase, of its
    distance to the nearest class of an earlier phase.
    adjacent (EDGE's S, on distances): the mean distance over all pairs of classes in consecutive
    phases. A pair counts towards the later phase.
    within-phase: the sum of distances over unordered pairs inside a phase.
    """
    if objective == "within-phase":
        return [float(matrix[np.ix_(phase, phase)].sum()) / 2 for phase in phases]
    shares = [0.0]
    if objective == "adjacent":
        pairs = adjacent_pairs([len(phase) for phase in phases])
        for earlier, later in pairwise(phases):
            shares.append(float(matrix[np.ix_(earlier, later)].sum()) / pairs)
        return shares
    nearest = np.full(len(matrix), np.inf)
    for earlier, later in pairwise(phases):
        for row in earlier:
            np.minimum(nearest, matrix[row], out=nearest)
        shares.append(math.fsum(nearest[later]))
    return shares


def phase_weights(objective: str, sizes: Sequence[int]) -> Floats | None:
    """What a pair's distance counts for, by its two phases. sigma-min has no such form."""
    if objective == "sigma-min":
        return None
    if objective == "within-phase":
        return np.eye(len(sizes))
    return (np.eye(len(sizes), k=1) + np.eye(len(sizes), k=-1)) / max(1, adjacent_pairs(sizes))


def adjacent_pairs(sizes: Sequence[int]) -> int:
    return int(np.dot(sizes[:-1], sizes[1:]))


def spanning_tree(matrix: Floats, rows: Ints) -> tuple[Ints, Floats]:
    """The minimum spanning tree of `rows` (Prim): each edge's two rows, and its length."""
    ends, lengths = np.empty((len(rows) - 1, 2), dtype=np.int64), np.empty(len(rows) - 1)
    newest, outside = rows[0], rows[1:].copy()
    reach, via = np.full(len(outside), np.inf), outside.copy()
    for last in reversed(range(len(outside))):
        offered = matrix[newest][outside]
        via[offered < reach] = newest
        np.minimum(reach, offered, out=reach)
        closest = reach.argmin()
        newest = outside[closest]
        ends[last], lengths[last] = (via[closest], newest), reach[closest]
        outside[closest], reach[closest], via[closest] = outside[last], reach[last], via[last]
        outside, reach, via = outside[:last], reach[:last], via[:last]
    return ends, lengths


def lower_bound(matrix: Floats, rows: Ints, first_phase: int) -> float:
    """A sigma-min value that no order of `rows` can beat.

    The edges that sigma-min adds up form a forest with one tree for each class of the first
    phase. The lightest such forest is the minimum spanning tree without its longest edges.
    """
    return math.fsum(np.sort(spanning_tree(matrix, rows)[1])[: len(rows) - first_phase])
