"""RanPAC (McDonnell et al. 2023), without its first-phase adapter."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from .classifier import Matrix, unit
from .penalty import ROUND_OFF, spectrum
from .ridge import Ridge, WidenedSettings, Width

PENALTIES = 10.0 ** np.arange(-8, 9)
FITTED = 0.8  # of a phase's samples; the rest choose the ridge
MOST, MOST_LEFT_OUT = 20_000, 5_000  # samples that choose it in a run, and in the search


class RanpacSettings(WidenedSettings):
    first_defaults: ClassVar[dict[str, Any]] = {"form": "paper"}

    width: Width = 10_000
    # The paper chooses the ridge on a phase's own samples. PILOT also scales the weights.
    form: Literal["auto", "paper", "pilot"] = "auto"


class Ranpac(Ridge):
    """Ridge regression on random ReLU features, with a ridge that each phase chooses anew."""

    settings_type = RanpacSettings
    forgets_the_order = False

    @cached_property
    def projection(self) -> Matrix:
        random = np.random.default_rng([self.seed % 2**64, 0])
        return random.standard_normal((self.width, self.features))

    def weights(self, seen: Sequence[int], new: Sequence[int]) -> Matrix:
        weights = super().weights(seen, new)
        return unit(weights.T).T if self.settings.form == "pilot" else weights

    def shuffled(self, new: Sequence[int]) -> NDArray[np.int64]:
        """The order in which the phase's samples are split."""
        random = np.random.default_rng([self.seed % 2**64, 1, *new])
        return random.permutation(len(self.labels(new)))

    def penalty(self, seen: Sequence[int], new: Sequence[int] | None) -> float:
        if self.settings.form == "auto":
            return self._chosen.of(seen)
        new, most = (seen, MOST_LEFT_OUT) if new is None else (new, MOST)
        rows = self.shuffled(new)[:most]
        samples, targets = self.widened(self.samples(*new)[rows]), self.targets(new, new)[rows]
        cut = max(1, int(FITTED * len(rows)))
        fitted, held = samples[:cut], samples[cut:]
        # One eigendecomposition serves every ridge.
        if cut < self.features:
            values, axes = spectrum(fitted @ fitted.T)
            left, right = held @ fitted.T @ axes, axes.T @ targets[:cut]
        else:
            values, axes = spectrum(fitted.T @ fitted)
            left, right = held @ axes, axes.T @ (fitted.T @ targets[:cut])
        floor = ROUND_OFF * values[-1] * len(self.rows) / len(new)
        penalties = PENALTIES[min(np.searchsorted(PENALTIES, floor), len(PENALTIES) - 1) :]
        errors = [
            np.square(left @ (right / (values + penalty)[:, None]) - targets[cut:]).sum()
            for penalty in penalties
        ]
        return float(penalties[np.argmin(errors)])
