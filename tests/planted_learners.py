"""Learners whose accuracy is a known formula of the order, and not of the model's own form."""

from dataclasses import dataclass

import numpy as np

from classorder.learners.outcome import Outcome
from classorder.measures import forgetting
from classorder.orders.constraints.space import OrderSpace
from classorder.surrogate.fitted.classwise import Layout, Observed
from classorder.surrogate.fitted.proposals import Search

HARMS = {
    "later": lambda rival, own: rival > own,
    "together": lambda rival, own: rival == own,
    "next": lambda rival, own: rival == own + 1,
    "seen": lambda rival, own: rival >= 0,
}


@dataclass
class Planted:
    """A class has its ease, less `harm` points for each seen rival that stands to it as `when`."""

    sizes: tuple[int, ...]
    ease: np.ndarray
    pairs: list[tuple[int, int]]  # (harmed, rival)
    when: str = "later"
    harm: float = 30.0
    decay: float = 2.0  # points a phase
    noise: float = 2.0
    reports: str = "per_class"  # or "confusion", or "curve"

    @classmethod
    def drawn(cls, seed, sizes, ease=0.0, pairs=0, **options):
        random, count = np.random.default_rng(seed), sum(sizes)
        chosen = random.permutation(count)[: 2 * pairs].reshape(-1, 2).tolist()
        return cls(sizes, 75 + random.uniform(-ease, ease, count), [*map(tuple, chosen)], **options)

    @property
    def classes(self):
        return tuple(f"c{row:04}" for row in range(len(self.ease)))

    def space(self, constraints=None):
        return OrderSpace(self.classes, self.sizes, constraints)

    def phase_of(self, order):
        return Layout(self.classes, self.sizes).phase_of(order.phases)

    def table(self, phase):
        """By (order, phase, class), with NaN for the unseen."""
        now, phase = np.arange(len(self.sizes))[:, None], phase[:, None]
        table = self.ease - self.decay * (now - phase)
        for own, rival in self.pairs:
            harms = HARMS[self.when](phase[..., rival], phase[..., own])
            table[..., own] -= self.harm * (harms & (phase[..., rival] <= now.T))
        return np.where(phase <= now, table, np.nan)

    def truth(self, phase, measure="average_accuracy"):
        curve = np.nanmean(self.table(np.atleast_2d(phase)), 2)
        return curve.mean(1) if measure == "average_accuracy" else curve[:, -1]

    def range(self, measure="average_accuracy", constraints=None):
        """Over all orders, so it needs few classes."""
        return np.ptp(self.truth(self.space(constraints).listed, measure))

    def outcome(self, order, seed):
        phase, names = self.phase_of(order), self.classes
        table = self.table(phase[None])[0]
        luck = np.random.default_rng(seed).normal(0, self.noise, table.shape)
        table = (table + luck).clip(0, 100)
        report = {"phases": order.phases, "accuracy": np.nanmean(table, 1).tolist()}
        if self.reports == "curve":
            return Outcome(**report)
        report["per_class"] = [
            {names[row]: values[row] for row in np.flatnonzero(phase <= now)}
            for now, values in enumerate(table.tolist())
        ]
        report["forgetting"] = forgetting(
            [[row[phase == at].mean() for at in range(now + 1)] for now, row in enumerate(table)]
        )
        if self.reports == "confusion":
            report["confusion"] = self.confusion(phase, table[-1], seed)
        return Outcome(**report)

    def confusion(self, phase, final, seed):
        """Of 100 images a class. A harmful rival takes its share, and any class the rest."""
        random, names = np.random.default_rng([seed, 1]), self.classes
        odds = (1 - np.eye(len(names))) * (100 - self.ease[:, None]) / (len(names) - 1)
        for own, rival in self.pairs:
            odds[own, rival] += self.harm * HARMS[self.when](phase[rival], phase[own])
        right = np.round(final).astype(int)
        counts = random.multinomial(100 - right, odds / odds.sum(1, keepdims=True)) + np.diag(right)
        return {
            name: {names[guess]: int(row[guess]) for guess in np.flatnonzero(row)}
            for name, row in zip(names, counts, strict=True)
        }


def searched(learner, measure="average_accuracy", seed=0, budget=8, baseline=None, **options):
    """The runs of a whole search, and its worst and best order."""
    space = learner.space(options.pop("constraints", None))
    search, runs, number = Search(space, measure, seed, **options), [], 0
    while len(runs) < budget:
        for proposal in search.propose(number, tuple(runs))[: budget - len(runs)]:
            own_seed = 1000 * seed + len(runs)
            other = baseline and baseline.outcome(proposal.order, own_seed + 500)
            outcome = learner.outcome(proposal.order, own_seed)
            runs.append(Observed(outcome, other, proposal.aim == "shuffle"))
        number += 1
    return runs, *search.extremes(runs)
