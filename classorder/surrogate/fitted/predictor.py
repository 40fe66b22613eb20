"""Predictions with intervals, from how the model did on runs that were left out of its fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from ...distances.matrix import DistanceMatrix
from ...errors import InputError
from ...measures import MEASURES
from ...orders.objectives import Floats, Ints
from ...orders.order import Order
from .classwise import Layout, Observed
from .explanation import Explanation, explain
from .target import Target

FOLDS = 5
LEAST_ORDERS = 3
SLOPE_DOUBT = 0.3  # the prior's deviation, about 1, of the truth's slope on the model's value


@dataclass(frozen=True)
class Prediction:
    """The expected value, and the 95% interval for one new run."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Check:
    """The model on `runs` shuffles that were left out of its fit. None where they are too few.

    `error` is its mean absolute error, and `mean_error` that of guessing the other shuffles' mean.
    It has `earned` its predictions if it beats that guess, and its correlation with all runs left
    out, chosen ones too, is significant at 5%.
    """

    r: float | None
    error: float | None
    runs: int
    mean_error: float | None
    earned: bool


@dataclass(frozen=True)
class LeftOut:
    """Runs on one split, and the model's value for each from a fit without its order."""

    order: Ints  # equal for runs of one order
    truth: Floats
    guess: Floats
    shuffle: Ints  # which of them are shuffles

    @property
    def orders(self) -> int:
        return len(np.unique(self.order))


class Predictor:
    """The model's value, put through a line that is fitted to the runs left out."""

    def __init__(self, target: Target, groups: Sequence[LeftOut]) -> None:
        """The last group sets the level."""
        self._target, self._level = target, groups[-1]
        guess = np.concatenate([group.guess - group.guess.mean() for group in groups])
        truth = np.concatenate([group.truth - group.truth.mean() for group in groups])
        # Repeats of an order share the model's error, so only different orders count.
        self._freedom = max(sum(group.orders - 1 for group in groups), 1)
        counted = sum(group.orders for group in groups) / len(truth)
        self._slope = 1.0
        for _ in range(10):
            squares = counted * float(np.square(truth - self._slope * guess).sum())
            self._variance = max(squares / self._freedom, 1e-12)
            precision = counted * guess @ guess / self._variance + SLOPE_DOUBT**-2
            pulled = counted * guess @ truth / self._variance + SLOPE_DOUBT**-2
            self._slope = max(float(pulled / precision), 0.0)
        self._slope_variance = 1 / float(precision)
        self.check = _check(groups, _correlation(guess, truth), self._freedom - 1)

    def predict(self, order: Order) -> Prediction:
        [offset] = self._offsets([order])
        mean = float(self._level.truth.mean() + self._slope * offset)
        variance = self._variance * (1 + 1 / self._level.orders) + self._slope_variance * offset**2
        half = float(stats.t.ppf(0.975, self._freedom) * np.sqrt(variance))
        return Prediction(*self._possible(np.array([mean, mean - half, mean + half])))

    def means(self, orders: Sequence[Order]) -> list[float]:
        return self._possible(self._level.truth.mean() + self._slope * self._offsets(orders))

    def explain(self, order: Order) -> Explanation:
        return explain(self._target, self._target.layout.phase_of(order.phases))

    def _offsets(self, orders: Sequence[Order]) -> Floats:
        layout = self._target.layout
        phase = np.array([layout.phase_of(order.phases) for order in orders], np.int64)
        values = self._target.values(phase.reshape(-1, len(layout.classes)))
        offsets: Floats = values - self._level.guess.mean()
        return offsets

    def _possible(self, values: Floats) -> list[float]:
        possible = MEASURES[self._target.measure].bounds(self._target.is_gain)
        return [float(value) for value in values.clip(*possible)]


def fit_predictor(
    runs: Sequence[Observed],
    measure: str,
    shuffles: Sequence[Observed] = (),
    distances: DistanceMatrix | None = None,
) -> Predictor:
    """Fit `runs`. `shuffles` are not fitted, may be on another split, and set the level."""
    everything = [*runs, *shuffles]
    ids = [Order(run.outcome.phases).id for run in everything]
    fitted = list(dict.fromkeys(ids[: len(runs)]))
    if not runs or len(set(ids)) < LEAST_ORDERS or max(len(fitted), len(shuffles)) < 2:
        raise InputError(
            f"A prediction needs finished runs of {LEAST_ORDERS} different orders or more, and "
            f"there are {len(set(ids))}. Train more orders."
        )
    layout = Layout.of(runs[0].outcome)
    phase = np.array([layout.phase_of(run.outcome.phases) for run in everything])
    truth = np.array([run.value(measure) for run in everything])
    target = Target.fit(layout, runs, measure, distances)
    guess = target.values(phase)

    folds = min(FOLDS, len(fitted))
    fold = np.array([fitted.index(own) % folds if own in fitted else -1 for own in ids])
    for number in range(folds if folds > 1 else 0):
        rest = [run for run, own in zip(runs, fold, strict=False) if own != number]
        without = Target.fit(layout, rest, measure, distances)
        guess[fold == number] = without.values(phase[fold == number])

    order = np.unique(ids, return_inverse=True)[1]
    is_shuffle = np.array([run.shuffle for run in runs] + [True] * len(shuffles))
    parts = [slice(len(runs))] * (folds > 1) + [slice(len(runs), None)] * bool(shuffles)
    groups = [LeftOut(order[p], truth[p], guess[p], np.flatnonzero(is_shuffle[p])) for p in parts]
    return Predictor(target, groups)


def _check(groups: Sequence[LeftOut], overall: float | None, freedom: int) -> Check:
    """Each shuffle is predicted at the level of the other shuffles on its split."""
    truths, guesses = list[Floats](), list[Floats]()
    for group in groups:
        order = group.order[group.shuffle]
        if len(np.unique(order)) > 1:
            others = order[:, None] != order
            for own, values in (truths, group.truth), (guesses, group.guess):
                own.append(values[group.shuffle] - others @ values[group.shuffle] / others.sum(1))
    if not truths:
        return Check(None, None, 0, None, earned=False)
    truth, guess = np.concatenate(truths), np.concatenate(guesses)
    error, mean_error = float(np.abs(truth - guess).mean()), float(np.abs(truth).mean())
    critical = stats.t.ppf(0.95, max(freedom, 1))
    significant = overall is not None and overall > critical / np.sqrt(critical**2 + freedom)
    r = _correlation(guess, truth) if len(truth) - len(truths) > 1 else None
    return Check(r, error, len(truth), mean_error, earned=bool(significant and error < mean_error))


def _correlation(one: Floats, other: Floats) -> float | None:
    if min(one.std(), other.std()) < 1e-6:
        return None
    return float(np.corrcoef(one, other)[0, 1])
