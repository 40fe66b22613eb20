"""RanPAC (McDonnell et al. 2023), without its first-phase adapter."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from .classifier import Matrix, unit
from .ridge import Ridge, WidenedSettings, Width

PENALTIES = 10.0 ** np.arange(-8, 9)
FITTED = 0.8  # of a phase's samples; the rest choose the ridge


class RanpacSettings(WidenedSettings):
    width: Width = 10_000
    form: Literal["paper", "pilot"] = "paper"  # PILOT scales each class's weights to length 1


class Ranpac(Ridge):
    """Ridge regression on random ReLU features, with a ridge that each phase chooses anew."""

    settings_type = RanpacSettings
    forgets_the_order = False

    def weights(self, seen: Sequence[int], new: Sequence[int]) -> Matrix:
        weights = super().weights(seen, new)
        return unit(weights.T).T if self.settings.form == "pilot" else weights

    def shuffled(self, new: Sequence[int]) -> NDArray[np.int64]:
        """The order in which the phase's samples are split."""
        random = np.random.default_rng([self.seed % 2**64, 1, *new])
        return random.permutation(len(self.labels(new)))

    def penalty(self, new: Sequence[int], most: int = 20_000) -> float:
        rows = self.shuffled(new)[:most]
        samples, targets = self.widened(self.samples(*new)[rows]), self.targets(new, new)[rows]
        cut = max(1, int(FITTED * len(rows)))
        fitted, held = samples[:cut], samples[cut:]
        # One eigendecomposition serves every ridge.
        if cut < self.features:
            values, axes = _spectrum(fitted @ fitted.T)
            left, right = held @ fitted.T @ axes, axes.T @ targets[:cut]
        else:
            values, axes = _spectrum(fitted.T @ fitted)
            left, right = held @ axes, axes.T @ (fitted.T @ targets[:cut])
        # A ridge that is lost in the round-off of the sums would leave them singular.
        floor = 1e-12 * values[-1] * len(self.rows) / len(new)
        penalties = PENALTIES[min(np.searchsorted(PENALTIES, floor), len(PENALTIES) - 1) :]
        errors = [
            np.square(left @ (right / (values + penalty)[:, None]) - targets[cut:]).sum()
            for penalty in penalties
        ]
        return float(penalties[np.argmin(errors)])


def _spectrum(products: Matrix) -> tuple[Matrix, Matrix]:
    values, axes = eigh(products.T, overwrite_a=True, check_finite=False, driver="evd")
    return values.clip(0), axes
