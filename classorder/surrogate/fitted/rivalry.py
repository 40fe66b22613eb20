"""The model of a network: a class loses its images to the rivals that have arrived.

After phase t, a class c that came in phase a has the log odds of an error

    base[t, a] + stretch[t, a] * difficulty[c] + slope[t, a] * log(pressure),
    pressure = floor + sum over the other seen classes j, from phases k, of
               threat[j, c] * pull[t, k] * relation[k, a].

`threat` is how far j is taken for c, `pull` how far the learner favours phase k's classes after
phase t, and `relation` what it adds that j came with c, next to it or after it. A class has one
`difficulty` while it is new and another afterwards.
"""

from dataclasses import dataclass

import numpy as np

from ...orders.objectives import Floats, Ints
from .classwise import Array, Classwise, by_class, membership

SCREENED_PAIRS = 100


def correct(log_odds: Array) -> Array:
    share: Array = 0.5 - 0.5 * np.tanh(0.5 * log_odds)
    return share


@dataclass(frozen=True)
class Rivalry(Classwise):
    threat: Array
    pull: Array
    relation: Array
    base: Array
    slope: Array
    stretch: Array
    floor: float
    difficulty: Array  # (2, class): once old, and while new

    def accuracy(self, phase: Ints) -> Array:
        return self._under(self._pressure(phase, self._threats(phase)), phase)

    def worth(self, phase: Ints, measure: str, rows: Ints, places: Ints) -> Floats:
        """Its own accuracy is exact, and its effect on the others is to first order."""
        threats, shares, level, by_threats = self._around(phase, measure)
        moved = np.repeat(places[:, None], len(rows), 1)
        pressure = self._pressure(moved, threats[None, :, rows])
        above = self._under(pressure, moved, rows) - level[:, None]
        own = np.einsum("ta,atc->ac", shares[:, places], above) * self.weights[rows]
        worth: Floats = own + by_threats[places] @ self.threat[rows].T
        return worth

    def pair_costs(self, phase: Ints, measure: str) -> Floats:
        """Of the pairs whose threat is above what the two classes' other threats would suggest."""
        threats, shares, _, by_threats = self._around(phase, measure)
        count, chance = len(phase), np.array(self.sizes) / len(phase)
        usual = np.outer(self.threat.sum(1), self.threat.sum(0)) / self.threat.sum()
        special = self.threat * (self.threat > 1.25 * usual * count / (count - 1))
        rough = np.abs(special * (chance @ by_threats - by_threats[phase]))
        rival, harmed = np.divmod(np.argsort(-rough, axis=None)[:SCREENED_PAIRS], count)
        pairs, own = np.arange(len(rival)), phase[None, harmed]
        counted = shares[:, phase[harmed]] * self.weights[harmed]

        def points(places: Ints | int) -> Floats:
            moved = threats[:, harmed].astype(np.float64)
            moved[phase[rival], pairs] -= special[rival, harmed]
            moved[places, pairs] += special[rival, harmed]
            accuracy = self._under(self._pressure(own, np.maximum(moved[None], 0)), own, harmed)
            added: Floats = (counted * accuracy[0]).sum(0)
            return added

        costs = np.zeros((count, count))
        anywhere = chance @ np.array([points(at) for at in range(len(chance))])
        costs[rival, harmed] = anywhere - points(phase[rival])
        return costs

    def _threats(self, phase: Ints) -> Array:
        """The summed threat of each phase's classes to each class."""
        summed: Array = membership(phase, len(self.sizes)) @ self.threat
        return summed.reshape(len(phase), len(self.sizes), -1)

    def _pressure(self, phase: Ints, threats: Array) -> Array:
        return self.pull @ (threats * by_class(self.relation, phase)) + self.floor

    def _under(self, pressure: Array, phase: Ints, rows: Ints | slice = slice(None)) -> Array:
        is_new = phase[:, None] == np.arange(len(self.sizes))[:, None]
        old, new = self.difficulty[:, rows]
        log_odds = by_class(self.slope, phase) * np.log(pressure) + by_class(self.base, phase)
        return correct(log_odds + by_class(self.stretch, phase) * np.where(is_new, new, old))

    def _around(self, phase: Ints, measure: str) -> tuple[Array, Floats, Floats, Array]:
        """Of one order: its threats, shares and level, and the measure's slope by the threats."""
        orders = phase[None]
        threats = self._threats(orders)
        pressure = self._pressure(orders, threats)
        accuracy = self._under(pressure, orders)
        shares = self.shares(orders, accuracy, measure)[0]
        counted = shares[:, phase] * self.weights
        by_pressure = -counted * (accuracy * (1 - accuracy) / pressure)[0] * self.slope[:, phase]
        by_threats = ((self.pull.T @ by_pressure) * self.relation[:, phase]).astype(np.float32)
        return threats[0], shares, self.level(counted, accuracy[0], measure), by_threats
