"""Reverse greedy search (He et al., Eq. 7) and its beam: k-medoids fixes the last phase first."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError
from ...progress import progress_bar
from ..constraints.moves import compiled
from ..objectives import Flags, Floats, Ints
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


@compiled
def improve_medoids(
    matrix: Floats,
    neighbours: Ints,
    rows: Ints,
    kept: Flags,
    locked: Flags,
    surplus: int,
    swap: bool,
) -> None:
    """Drop the `surplus` cheapest medoids from `kept`, then swap until no swap helps.

    The medoids leave the least sum of distances from each of `rows` to its nearest one.
    `kept` and `locked` cover the whole matrix. Ties go to the earlier of `rows`. One pass over
    the rows prices a candidate against every medoid (Schubert and Rousseeuw's FastPAM1).
    """
    first, second = np.full(len(matrix), -1), np.full(len(matrix), -1)
    near, next_near = np.empty(len(matrix)), np.empty(len(matrix))
    change = np.empty(len(matrix))
    left, joined, turn = -1, -1, 0
    while True:
        # Bring each row's two nearest medoids up to date.
        total = 0.0
        for row in rows:
            if first[row] == left or second[row] == left or (
                joined >= 0 and matrix[joined, row] < next_near[row]
            ):  # fmt: skip
                _two_nearest(matrix, neighbours, rows, kept, row, first, second, near, next_near)
            total += near[row]

        left, joined = -1, -1
        for _ in range(1 if surplus else len(rows) if swap else 0):
            candidate, saving = -1, 0.0
            if not surplus:
                candidate, turn = rows[turn], (turn + 1) % len(rows)
                if kept[candidate] or locked[candidate]:
                    continue
            for row in rows:
                change[row] = 0.0
            for row in rows:
                offered = np.inf if surplus else matrix[candidate, row]
                if offered < near[row]:
                    saving += near[row] - offered
                else:
                    change[first[row]] += min(offered, next_near[row]) - near[row]
            least = np.inf if surplus else saving - 1e-12 * (total + saving)
            for row in rows:
                if kept[row] and not locked[row] and change[row] < least:
                    least, left, joined = change[row], row, candidate
            if left >= 0:
                break
        if left < 0:
            return
        kept[left] = False
        if surplus:
            surplus -= 1
        else:
            kept[joined] = True


def sklearn_extra_model() -> Any:
    try:
        from sklearn_extra.cluster import KMedoids
    except (ImportError, ValueError) as error:  # ValueError: it was built for another numpy
        raise InputError(
            "--kmedoids sklearn-extra needs scikit-learn-extra, which works only under numpy 1 "
            f"(this is {np.__version__}). In an environment of its own, run: pip install "
            "'.[sklearn-extra]' in a clone. Or leave the option out, for the built-in k-medoids."
        ) from error
    return KMedoids


def sklearn_extra_medoids(matrix: Floats, rows: Ints, keep: int, seed: int | None) -> Ints:
    """The medoids by scikit-learn-extra's PAM: from its own start, or with `seed` a random one."""
    model = sklearn_extra_model()(
        keep,
        metric="precomputed",
        method="pam",  # the default method stops far from the optimum
        init="build" if seed is None else "random",
        max_iter=10 * len(rows),
        random_state=seed,
    )
    with warnings.catch_warnings():
        # It warns that one medoid needs no swaps.
        warnings.filterwarnings("ignore", "n_clusters should be larger")
        model.fit(matrix[np.ix_(rows, rows)])
    # With duplicate classes it may name a medoid twice; any other row then does as well.
    chosen = dict.fromkeys([*model.medoid_indices_, *range(len(rows))])
    return rows[list(chosen)[:keep]]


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


@compiled
def _two_nearest(
    matrix: Floats,
    neighbours: Ints,
    rows: Ints,
    kept: Flags,
    row: int,
    first: Ints,
    second: Ints,
    near: Floats,
    next_near: Floats,
) -> None:
    one, two = row if kept[row] else -1, -1
    to_one, to_two = 0.0 if kept[row] else np.inf, np.inf
    # The short list nearly always holds both; all rows are the fallback.
    for candidates in (neighbours[row], rows):
        for other in candidates:
            if kept[other] and other != one:
                distance = matrix[row, other]
                if distance < to_one:
                    one, to_one, two, to_two = other, distance, one, to_one
                elif distance < to_two:
                    two, to_two = other, distance
        if two >= 0:
            break
    first[row], second[row], near[row], next_near[row] = one, two, to_one, to_two
