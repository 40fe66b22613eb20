"""A model of few, sharp effects: a class loses points once a certain rival has arrived.

    accuracy[t, c] = base[t, a] + ease[c] + sum over seen rivals j and relations r of
                     harm[r, j, c] * relation[r, k, a]

A relation is "after it", "with it" and so on. Each class has a few such effects at most, and `harm`
is their posterior mean, by the sum of single effects (Wang, Sarkar, Carbonetto and Stephens 2020).
So where the runs cannot tell two rivals apart, each gets a share, and the next runs decide.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...learners.outcome import Outcome
from ...orders.objectives import Floats, Ints
from .classwise import Array, Classwise, Layout, by_class, membership, terms_of

EFFECTS = 3  # for one class
SWEEPS = 12
SIZE, SIZE_DOUBT = -0.15, 0.15  # the prior's mean and deviation of an effect, in accuracy
MUTUAL = 0.3  # the prior chance that a class's rival is one that it harms itself
LEAST_NOISE = 0.005


@dataclass(frozen=True)
class Harms(Classwise):
    base: Array
    ease: Array
    relation: Array
    harm: Array

    def accuracy(self, phase: Ints) -> Array:
        members, lost = membership(phase, len(self.sizes)), by_class(0 * self.base, phase)
        for relation, harm in zip(self.relation, self.harm, strict=True):
            lost += (members @ harm).reshape(lost.shape) * by_class(relation, phase)
        accuracy: Array = by_class(self.base, phase) + self.ease + lost.cumsum(1)
        return accuracy

    def worth(self, phase: Ints, measure: str, rows: Ints, places: Ints) -> Floats:
        accuracy = self.accuracy(phase[None])
        shares = self.shares(phase[None], accuracy, measure)[0]
        level = self.level(shares[:, phase] * self.weights, accuracy[0], measure)
        members, shares_at = membership(phase[None], len(self.sizes)), shares[:, places]
        own = (shares_at * (self.base[:, places] - level[:, None])).sum(0)[:, None]
        own = own + np.outer(shares_at.sum(0), self.ease[rows])
        on_others = np.zeros(own.shape)
        for points, harm in zip(self._points(shares), self.harm, strict=True):
            own += points[:, places].T @ (members @ harm)[:, rows]
            on_others += (points[places][:, phase] * self.weights) @ harm[rows].T
        worth: Floats = own * self.weights[rows] + on_others
        return worth

    def pair_costs(self, phase: Ints, measure: str) -> Floats:
        shares = self.shares(phase[None], self.accuracy(phase[None]), measure)[0]
        points = self._points(shares)[:, :, phase]
        anywhere = np.average(points, 1, self.sizes, keepdims=True)
        costs: Floats = ((anywhere - points[:, phase]) * self.harm).sum(0) * self.weights
        return costs

    def _points(self, shares: Floats) -> Floats:
        """By (r, k, a): what a harm of 1 adds to the measure, from its rival's arrival on."""
        points: Floats = self.relation * shares[::-1].cumsum(0)[::-1]
        return points


def fit_harms(layout: Layout, outcomes: Sequence[Outcome]) -> Harms:
    """It needs each class's accuracy."""
    phase = np.array([layout.phase_of(outcome.phases) for outcome in outcomes])
    accuracy = np.array([layout.per_class(outcome) for outcome in outcomes], np.float32)
    known, accuracy = (~np.isnan(accuracy)).astype(np.float32), np.nan_to_num(accuracy)
    classes, cells = len(layout.classes), np.maximum(known.sum((0, 1)), 1)
    members, relation = membership(phase, len(layout.sizes)), _relations(len(layout.sizes))
    related = [by_class(table, phase) for table in relation]

    def centred(values: Array) -> Array:
        """Less each class's mean, which its ease takes."""
        rest: Array = known * (values - (known * values).sum((0, 1)) / cells)
        return rest

    def summed(values: Array) -> Array:
        """By (r, j, c): the sum over the cells in which that effect would show."""
        onward = values[:, ::-1].cumsum(1)[:, ::-1]
        return np.array([members.T @ (onward * own).reshape(-1, classes) for own in related])

    def lost(harm: Array) -> Array:
        parts = zip(related, harm, strict=True)
        arriving: Array = np.sum([(members @ one).reshape(at.shape) * at for at, one in parts], 0)
        return arriving.cumsum(1)

    tables = terms_of(layout.sizes)["base"].tables
    design = np.array([centred(by_class(table, phase)).ravel() for table in tables], np.float64)
    to_terms = np.linalg.solve(design @ design.T + 0.1 * np.eye(len(design)), design)
    shown = summed(known)
    information = shown - shown**2 / cells
    suspects = _suspects(layout, outcomes)

    harm = np.zeros((EFFECTS, *shown.shape), np.float32)
    effects = np.zeros((EFFECTS, *accuracy.shape), np.float32)
    included = np.zeros((EFFECTS, classes, classes), np.float32)
    chance = np.full(len(relation), 0.3 / len(relation), np.float32)  # of an effect of each kind
    for _ in range(SWEEPS):
        rest = centred(accuracy - effects.sum(0))
        terms = to_terms @ rest.ravel()
        rest -= (terms @ design).reshape(rest.shape)
        noise = max(np.square(rest).sum() / max(known.sum() - classes, 1), LEAST_NOISE**2)
        precision = information / noise + SIZE_DOUBT**-2
        returned = MUTUAL * included.max(0).T
        rivals = returned + suspects * np.maximum(1 - returned.sum(0), 0)
        odds = chance[:, None, None] / (1 - chance.sum()) * rivals / np.sqrt(precision) / SIZE_DOUBT
        found = np.zeros(len(relation), np.float32)
        for one in range(EFFECTS):
            rest += centred(effects[one])
            size = (summed(rest) / noise + SIZE / SIZE_DOUBT**2) / precision
            evidence = (size**2 * precision - (SIZE / SIZE_DOUBT) ** 2) / 2
            top = np.maximum(evidence.max((0, 1)), 0)
            belief = odds * np.exp(np.maximum(evidence - top, -40))
            belief /= belief.sum((0, 1)) + np.exp(-top)
            harm[one], included[one] = belief * size, belief.sum(0)
            effects[one] = lost(harm[one])
            rest -= centred(effects[one])
            found += belief.sum((1, 2))
        chance = (found + 0.2) / (EFFECTS * classes + 3)

    base = np.tensordot(terms, tables, 1).astype(np.float32)
    ease = (known * (accuracy - effects.sum(0) - by_class(base, phase))).sum((0, 1)) / cells
    return Harms(layout.sizes, layout.class_weights(outcomes), base, ease, relation, harm.sum(0))


def _relations(phases: int) -> Array:
    """By (r, k, a): the rival came after the class, with it, before it, at any time, and so on."""
    rival, own = np.indices((phases, phases))
    gap = rival - own
    return np.array([gap > 0, gap == 0, gap < 0, own >= 0, gap != 0, gap == 1], np.float32)


def _suspects(layout: Layout, outcomes: Sequence[Outcome]) -> Array:
    """By (j, c): the prior chance that j is the rival, which is higher where c was taken for it."""
    others = 1 - np.eye(len(layout.classes), dtype=np.float32)
    most = np.max([layout.confusion(outcome) for outcome in outcomes], 0) * others
    taken = np.square(most / np.maximum(most.sum(0), 1e-9))
    weights = others / len(others) + 4 * taken / np.maximum(taken.sum(0), 1e-9)
    chances: Array = (weights / weights.sum(0)).astype(np.float32)
    return chances
