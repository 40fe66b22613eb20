"""Which orders to train next. Each round depends only on the seed and the rounds before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...distances.matrix import DistanceMatrix
from ...orders.constraints.space import OrderSpace
from ...orders.objectives import Ints
from ...orders.order import Order
from .climbing import climb
from .observed import Layout, Observed
from .target import Target

SHUFFLES = 4  # in the first round
DRAWS, MAX_PAIRS = 300, 3_000_000  # that each is chosen among; and their pairs of classes
_PROPOSE, _REPLACE, _FINISH = range(3)


@dataclass(frozen=True)
class Proposal:
    order: Order
    aim: Literal["shuffle", "worst", "best"]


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
        scores = target.scores(tried)
        worst = climb(target, self.space, -1, tried[scores.argmin()], avoid, random)
        best = climb(
            target, self.space, 1, tried[scores.argmax()], {*avoid, worst.tobytes()}, random
        )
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
