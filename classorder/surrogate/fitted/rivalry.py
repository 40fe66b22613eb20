"""The model of a network: a class loses its images to the rivals that have arrived.

After phase t, a class c that came in phase a has the log odds of an error

    base[t, a] + stretch[t, a] * difficulty[c] + slope[t, a] * log(pressure),
    pressure = floor + sum over the other seen classes j, from phases k, of
               threat[j, c] * pull[t, k] * relation[k, a].

`threat` is how far j is taken for c, `pull` how far the learner favours phase k's classes after
phase t, and `relation` what it adds that j came with c, next to it or after it. A class has one
`difficulty` while it is new and another afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from ...distances.matrix import DistanceMatrix
from ...learners.outcome import Outcome
from ...orders.objectives import Floats, Ints
from .classwise import Array, Classwise, Layout, by_class, membership, terms_of

SCREENED_PAIRS = 100

# Standard deviations of the priors, in log odds.
DIFFICULTY = 1.0
WHILE_NEW = 0.5  # what a class's difficulty differs by in its own phase
ATTRACTION = 0.15
PAIRS = 0.7
TAILS = 2  # the degrees of freedom of the pairs' prior
MUTUAL = 0.7
# Means and deviations.
FLOOR = -2.0, 1.0
LIKENESS = 0.7, 0.4  # for similarities with a deviation of 1

IMAGES = 100.0, 3.0, 400.0  # that one class's accuracy counts as: at first, at least and at most
DISCOUNT = 0.3  # on that number, since a class's errors in one run go together
CONFUSION_IMAGES = 30.0  # few, because every run is tested on the same ones
CURVE_ERROR = 0.008
MAX_PHASES = 16  # with more, the accuracies after this many of them are fitted
LONGEST_STRIDE = 0.5  # a step is the rate times a prior's deviation, or this
STEPS, RATE = 200, 0.3

Parameters = dict[str, Array]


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


def fit_rivalry(
    layout: Layout, outcomes: Sequence[Outcome], distances: DistanceMatrix | None = None
) -> Rivalry:
    """By Adam with a falling rate, which needs no more than the gradient at a million pairs."""
    posterior = Posterior(layout, outcomes, distances)
    values = {name: mean.copy() for name, (mean, _) in posterior.priors.items()}
    drift = {name: np.zeros_like(value) for name, value in values.items()}
    scale = {name: np.zeros_like(value) for name, value in values.items()}
    for step in range(1, STEPS + 1):
        gradient = posterior.gradient(
            values, reweigh=step in (STEPS // 3, STEPS // 2, 2 * STEPS // 3)
        )
        rate = RATE * (1 - step / (STEPS + 1)) * (1 - 0.95**step) ** 0.5 / (1 - 0.85**step)
        for name, slope in gradient.items():
            drift[name] += 0.15 * (slope - drift[name])
            scale[name] += 0.05 * (slope * slope - scale[name])
            size = rate * np.minimum(posterior.priors[name][1], LONGEST_STRIDE)
            values[name] -= size * drift[name] / (np.sqrt(scale[name]) + 1e-3)
    return posterior.model(values)


class Posterior:
    """Fitting `Rivalry`: the most probable parameters, given all that the runs report.

        log threat[j, c] = attraction[j] + likeness * similarity[j, c]
                           + pairs[j, c] + MUTUAL * pairs[c, j]

    A class's accuracy counts as that of a number of images, which is estimated from the residuals.
    A confusion says which rival took the errors. A run with neither gives its curve.
    """

    def __init__(
        self, layout: Layout, outcomes: Sequence[Outcome], distances: DistanceMatrix | None
    ) -> None:
        classes, phases, runs = len(layout.classes), len(layout.sizes), len(outcomes)
        self.sizes, self.terms = layout.sizes, terms_of(layout.sizes)
        self.weights = layout.class_weights(outcomes)
        self.similarity = None if distances is None else _similarity(layout, distances)
        self.times = times = _fitted_phases(phases)
        self.phase = phase = np.array([layout.phase_of(outcome.phases) for outcome in outcomes])
        self.members = membership(phase, phases)
        self.members_by_class = self.members.T
        self.is_new = (phase[:, None] == times[:, None]).astype(np.float32)
        self.images = IMAGES[0]

        accuracy = np.array([layout.per_class(outcome)[times] for outcome in outcomes], np.float32)
        # Which rival took the errors of each class, pooled, and by the two classes' phases.
        self.taken = np.zeros((classes, classes), np.float32)
        self.taken_by_phase = np.zeros((phases, phases), np.float32)
        self.errors = np.zeros((runs, classes), np.float32)
        for run, outcome in enumerate(outcomes):
            if outcome.confusion:
                amounts = layout.confusion(outcome)
                amounts /= np.where(amounts.any(0), amounts.sum(0), np.nan)
                if outcome.per_class is None:
                    accuracy[run, -1] = amounts.diagonal()
                np.fill_diagonal(amounts, 0)
                taken = CONFUSION_IMAGES * np.nan_to_num(amounts)
                own = membership(phase[run : run + 1], phases)
                self.taken += taken
                self.taken_by_phase += (own @ (own @ taken).T).T
                self.errors[run] = taken.sum(0)

        seen = phase[:, None] <= times[:, None]
        has_rivals = np.cumsum(layout.sizes)[times] > 1
        known = seen & ~np.isnan(accuracy) & has_rivals[:, None]
        self.known, self.accuracy = known.astype(np.float32), np.nan_to_num(accuracy)
        self.curves = np.array([outcome.accuracy for outcome in outcomes])[:, times] / 100
        self.curve_precision = (
            has_rivals * np.cumsum(layout.sizes)[times] / classes / CURVE_ERROR**2
        )
        self.in_curve = seen * self.weights / (seen @ self.weights)[:, :, None]

        def prior(shape: tuple[int, ...], spread: float, mean: float = 0) -> tuple[Array, Array]:
            return np.full(shape, mean, np.float32), np.array(spread, np.float32)

        self.priors = {name: (terms.mean, terms.spread) for name, terms in self.terms.items()} | {
            "difficulty": prior((classes,), DIFFICULTY),
            "while_new": prior((classes,), WHILE_NEW),
            "attraction": prior((classes,), ATTRACTION),
            "likeness": prior((1,), LIKENESS[1], LIKENESS[0]),
            "floor": prior((1,), FLOOR[1], FLOOR[0]),
        }
        if known.any():  # curves cannot tell pairs apart
            self.priors["pairs"] = prior((classes, classes), PAIRS)

    def model(self, values: Parameters) -> Rivalry:
        table = {
            name: (values[name] @ terms.tables.reshape(len(terms.mean), -1)).reshape(
                terms.tables.shape[1:]
            )
            for name, terms in self.terms.items()
        }
        classes = len(self.weights)
        threat = np.repeat(values["attraction"][:, None] - np.float32(np.log(classes)), classes, 1)
        if "pairs" in values:
            threat += values["pairs"] + MUTUAL * values["pairs"].T
        if self.similarity is not None:
            threat += values["likeness"] * self.similarity
        np.fill_diagonal(np.exp(threat, out=threat), 0)
        return Rivalry(
            self.sizes,
            self.weights,
            threat,
            pull=np.tril(np.exp(table["pull"])),
            relation=np.exp(table["relation"]),
            base=table["base"],
            slope=table["slope"],
            stretch=table["stretch"],
            floor=float(np.exp(values["floor"][0])),
            difficulty=np.array([values["difficulty"], values["difficulty"] + values["while_new"]]),
        )

    def gradient(self, values: Parameters, *, reweigh: bool = False) -> Parameters:
        """Of the negative log posterior. `reweigh` first estimates the noise anew."""
        model, times, phase, is_new = self.model(values), self.times, self.phase, self.is_new
        pull, slope = model.pull[times], by_class(model.slope[times], phase)
        relation = by_class(model.relation, phase)
        related = (self.members @ model.threat).reshape(relation.shape) * relation
        pressure = pull @ related + model.floor
        log_pressure = np.log(pressure)
        stretch = by_class(model.stretch[times], phase)
        difficulty = values["difficulty"] + is_new * values["while_new"]
        base = by_class(model.base[times], phase)
        accuracy = correct(base + stretch * difficulty + slope * log_pressure)

        variance, residual = accuracy * (1 - accuracy), self.known * (self.accuracy - accuracy)
        if reweigh and residual.any():
            images = DISCOUNT * (self.known * variance).sum() / np.square(residual).sum()
            self.images = float(np.clip(images, *IMAGES[1:]))
        miss = self.curve_precision * (self.curves - (self.in_curve * accuracy).sum(2))
        by_odds = self.images * residual
        by_odds += miss[:, :, None] * self.in_curve * variance

        by_pressure = by_odds * slope / pressure
        by_floor = by_pressure.sum()
        by_pressure[:, -1] += self.errors / np.maximum(pressure[:, -1] - model.floor, 1e-6)
        by_related = pull.T @ by_pressure
        by_threats = (by_related * relation).reshape(-1, phase.shape[1])
        by_threat = (self.members_by_class @ by_threats) * model.threat - self.taken
        by_pull = (by_pressure @ related.swapaxes(1, 2)).sum(0) * pull
        by_pull[-1] -= self.taken_by_phase.sum(1)
        by_table: dict[str, tuple[Ints | slice, Array]] = {
            "base": (times, self._by_arrival(by_odds)),
            "slope": (times, self._by_arrival(by_odds * log_pressure)),
            "stretch": (times, self._by_arrival(by_odds * difficulty)),
            "pull": (times, by_pull),
            "relation": (slice(None), self._by_arrival(by_related * related) - self.taken_by_phase),
        }
        by_new = by_odds * is_new
        found: dict[str, Any] = {
            name: self.terms[name].tables[:, rows].reshape(-1, table.size) @ table.ravel()
            for name, (rows, table) in by_table.items()
        } | {
            "difficulty": (by_odds * stretch).sum((0, 1)),
            "while_new": (by_new * stretch).sum((0, 1)),
            "floor": model.floor * by_floor,
            "attraction": by_threat.sum(1),
            "likeness": 0 if self.similarity is None else np.vdot(by_threat, self.similarity),
            "pairs": by_threat + MUTUAL * by_threat.T,
        }
        for name, (mean, spread) in self.priors.items():
            away = values[name] - mean
            # Student's t: most pairs hardly differ, and a few may be far beyond the rest.
            width = (TAILS * spread**2 + away**2) / (TAILS + 1) if name == "pairs" else spread**2
            found[name] += away / width
        return {name: found[name] for name in self.priors}

    def _by_arrival(self, cells: Array) -> Array:
        """The sums by (row, phase of arrival): the transpose of `by_class`."""
        rows, phases = cells.shape[1], len(self.sizes)
        places = np.arange(rows)[:, None] * phases + self.phase[:, None]
        sums = np.bincount(places.ravel(), cells.ravel(), rows * phases)
        return sums.reshape(rows, phases).astype(np.float32)


def _fitted_phases(count: int) -> Ints:
    """All, or some that are denser among the early ones, where accuracy changes fastest."""
    if count <= MAX_PHASES:
        return np.arange(count)
    return np.unique(np.round(np.linspace(0, 1, MAX_PHASES) ** 1.5 * (count - 1)).astype(np.int64))


def _similarity(layout: Layout, distances: DistanceMatrix) -> Array:
    """Normal scores of the distances' ranks, so that no metric's unit or skew matters."""
    matrix = distances.subset(layout.classes).distances
    pairs = ~np.eye(len(matrix), dtype=np.bool_)
    scores = np.zeros(matrix.shape, np.float32)
    scores[pairs] = stats.norm.isf(stats.rankdata(matrix[pairs]) / (pairs.sum() + 1))
    return scores
