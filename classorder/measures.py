"""The measures of a run, in percent or points: each with its name, its sign and its formula."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from .errors import InputError, unknown

# Row t has a(t, j) for j up to t: the accuracy on phase j's classes after phase t.
Matrix = Sequence[Sequence[float]]


@dataclass(frozen=True, eq=False)
class Measure:
    """An accuracy, or a change in the accuracy on each phase's classes."""

    name: str
    phases: slice  # those that count, equally
    is_accuracy: bool = True
    sign: int = 1  # of a change for the better

    @property
    def words(self) -> str:
        return self.name.replace("_", " ")

    @property
    def other(self) -> "Measure":
        """The accuracy that is shown beside it."""
        return AVERAGE if self is FINAL else FINAL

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
FORGETTING = Measure("forgetting", slice(-1), is_accuracy=False, sign=-1)
BACKWARD_TRANSFER = Measure("backward_transfer", slice(-1), is_accuracy=False)
WORST_CLASS = Measure("worst_class_accuracy", slice(-1, None))
MODELLED = {one.name: one for one in (FINAL, AVERAGE, FORGETTING)}  # by the surrogates
MEASURES = MODELLED | {one.name: one for one in (BACKWARD_TRANSFER, WORST_CLASS)}


def find_measure(name: str, among: Mapping[str, Measure] = MODELLED) -> Measure:
    if name not in MEASURES:
        raise unknown("measure", name, among)
    if name not in among:
        raise InputError(
            f"--measure: {name} can be reported, but not searched for or predicted. Choose from "
            f"{', '.join(among)}; 'classorder report --measure {name}' then shows it for the runs."
        )
    return among[name]


def forgetting(matrix: Matrix) -> float | None:
    """Mean over j < T of max over j <= t < T of a(t, j), minus a(T, j) (Chaudhry et al.).

    The result can be negative, and a single phase has none.
    """
    *earlier, last = matrix
    drops = [max(row[j] for row in earlier[j:]) - last[j] for j in range(len(earlier))]
    return fmean(drops) if drops else None


def backward_transfer(matrix: Matrix) -> float | None:
    """Mean over j < T of a(T, j) - a(j, j) (Lopez-Paz and Ranzato). A single phase has none."""
    *earlier, last = matrix
    return fmean(last[j] - row[j] for j, row in enumerate(earlier)) if earlier else None


def curve_of(matrix: Matrix, sizes: Sequence[float] | None = None) -> tuple[float, ...]:
    """The accuracy after each phase. The phases weigh by their `sizes`, or else equally."""
    return tuple(fmean(row[:t], sizes and sizes[:t]) for t, row in enumerate(matrix, 1))
