"""Solvers that prove their answer, where that is quick. Each returns None elsewhere."""

import numpy as np

from ..constraints.moves import EARLIER, TOGETHER
from ..objectives import Ints
from .problem import Clock, Problem, arrival_of

MAX_MILP_VARIABLES = 20_000  # 200 classes in two halves
MAX_MILP_NODES = 200
MAX_RELAXATION_GAP = 0.02


def by_enumeration(problem: Problem) -> Ints | None:
    """The best of all orders."""
    if (phases := problem.space.listed) is None:
        return None
    values = np.zeros(len(phases))
    for row, distances in enumerate(problem.matrix):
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
    rules = problem.space.links
    if len(rules.links):
        ones, (others, kinds) = np.repeat(np.arange(count), np.diff(rules.start)), rules.links.T
        # Two linked rows' y are equal, or add up to 1. `before` also says which is the 1.
        y = sparse.eye(count, len(is_y), format="csr")
        sums = y[ones] + sparse.diags(np.where(kinds == TOGETHER, -1.0, 1.0)) @ y[others]
        total = (kinds != TOGETHER).astype(float)
        constraints.append(LinearConstraint(sums, total, total))
        constraints.append(LinearConstraint(y[ones], lb=(kinds == EARLIER).astype(float)))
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
            options={"mip_rel_gap": 0, "node_limit": MAX_MILP_NODES, "time_limit": clock.left},
        )
        if result.status != 0 or result.x is None or result.fun is None:
            return None
        first = result.x[:count]
        if np.allclose(first, np.rint(first), rtol=0, atol=1e-6):
            return arrival_of(1 - np.rint(first).astype(np.int64))
        if result.fun < (1 - MAX_RELAXATION_GAP) * scale:
            break
    return None
