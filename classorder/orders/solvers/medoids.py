"""One step of reverse greedy search: k-medoids (He et al., Eq. 7).

Of `rows`, keep those that leave the least sum of distances from each row to its nearest kept one.
"""

import warnings
from typing import Any

import numpy as np

from ...errors import InputError
from ..objectives import Flags, Floats, Ints
from .kernels import compiled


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
