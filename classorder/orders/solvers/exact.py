"""Solvers that prove their answer, where that is quick. Each returns None elsewhere."""

import math
from itertools import combinations

import numpy as np

from ..objectives import Ints
from .problem import FREE, Clock, Problem, arrival_of

MAX_ENUMERATED_PAIRS = 50_000_000  # orders times pairs of classes: nine classes always fit
MAX_MILP_VARIABLES = 20_000  # 200 classes in two halves
MAX_MILP_NODES = 200
MAX_RELAXATION_GAP = 0.02


def by_enumeration(problem: Problem) -> Ints | None:
    """The best of all orders."""
    matrix, free = problem.matrix, np.flatnonzero(problem.pinned == FREE)
    orders, unplaced = 1, len(free)
    for size in problem.free_sizes.tolist():
        orders, unplaced = orders * math.comb(unplaced, size), unplaced - size
        if orders > 1 and orders * matrix.size > MAX_ENUMERATED_PAIRS:
            return None

    arranged = np.zeros((1, 0), dtype=np.int16)  # each line: the phases of the free rows
    for phase, size in enumerate(problem.free_sizes.tolist()):
        if size:
            width = arranged.shape[1] + size
            blocks = []
            for places in combinations(range(width), size):
                blocks.append(np.full((len(arranged), width), phase, dtype=np.int16))
                blocks[-1][:, np.setdiff1d(range(width), places)] = arranged
            arranged = np.concatenate(blocks)
    phases = np.tile(problem.pinned.astype(np.int16), (orders, 1))
    phases[:, free] = arranged

    values = np.zeros(orders)
    for row, distances in enumerate(matrix):
        own = phases[:, [row]]
        if problem.weights is None:
            nearest = np.where(phases < own, distances, np.inf).min(axis=1)
            values += np.where(own[:, 0] > 0, nearest, 0)
        else:
            values += (problem.weights[own, phases] * distances).sum(axis=1)
    return arrival_of(phases[np.argmin(problem.sign * values)])


def by_milp(problem: Problem, known_cost: float, clock: Clock) -> Ints | None:
    """The best two-phase order under sigma-min, which is a p-median problem.

    y[i] is 1 if class i is in the first phase. z[j, r] is 1 if none of j's r + 1 nearest classes
    (itself first) is, and costs the step from that distance to the next:
    z[j, r] >= z[j, r - 1] - y[r-th nearest of j], with z[j, -1] = 1.
    """
    count, late = len(problem.matrix), problem.sizes[-1]
    if not problem.is_paper_objective or len(problem.sizes) != 2:
        return None
    if count * late > MAX_MILP_VARIABLES:
        return None
    from scipy import sparse
    from scipy.optimize import Bounds, LinearConstraint, milp

    # Among any `late` + 1 classes one is in the first phase, so farther ones never matter.
    ranked = np.argsort(problem.matrix - np.eye(count), axis=1, kind="stable")[:, : late + 1]
    steps = np.diff(np.take_along_axis(problem.matrix, ranked, axis=1), axis=1).ravel()
    cells = np.arange(count * late)
    opens = sparse.coo_array((np.ones(len(cells)), (cells, ranked[:, :-1].ravel())))
    chains = sparse.kron(sparse.eye(count), sparse.eye(late) - sparse.eye(late, k=-1))
    is_y = np.r_[np.ones(count), np.zeros(len(cells))]
    constraints = [
        LinearConstraint(sparse.hstack([opens, chains]), lb=(cells % late == 0).astype(float)),
        LinearConstraint(is_y[None], problem.sizes[0], problem.sizes[0]),
    ]
    lowest, highest = np.zeros(len(is_y)), np.ones(len(is_y))
    lowest[:count], highest[:count] = problem.pinned == 0, problem.pinned != 1
    # HiGHS stops at an absolute gap of 1e-6, so costs are scaled to make that negligible. A step
    # dearer than a known order is never taken, and capping it keeps the numbers well scaled.
    scale = 1e6
    costs = np.r_[np.zeros(count), np.minimum(steps / known_cost, 2) * scale]

    # Limits on work, not time, keep a seeded search repeatable. A weak relaxation means a long
    # proof, so it is tried first.
    for integrality in (0 * is_y, is_y):
        result = milp(
            costs,
            integrality=integrality.astype(int),
            bounds=Bounds(lowest, highest),
            constraints=constraints,
            options={"mip_rel_gap": 0, "node_limit": MAX_MILP_NODES, "time_limit": clock.left / 3},
        )
        if result.status != 0 or result.x is None or result.fun is None:
            return None
        first = result.x[:count]
        if np.allclose(first, np.rint(first), rtol=0, atol=1e-6):
            return arrival_of(1 - np.rint(first).astype(np.int64))
        if result.fun < (1 - MAX_RELAXATION_GAP) * scale:
            break
    return None
