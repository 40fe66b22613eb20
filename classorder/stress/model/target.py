"""What is searched and predicted: a learner's measure, or its gain over a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...distances.matrix import DistanceMatrix
from ...orders.objectives import Floats, Ints
from .fitting import fit_rivalry
from .observed import Layout, Observed, better
from .rivalry import Rivalry

CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Target:
    """A signed sum of models' measures. Its `scores` are higher for better orders."""

    layout: Layout
    measure: str
    parts: tuple[tuple[int, Rivalry], ...]

    @classmethod
    def fit(
        cls,
        layout: Layout,
        runs: Sequence[Observed],
        measure: str,
        distances: DistanceMatrix | None,
    ) -> Self:
        runs[0].value(measure)  # refuses a measure that the runs do not have
        sign = better(measure)
        parts = [(sign, fit_rivalry(layout, [run.outcome for run in runs], distances))]
        if baselines := [run.baseline for run in runs if run.baseline is not None]:
            parts.append((-sign, fit_rivalry(layout, baselines, distances)))
        return cls(layout, measure, tuple(parts))

    def scores(self, phase: Ints) -> Floats:
        """Of several orders, one a line."""
        step = max(1, CELLS_AT_ONCE // (phase.shape[1] * len(self.layout.sizes)))
        scores = np.zeros(len(phase))
        for start in range(0, len(phase), step):
            some = slice(start, start + step)
            for sign, model in self.parts:
                scores[some] += sign * model.means(phase[some], self.measure)
        return scores

    def values(self, phase: Ints) -> Floats:
        """The scores, signed as `Observed.value` is."""
        return self.scores(phase) * (better(self.measure) if len(self.parts) == 1 else 1)

    def worth(self, phase: Ints, rows: Ints, places: Ints) -> Floats:
        """By (place, row): what a class adds to one order's score if it is moved to that phase."""
        worth = np.zeros((len(places), len(rows)))
        for sign, model in self.parts:
            worth += sign * model.sensitivity(phase, self.measure).worth(rows, places)
        return worth
