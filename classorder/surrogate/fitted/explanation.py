"""The classes and pairs that make an order bad, by the model."""

from dataclasses import dataclass

import numpy as np

from ...orders.objectives import Floats, Ints
from .target import Target

LEAST_POINTS = 0.005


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


def explain(target: Target, phase: Ints, count: int) -> Explanation:
    names, sizes = target.layout.classes, np.array(target.layout.sizes)
    rows, chance = np.arange(len(names)), sizes / sizes.sum()
    blocks = np.array_split(np.arange(len(sizes)), -(-len(sizes) // 16))
    worth = np.concatenate([target.worth(phase, rows, places) for places in blocks])
    worth -= worth.mean(1, keepdims=True)  # some class has to fill each place
    lost = chance @ worth - worth[phase, rows]
    classes = [
        ClassCost(names[c], int(phase[c]) + 1, float(lost[c])) for c in _largest(lost, count)
    ]

    lost = target.pair_costs(phase)
    pairs = [
        PairCost(names[c], int(phase[c]) + 1, names[j], int(phase[j]) + 1, float(lost[j, c]))
        for j, c in (divmod(at, len(names)) for at in _largest(lost.ravel(), count))
    ]
    return Explanation(classes, pairs)


def _largest(points: Floats, count: int) -> list[int]:
    ranked = np.argsort(-points, kind="stable")[:count]
    return [int(at) for at in ranked if points[at] >= LEAST_POINTS]
