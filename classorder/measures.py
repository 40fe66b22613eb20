"""The measures of a run, in percent or points: each with its name, its sign and its formula."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from .errors import unknown


@dataclass(frozen=True, eq=False)
class Measure:
    """A weighted mean over the phases: of the accuracy after each, or of what each will lose."""

    name: str
    phases: slice  # those that count, equally
    is_accuracy: bool = True

    @property
    def words(self) -> str:
        return self.name.replace("_", " ")

    @property
    def other(self) -> "Measure":
        """The accuracy that is shown beside it."""
        return AVERAGE if self is FINAL else FINAL

    @property
    def sign(self) -> int:
        """Of a change for the better."""
        return 1 if self.is_accuracy else -1

    def weights(self, phases: int) -> NDArray[np.float64]:
        counted = np.zeros(phases)
        counted[self.phases] = 1
        counted /= counted.sum()
        return counted

    def bounds(self, differences: int = 0) -> tuple[float, float]:
        """What it can be; or a difference of two, such as a gain; or one of two gains."""
        low, high = 0.0 if self.is_accuracy else -100.0, 100.0
        for _ in range(differences):
            low, high = low - high, high - low
        return low, high


FINAL = Measure("final_accuracy", slice(-1, None))
AVERAGE = Measure("average_accuracy", slice(None))
FORGETTING = Measure("forgetting", slice(-1), is_accuracy=False)
MEASURES = {measure.name: measure for measure in (FINAL, AVERAGE, FORGETTING)}


def find_measure(name: str) -> Measure:
    if name not in MEASURES:
        raise unknown("measure", name, MEASURES)
    return MEASURES[name]


def forgetting(phase_accuracies: Sequence[Sequence[float]]) -> float | None:
    """Mean over j < T of max over j <= t < T of a(t, j), minus a(T, j) (Chaudhry et al.).

    a(t, j) is the accuracy on phase j's classes after phase t. The result can be negative, and
    a single phase has none.
    """
    *earlier, last = phase_accuracies
    drops = [max(row[j] for row in earlier[j:]) - last[j] for j in range(len(earlier))]
    return fmean(drops) if drops else None
