"""Why an order is bad: the classes and pairs that the model blames, and the classes' ease."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...learners.outcome import Outcome
from ...orders.objectives import Floats, Ints
from ...orders.order import Order
from .classwise import Layout, Observed
from .target import Target

LEAST_POINTS = 0.005
SHOWN = 5  # classes, and pairs


@dataclass(frozen=True)
class ClassCost:
    """The points lost because this class comes in this phase, from 1, and not in a random one."""

    name: str
    phase: int
    points: float


@dataclass(frozen=True)
class PairCost:
    """The points lost on `harmed` because `rival` comes in its phase and not in a random one."""

    harmed: str
    harmed_phase: int
    rival: str
    rival_phase: int
    points: float


@dataclass(frozen=True)
class Explanation:
    """The largest costs first. They overlap, so they do not add up to the order's loss."""

    classes: list[ClassCost]
    pairs: list[PairCost]


def explain(target: Target, phase: Ints) -> Explanation:
    names, sizes = target.layout.classes, np.array(target.layout.sizes)
    rows, chance = np.arange(len(names)), sizes / sizes.sum()
    blocks = np.array_split(np.arange(len(sizes)), -(-len(sizes) // 16))
    worth = np.concatenate([target.worth(phase, rows, places) for places in blocks])
    worth -= worth.mean(1, keepdims=True)  # some class has to fill each place
    lost = chance @ worth - worth[phase, rows]
    classes = [ClassCost(names[c], int(phase[c]) + 1, float(lost[c])) for c in _largest(lost)]

    lost = target.pair_costs(phase)
    pairs = [
        PairCost(names[c], int(phase[c]) + 1, names[j], int(phase[j]) + 1, float(lost[j, c]))
        for j, c in (divmod(at, len(names)) for at in _largest(lost.ravel()))
    ]
    return Explanation(classes, pairs)


def class_ease(runs: Sequence[Observed]) -> dict[str, float] | None:
    """Each class's mean accuracy, had all classes come equally early. None without `per_class`."""
    layout = Layout.of(runs[0].outcome)
    ease = _ease(layout, [run.outcome for run in runs])
    return None if ease is None else dict(zip(layout.classes, ease.tolist(), strict=True))


def ease_spread(worst: Order, best: Order, runs: Sequence[Observed], measure: str) -> float | None:
    """Best minus worst, with each class held at its mean accuracy. None without `per_class`.

    So much of a spread is from the learner's most accurate classes coming first.
    """
    layout = Layout.of(runs[0].outcome)
    own = [run.outcome for run in runs]
    baselines = [run.baseline for run in runs if run.baseline is not None]
    spread = 0.0
    for sign, outcomes in (1, own), (-1, baselines):
        if not outcomes:
            continue
        if (ease := _ease(layout, outcomes)) is None:
            return None
        if measure != "average_accuracy":  # such classes all end alike, and none is forgotten
            continue
        weights = layout.class_weights(outcomes)
        for side, order in (1, best), (-1, worst):
            phase = layout.phase_of(order.phases)
            curve = (
                np.bincount(phase, weights * ease).cumsum() / np.bincount(phase, weights).cumsum()
            )
            spread += sign * side * float(curve.mean())
    return spread


def _largest(points: Floats) -> list[int]:
    ranked = np.argsort(-points, kind="stable")[:SHOWN]
    return [int(at) for at in ranked if points[at] >= LEAST_POINTS]


def _ease(layout: Layout, outcomes: Sequence[Outcome]) -> Floats | None:
    """The least-squares fit of accuracy = the class's ease + an effect of (phase, arrival).

    A plain mean would call a class easy for having come first, when it had few rivals.
    """
    accuracy = 100 * np.array([layout.per_class(outcome) for outcome in outcomes])
    run, time, row = np.nonzero(~np.isnan(accuracy))
    if len(np.unique(row)) < len(layout.classes):
        return None
    phase = np.array([layout.phase_of(outcome.phases) for outcome in outcomes])
    cell, values = time * len(layout.sizes) + phase[run, row], accuracy[run, time, row]
    in_row, in_cell = np.bincount(row), np.maximum(np.bincount(cell), 1)
    ease: Floats = np.bincount(row, values) / in_row
    for _ in range(200):
        effect = (np.bincount(cell, values - ease[row]) / in_cell)[cell]
        before, ease = ease, np.bincount(row, values - effect) / in_row
        if np.abs(ease - before).max() < 1e-6:
            break
    return ease
