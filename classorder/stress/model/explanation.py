"""The classes and pairs that make an order bad, by the model."""

from dataclasses import dataclass

import numpy as np

from ...orders.objectives import Floats, Ints
from .rivalry import Rivalry
from .target import Target

LEAST_POINTS = 0.005
SCREENED_PAIRS = 100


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

    rough = np.zeros((len(names), len(names)))
    for sign, model in target.parts:
        slopes = model.sensitivity(phase, target.measure).by_threats
        rough += sign * _excess(model) * (chance @ slopes - slopes[phase])
    rival, harmed = np.divmod(np.argsort(-rough, axis=None)[:SCREENED_PAIRS], len(names))
    lost = np.zeros(len(rival))
    for sign, model in target.parts:
        lost += sign * _pair_costs(model, target.measure, phase, rival, harmed)
    pairs = [
        PairCost(names[c], int(phase[c]) + 1, names[j], int(phase[j]) + 1, float(lost[at]))
        for at in _largest(lost, count)
        for j, c in [(rival[at], harmed[at])]
    ]
    return Explanation(classes, pairs)


def _excess(model: Rivalry) -> Floats:
    """Each threat above what the two classes' other threats would suggest."""
    threat = model.threat.astype(np.float64)
    others = max(len(threat) - 1, 1)
    usual = np.outer(threat.sum(1) / others, threat.sum(0)) / max(threat.sum() / len(threat), 1e-12)
    excess: Floats = np.maximum(threat - 1.25 * usual, 0)
    return np.where(excess > 0, threat, 0)


def _pair_costs(model: Rivalry, measure: str, phase: Ints, rival: Ints, harmed: Ints) -> Floats:
    """What each harmed class would add to the measure if its rival came in a random phase."""
    now, pairs = model.sensitivity(phase, measure), np.arange(len(rival))
    threat, own = _excess(model)[rival, harmed], phase[None, harmed]
    counted = now.shares[:, phase[harmed]] * model.weights[harmed]

    def points(places: Ints | int) -> Floats:
        threats = now.threats[:, harmed].astype(np.float64)
        threats[phase[rival], pairs] -= threat
        threats[places, pairs] += threat
        pressure = model.pressure(own, np.maximum(threats[None], 0))
        added: Floats = (counted * model.accuracy(own, pressure, harmed)[0]).sum(0)
        return added

    anywhere = np.average([points(at) for at in range(len(model.sizes))], 0, model.sizes)
    costs: Floats = anywhere - points(phase[rival])
    return costs


def _largest(points: Floats, count: int) -> list[int]:
    ranked = np.argsort(-points, kind="stable")[:count]
    return [int(at) for at in ranked if points[at] >= LEAST_POINTS]
