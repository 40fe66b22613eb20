"""Reverse greedy search (He et al., Eq. 7) and its beam: fix the last phase first."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...progress import progress_bar
from ..objectives import Floats, Ints
from .medoids import improve_medoids, sklearn_extra_medoids
from .problem import FREE, Clock, Problem

# The k-medoids back ends, and how often each runs for one partial order and phase.
STARTS = {"builtin": 4, "sklearn-extra": 1}


@dataclass(frozen=True)
class _Partial:
    """The late phases' rows in order of arrival, their cost, and the rows still to place."""

    placed: Ints
    cost: float
    rows: Ints


def reverse_greedy(problem: Problem, beam: int, kmedoids: str, seed: int, clock: Clock) -> Ints:
    """The best arrival found. A beam may lose the greedy order on the way, so that runs too."""
    best = _search(problem, 1, kmedoids, seed, clock)
    if beam > 1 and clock.left and best.cost > problem.target:
        best = min(best, _search(problem, beam, kmedoids, seed, clock), key=lambda end: end.cost)
    return np.concatenate([best.rows, best.placed])


def _search(problem: Problem, width: int, kmedoids: str, seed: int, clock: Clock) -> _Partial:
    random = np.random.default_rng(seed)
    rows = np.arange(len(problem.matrix), dtype=np.int64)
    partials = [_Partial(rows[:0], 0.0, rows)]
    with progress_bar("Reverse greedy", len(problem.sizes) - 1) as advance:
        for phase in range(len(problem.sizes) - 1, 0, -1):
            # Partial orders that leave the same rows have the same future: one is enough.
            found: dict[bytes, _Partial] = {}
            starts = width * STARTS[kmedoids] // len(partials)
            for partial in partials:
                for longer in _extensions(problem, partial, phase, starts, kmedoids, random, clock):
                    key = longer.rows.tobytes()
                    if key not in found or longer.cost < found[key].cost:
                        found[key] = longer
                    if not clock.left:
                        break
                if not clock.left:
                    break
            partials = sorted(found.values(), key=lambda partial: partial.cost)
            if width > 1:
                partials.sort(key=lambda partial: _least_total(problem, partial))
            del partials[width:]
            advance(1)
    return partials[0]


def _least_total(problem: Problem, partial: _Partial) -> float:
    """The least that any completion costs. Ranking by cost alone would use up the close pairs."""
    nearest = np.sort(_to_neighbour(problem, partial.rows, 1))
    return partial.cost + math.fsum(nearest[: len(nearest) - problem.sizes[0]])


def _to_neighbour(problem: Problem, rows: Ints, rank: int) -> Floats:
    """Each row's distance to its `rank`-th nearest of `rows`, or to the end of its short list."""
    listed = problem.neighbours[rows]
    passed = (np.isin(listed, rows).cumsum(axis=1) < rank).sum(axis=1)
    chosen = listed[np.arange(len(rows)), np.minimum(passed, listed.shape[1] - 1)]
    distances: Floats = problem.matrix[rows, chosen]
    return distances


def _extensions(
    problem: Problem,
    partial: _Partial,
    phase: int,
    starts: int,
    kmedoids: str,
    random: np.random.Generator,
    clock: Clock,
) -> Iterator[_Partial]:
    """Ways to fill `phase`, each a local optimum of k-medoids from another start."""
    matrix, rows = problem.matrix, partial.rows
    for start in range(starts):
        kept = np.zeros(len(matrix), dtype=bool)
        if kmedoids == "sklearn-extra":
            seed = int(random.integers(2**32)) if start else None
            kept[sklearn_extra_medoids(matrix, rows, len(rows) - problem.sizes[phase], seed)] = True
        else:
            locked, surplus = problem.pinned != FREE, int(problem.free_sizes[phase])
            kept[rows] = problem.pinned[rows] != phase
            # Two classes that are each other's nearest cost the same to drop. Try first to keep
            # the one whose next neighbour is closer, since it will be cheaper to drop later.
            priority = random.random(len(rows)) if start else -_to_neighbour(problem, rows, 2)
            visits = rows[np.argsort(priority, kind="stable")]
            if start % 2:
                kept[visits[~locked[visits]][:surplus]] = False
                surplus = 0
            improve_medoids(
                matrix, problem.neighbours, visits, kept, locked, surplus, clock.left > 0
            )
        staying, leaving = rows[kept[rows]], rows[~kept[rows]]
        cost = math.fsum(matrix[row].min(where=kept, initial=np.inf) for row in leaving)
        yield _Partial(np.concatenate([leaving, partial.placed]), partial.cost + cost, staying)
