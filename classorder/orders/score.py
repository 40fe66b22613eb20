"""Score an order against a distance matrix, joined by class name."""

import math
from dataclasses import dataclass

import numpy as np

from ..datasets.names import rows_of
from ..distances.matrix import DistanceMatrix
from ..errors import InputError
from .constraints.rules import ConstraintsLike
from .objectives import TOLERANCE, Ints, check_objective, lower_bound, phase_shares
from .order import Order, Score


class OrderScore(Score):
    """A `Score` with each phase's part of the value."""

    per_phase: tuple[float, ...]

    def stored(self) -> Score:
        """The part that an order file keeps."""
        return Score(**self.model_dump(exclude={"per_phase"}))


@dataclass(frozen=True)
class RandomStanding:
    """An order among `draws` random ones; `percentile` of them score lower (ties count half)."""

    draws: int
    mean: float
    std: float
    percentile: float


def score_order(
    order: Order, distances: DistanceMatrix, *, objective: str = "sigma-min"
) -> OrderScore:
    """The order's value, its parts, and for sigma-min the lower bound and the gap to it.

    The matrix may hold more classes than the order; the others play no part.
    """
    check_objective(objective)
    rows = _rows(order, distances)
    shares = phase_shares(distances.distances, _split(rows, order), objective)
    value, bound, gap = math.fsum(shares), None, None
    if objective == "sigma-min":
        bound = lower_bound(distances.distances, rows, order.sizes[0])
        if value <= bound * (1 + TOLERANCE):
            bound, gap = value, 0.0
        elif bound > 0:
            gap = (value - bound) / bound
    return OrderScore(
        metric=distances.metric,
        proxy=distances.proxy,
        objective=objective,
        value=value,
        bound=bound,
        gap=gap,
        optimal=gap == 0 or len(order.phases) == 1,
        per_phase=tuple(shares),
    )


def rank_among_random(
    order: Order,
    distances: DistanceMatrix,
    *,
    objective: str = "sigma-min",
    seed: int = 0,
    constraints: ConstraintsLike | None = None,
) -> RandomStanding:
    """Compare the order with shuffles of its classes into the same phase sizes, under any rules."""
    check_objective(objective)
    by_name = np.argsort(order.classes)
    rows = _rows(order, distances)

    def value_of(arrival: Ints) -> float:
        return math.fsum(phase_shares(distances.distances, _split(arrival, order), objective))

    # Fewer draws for many classes, so that the answer stays quick.
    draws = 500 if len(rows) <= 200 else 50 if len(rows) <= 2000 else 10
    if constraints:
        from .constraints.space import OrderSpace  # imports numba

        drawn = OrderSpace(sorted(order.classes), order.sizes, constraints).shuffles(draws, seed)
        shuffles = list(rows[by_name][np.argsort(drawn, kind="stable")])
    else:
        random = np.random.RandomState(seed)
        shuffles = [random.permutation(rows[by_name]) for _ in range(draws)]
    own, values = value_of(rows), np.array([value_of(arrival) for arrival in shuffles])
    tied = np.isclose(values, own, rtol=TOLERANCE, atol=0)
    lower = np.sum((values < own) & ~tied) + np.sum(tied) / 2
    return RandomStanding(
        draws, float(values.mean()), float(values.std(ddof=1)), float(100 * lower / draws)
    )


def _rows(order: Order, distances: DistanceMatrix) -> Ints:
    rows = rows_of(order.classes, distances.classes, "The order, on the distance matrix")
    if len(set(rows)) < len(rows):
        raise InputError("The order spells one class of the matrix in two ways. List it once.")
    return np.array(rows, dtype=np.int64)


def _split(rows: Ints, order: Order) -> list[Ints]:
    return np.split(rows, np.cumsum(order.sizes[:-1], dtype=np.int64))
