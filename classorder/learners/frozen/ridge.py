"""Ridge regression to one-hot targets, as in ACIL (Zhuang et al. 2022) and RanPAC."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat
from scipy.linalg import cho_solve, solve_triangular

from ...limits import MAX_SOLVED
from .classifier import CHUNK, Classifier, Matrix, Scores, Settings, chunks, unit
from .penalty import OR_AUTO, ROUND_OFF, Penalty, Scatter, cholesky, spectrum

Width = Annotated[int, Field(ge=1, le=MAX_SOLVED)]

PENALTIES = 10.0 ** np.arange(-8, 9)
FITTED = 0.8  # of a phase's samples; the rest choose the ridge
MOST, MOST_LEFT_OUT = 20_000, 5_000  # samples that choose it in a run, and in the search


class WidenedSettings(Settings):
    width: Width | None = None  # of the random ReLU features; None: the embeddings as they are

    @property
    def is_random(self) -> bool:
        return self.width is not None


class RidgeSettings(WidenedSettings):
    first_defaults: ClassVar[dict[str, Any]] = {"ridge": 0.1}

    ridge: Annotated[PositiveFloat | Literal["auto"], OR_AUTO] = "auto"

    @property
    def revision(self) -> int:
        return 2 if self.width else 1  # the projection was not on ACIL's scale


class Ridge(Classifier[Any]):
    """With fewer samples than features, it solves the smaller system of the samples' products."""

    settings_type: ClassVar[type[Settings]] = RidgeSettings

    def penalty(self, seen: Sequence[int], new: Sequence[int] | None) -> float:
        """After the phase that brought `new`, or None in a search, which knows no phases."""
        ridge = self.settings.ridge
        return self._chosen.of(seen) if ridge == "auto" else float(ridge)

    def weights(self, seen: Sequence[int], new: Sequence[int]) -> Matrix:
        return self._solved(seen, self.penalty(seen, new))[0]

    def scores(self, seen: Sequence[int], new: Sequence[int], queries: NDArray[Any]) -> Scores:
        weights = self._last_weights(tuple(seen), tuple(new))
        return np.concatenate(
            [self.widened(p) @ weights for p in chunks(queries)], dtype=np.float32
        )

    def left_out(self, seen: Sequence[int], classes: Sequence[int]) -> Scores:
        """By the residuals over one minus the leverages (Allen's PRESS)."""
        weights, factor = self._solved(seen, self.penalty(seen, None))
        targets = self.targets(classes, seen)
        if len(factor) < self.features:
            inverse = cho_solve((factor, True), np.eye(len(factor)), check_finite=False)
            misses = inverse @ self.targets(seen, seen) / inverse.diagonal()[:, None]
            return (targets - misses[np.isin(self.labels(seen), classes)]).astype(np.float32)
        for part, wanted in zip(chunks(self.samples(*classes)), chunks(targets), strict=True):
            part = self.widened(part)
            whitened = solve_triangular(factor, part.T, lower=True, check_finite=False)
            leverages = np.einsum("ij,ij->j", whitened, whitened)
            wanted -= (wanted - part @ weights) / (1 - leverages)[:, None]
        return targets.astype(np.float32)

    @property
    def features(self) -> int:
        return int(self.settings.width or self.width)

    @property
    def side(self) -> int:
        return min(self.features, sum(self.counts))

    @property
    def numbers_held(self) -> int:
        samples = self.side if self.side < self.features else CHUNK
        projected = self.width if self.settings.width else 0
        return 2 * self.side**2 + self.features * (2 * samples + 3 * len(self.rows) + projected)

    @cached_property
    def projection(self) -> Matrix:
        """As torch starts a linear layer, which is what ACIL's penalty of 0.1 is meant for."""
        random, bound = np.random.default_rng([self.seed % 2**64, 0]), self.width**-0.5
        return random.uniform(-bound, bound, (self.width, self.features))

    def widened(self, vectors: NDArray[Any]) -> Matrix:
        vectors = np.asarray(vectors, np.float64)
        return (vectors @ self.projection).clip(0) if self.settings.width else vectors

    def targets(self, classes: Sequence[int], seen: Sequence[int]) -> Matrix:
        one_hot: Matrix = (self.labels(classes)[:, None] == np.array(seen)).astype(np.float64)
        return one_hot

    @cached_property
    def _last_weights(self) -> Callable[[tuple[int, ...], tuple[int, ...]], Matrix]:
        """Kept, since a loaded model is asked batch by batch."""
        return lru_cache(1)(self.weights)

    def _features_of(self, label: int) -> Matrix:
        return self.widened(self.samples(label))

    @cached_property
    def _totals(self) -> Matrix:
        return np.array([self._features_of(label).sum(0) for label in range(len(self.rows))])

    @cached_property
    def _chosen(self) -> Penalty:
        return Penalty(self._features_of, self.counts, self.features, intercept=False)

    @cached_property
    def _scatter(self) -> Scatter:
        return Scatter(self._features_of, self.features, len(self.rows))

    def _solved(self, seen: Sequence[int], penalty: float) -> tuple[Matrix, Matrix]:
        """The weights, and the Cholesky factor of the system that gave them."""
        if len(self.labels(seen)) < self.features:
            samples = self.widened(self.samples(*seen))
            factor = cholesky(samples @ samples.T, penalty, "ridge")
            return samples.T @ cho_solve((factor, True), self.targets(seen, seen)), factor
        factor = cholesky(self._scatter.of(seen), penalty, "ridge")
        return cho_solve((factor, True), self._totals[list(seen)].T, check_finite=False), factor


class RanpacSettings(WidenedSettings):
    first_defaults: ClassVar[dict[str, Any]] = {"form": "paper"}

    width: Width = 10_000
    # The paper chooses the ridge on a phase's own samples. PILOT also scales the weights.
    form: Literal["auto", "paper", "pilot"] = "auto"


class Ranpac(Ridge):
    """RanPAC (McDonnell et al. 2023), without its first-phase adapter.

    Ridge regression on random ReLU features, with a ridge that each phase chooses anew.
    """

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
