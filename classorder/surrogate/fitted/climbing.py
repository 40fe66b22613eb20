"""The order that the model scores highest or lowest, among those that obey the constraints."""

from collections.abc import Collection

import numpy as np

from ...orders.constraints.moves import exchange
from ...orders.constraints.space import OrderSpace
from ...orders.objectives import Ints
from .target import Target

MAX_LISTED = 5_000  # up to this many orders are all scored
STEPS = 200
PHASES_A_STEP, CLASSES_A_STEP = 12, 256
MAX_WORK = 2e10  # steps x classes x phases^2; it cuts the steps only past some 300 phases


def climb(
    target: Target,
    space: OrderSpace,
    sign: int,
    start: Ints,
    avoid: Collection[bytes],
    random: np.random.Generator,
) -> Ints:
    """The order found with the highest `sign` x score. It is one to `avoid` only if all are.

    Each step ranks swaps by their first-order gain, scores a few batches of the best exactly, and
    takes the best batch. At a local optimum it shakes the best order so far and climbs again.
    """
    if space.listed is not None and len(space.listed) <= MAX_LISTED:
        orders = space.listed.astype(np.int64)
        ranked = orders[np.argsort(-sign * target.scores(orders), kind="stable")]
        first: Ints = next((one for one in ranked if one.tobytes() not in avoid), ranked[0])
        return first

    best, best_score = start, -np.inf
    phase, score, failures = start, sign * target.scores(start[None])[0], 0
    patience = 1 + max(len(start) // CLASSES_A_STEP, len(space.sizes) // PHASES_A_STEP) * 3
    for _ in range(int(np.clip(MAX_WORK / len(start) / len(space.sizes) ** 2, 20, STEPS))):
        if failures < patience:
            trials = _promising(target, space, sign, phase, random)
        else:
            trials, score = _shaken(space, best, random)[None], -np.inf
        scores = sign * target.scores(trials)
        for trial, own in zip(trials, scores, strict=True):
            if own > best_score and trial.tobytes() not in avoid:
                best, best_score = trial, own
        if scores.max() > score + 1e-6:
            phase, score, failures = trials[scores.argmax()], scores.max(), 0
        else:
            failures += 1
    return best


def _promising(
    target: Target, space: OrderSpace, sign: int, phase: Ints, random: np.random.Generator
) -> Ints:
    """The order after its best 1, 2, 4... swaps together, and after a few single ones."""
    places = np.sort(random.permutation(len(space.sizes))[:PHASES_A_STEP])
    rows = random.permutation(np.flatnonzero(np.isin(phase, places)))[:CLASSES_A_STEP]
    worth, here = sign * target.worth(phase, rows, places), np.searchsorted(places, phase[rows])
    moved = worth[here] - worth[here, np.arange(len(rows))]  # [x, y]: y goes to the phase of x
    there = phase[rows, None]
    allowed = (space.links.lowest[rows] <= there) & (there <= space.links.highest[rows])
    gains = np.where(allowed & allowed.T & (there < there.T), moved + moved.T, -np.inf)

    trials, batch, used, swaps = [], phase.copy(), set[int](), 0
    singles = 8 if len(phase) <= CLASSES_A_STEP else 0
    for place in np.argsort(-gains, axis=None, kind="stable")[: 16 * len(rows)].tolist():
        x, y = divmod(place, len(rows))
        if gains[x, y] == -np.inf or (gains[x, y] <= 0 and not singles):
            break
        if singles and _swap(space, single := phase.copy(), rows[x], rows[y], random):
            trials.append(single)
            singles -= 1
        if x not in used and y not in used and _swap(space, batch, rows[x], rows[y], random):
            used.update((x, y))
            swaps += 1
            if swaps.bit_count() == 1:
                trials.append(batch.copy())
    return np.array([*trials, batch])


def _shaken(space: OrderSpace, phase: Ints, random: np.random.Generator) -> Ints:
    """The order with a few classes or two whole phases swapped, or now and then a shuffle."""
    kind, phase = random.random(), phase.copy()
    if kind < 0.15:
        fresh: Ints = space.shuffles(1, random)[0]
        return fresh
    if kind < 0.5:
        two = random.choice(len(space.sizes), 2, replace=False)
        pairs = zip(*(random.permutation(np.flatnonzero(phase == at)) for at in two), strict=False)
    else:
        pairs = zip(*random.integers(len(phase), size=(2, random.integers(3, 10))), strict=True)
    for one, other in pairs:
        _swap(space, phase, one, other, random)
    return phase


def _swap(
    space: OrderSpace, phase: Ints, one: int, other: int, random: np.random.Generator
) -> bool:
    """Swap two classes in place, with any others that the rules tie to them. False if forbidden."""
    pairs, count = np.array([[one], [other]]), 1
    if space.rules:  # without any, nothing needs compiling
        pairs = np.empty((2, len(phase)), np.int64)
        count = exchange(space.links, phase, one, other, random, pairs)
    phase[pairs[:, :count]] = phase[pairs[::-1, :count]]
    return count > 0
