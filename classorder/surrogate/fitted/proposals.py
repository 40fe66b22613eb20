"""Which orders to train next. Each round depends only on the seed and the rounds before it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ...distances.matrix import DistanceMatrix
from ...orders.constraints.moves import exchange
from ...orders.constraints.space import OrderSpace
from ...orders.objectives import Ints
from ...orders.order import Order
from .classwise import Layout, Observed
from .target import Target

SHUFFLES = 4  # in the first round
DRAWS, MAX_PAIRS = 300, 3_000_000  # that each is chosen among; and their pairs of classes
_PROPOSE, _REPLACE, _FINISH = range(3)

MAX_LISTED = 5_000  # up to this many orders are all scored
STEPS = 200
PHASES_A_STEP, CLASSES_A_STEP = 12, 256
MAX_WORK = 2e10  # steps x classes x phases^2; it cuts the steps only past some 300 phases


@dataclass(frozen=True)
class Proposal:
    order: Order
    aim: str  # shuffle, worst, best, or the family of a guide's order


@dataclass(frozen=True)
class Extreme:
    order: Order
    predicted: float  # on the split of the search's runs


@dataclass(frozen=True)
class Search:
    space: OrderSpace
    measure: str
    seed: int
    distances: DistanceMatrix | None = None

    def propose(self, number: int, runs: Sequence[Observed]) -> list[Proposal]:
        """Round `number`, from 0, given the runs of all earlier rounds, the most useful first."""
        random = self._random(_PROPOSE, number)
        if not runs:
            return [Proposal(self._order(one), "shuffle") for one in self._shuffles(random)]
        _, worst, best = self._ends(runs, random, untried=True)
        return [Proposal(self._order(worst), "worst"), Proposal(self._order(best), "best")]

    def replacement(self, number: int, index: int, attempt: int) -> Proposal:
        """A shuffle in place of a run that failed, since its order may have been at fault."""
        random = self._random(_REPLACE, number, index, attempt)
        return Proposal(self._order(self.space.shuffles(1, random)[0]), "shuffle")

    def extremes(self, runs: Sequence[Observed]) -> tuple[Extreme, Extreme]:
        """The worst and the best order by the model of all runs. They differ if any two do."""
        target, worst, best = self._ends(runs, self._random(_FINISH, len(runs)), untried=False)
        low, high = target.values(np.array([worst, best])).tolist()
        return Extreme(self._order(worst), low), Extreme(self._order(best), high)

    def _ends(
        self, runs: Sequence[Observed], random: np.random.Generator, *, untried: bool
    ) -> tuple[Target, Ints, Ints]:
        layout = Layout(self.space.classes, self.space.sizes)
        target = Target.fit(layout, runs, self.measure, self.distances)
        tried = np.array([layout.phase_of(run.outcome.phases) for run in runs])
        avoid = {phase.tobytes() for phase in tried} if untried else set()
        # The user's own runs may break the rules, and a climb obeys them only if its start does.
        allowed = [not self.space.constraints.broken_by(self._order(phase)) for phase in tried]
        starts = tried[allowed] if any(allowed) else self.space.shuffles(1, random)
        scores = target.scores(starts)
        lowest, highest = starts[scores.argmin()], starts[scores.argmax()]
        worst = climb(target, self.space, -1, lowest, avoid, random)
        best = climb(target, self.space, 1, highest, {*avoid, worst.tobytes()}, random)
        return target, worst, best

    def _shuffles(self, random: np.random.Generator) -> Ints:
        """Each is the one, of many, that puts most pairs of classes in a relation not yet seen."""
        classes = len(self.space.classes)
        draws = int(np.clip(MAX_PAIRS // classes**2, 1, DRAWS))
        seen, chosen = np.zeros((2, classes, classes)), []
        for _ in range(SHUFFLES):
            drawn = self.space.shuffles(draws, random)
            rival, own = drawn[:, None, :, None], drawn[:, None, None, :]
            related = np.concatenate([rival > own, rival == own], 1)
            best = np.einsum("drjc,rjc->d", related, 0.25**seen).argmax()
            seen += related[best]
            chosen.append(drawn[best])
        return np.array(chosen)

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed % 2**64, *purpose])

    def _order(self, phase: Ints) -> Order:
        return Order(self.space.names(phase))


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
