"""What is searched and predicted: a learner's measure, or its gain over a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...distances.matrix import DistanceMatrix
from ...learners.outcome import Outcome
from ...measures import MEASURES
from ...orders.objectives import Floats, Ints
from .classwise import Classwise, Layout, Observed
from .harms import fit_harms
from .rivalry import fit_rivalry

CELLS_AT_ONCE = 1_000_000
MAX_CELLS = 200_000  # classes x phases; beyond, `Harms` is left out
FOLDS = 4
JUDGED_CLASSES = 100  # the blend is judged on folds until they hold this many


@dataclass(frozen=True)
class Target:
    """A weighted sum of models' measures. Its `scores` are higher for better orders."""

    layout: Layout
    measure: str
    is_gain: bool
    parts: tuple[tuple[float, Classwise], ...]

    @classmethod
    def fit(
        cls,
        layout: Layout,
        runs: Sequence[Observed],
        measure: str,
        distances: DistanceMatrix | None,
    ) -> Self:
        runs[0].value(measure)  # refuses a measure that the runs do not have
        own, baselines = [run.outcome for run in runs], [r.baseline for r in runs if r.baseline]
        parts = [
            (sign * MEASURES[measure].sign * weight, model)
            for sign, outcomes in ((1, own), (-1, baselines))
            if outcomes
            for weight, model in _blend(layout, outcomes, distances)
        ]
        return cls(layout, measure, bool(baselines), tuple(parts))

    def scores(self, phase: Ints) -> Floats:
        """Of several orders, one a line."""
        step = max(1, CELLS_AT_ONCE // (phase.shape[1] * len(self.layout.sizes)))
        scores = np.zeros(len(phase))
        for start in range(0, len(phase), step):
            some = slice(start, start + step)
            for weight, model in self.parts:
                scores[some] += weight * model.means(phase[some], self.measure)
        return scores

    def values(self, phase: Ints) -> Floats:
        """The scores, signed as `Observed.value` is."""
        return self.scores(phase) * (1 if self.is_gain else MEASURES[self.measure].sign)

    def worth(self, phase: Ints, rows: Ints, places: Ints) -> Floats:
        """By (place, row): what a class adds to one order's score if it is moved to that phase."""
        worth = np.zeros((len(places), len(rows)))
        for weight, model in self.parts:
            worth += weight * model.worth(phase, self.measure, rows, places)
        return worth

    def pair_costs(self, phase: Ints) -> Floats:
        """By (rival, class): what the class adds to the score if the rival comes at random."""
        costs = np.zeros((len(phase), len(phase)))
        for weight, model in self.parts:
            costs += weight * model.pair_costs(phase, self.measure)
        return costs


def _blend(
    layout: Layout, outcomes: Sequence[Outcome], distances: DistanceMatrix | None
) -> list[tuple[float, Classwise]]:
    """The mixture of the two models that best predicts each class in runs left out."""
    classes = len(layout.classes)
    detailed = len(outcomes) > 2 and all(outcome.per_class for outcome in outcomes)
    share = 0.0
    if detailed and classes * len(layout.sizes) <= MAX_CELLS:
        along, length = 0.0, 1e-12
        for fold in range(min(FOLDS, len(outcomes), max(JUDGED_CLASSES // classes, 1))):
            kept = [one for place, one in enumerate(outcomes) if place % FOLDS != fold]
            out = outcomes[fold::FOLDS]
            phase = np.array([layout.phase_of(outcome.phases) for outcome in out])
            truth = np.array([layout.per_class(outcome) for outcome in out])
            smooth = fit_rivalry(layout, kept, distances).accuracy(phase)
            step = fit_harms(layout, kept).accuracy(phase) - smooth
            along += np.nansum((truth - smooth) * step)
            length += np.square(step[~np.isnan(truth)]).sum()
        share = round(float(np.clip(along / length, 0, 1)), 1)
    parts: list[tuple[float, Classwise]] = []
    if share < 1:
        parts.append((1 - share, fit_rivalry(layout, outcomes, distances)))
    if share > 0:
        parts.append((share, fit_harms(layout, outcomes)))
    return parts
