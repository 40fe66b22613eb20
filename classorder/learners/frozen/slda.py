"""Linear discriminant analysis, as in Deep SLDA (Hayes and Kanan 2020)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.linalg import cho_solve, solve_triangular

from .classifier import Classifier, Matrix, Scores, Settings, chunks
from .penalty import OR_AUTO, Penalty
from .sums import Scatter, cholesky


class SldaSettings(Settings):
    first_defaults: ClassVar[dict[str, Any]] = {"shrinkage": 1e-4}

    shrinkage: Annotated[Annotated[float, Field(gt=0, le=1)] | Literal["auto"], OR_AUTO] = "auto"


class Slda(Classifier[SldaSettings]):
    """Class means and one covariance: that of all samples seen, each about its class's mean."""

    settings_type = SldaSettings

    @property
    def side(self) -> int:
        return self.width

    def scores(self, seen: Sequence[int], new: Sequence[int], queries: NDArray[Any]) -> Scores:
        means = self._means[list(seen)]
        centre = means.mean(0)  # no class gains by it, and the scores keep more digits
        factor, _ = self._factor(seen, len(self.labels(seen)))
        weights = cho_solve((factor, True), (means - centre).T, check_finite=False)
        bias = -0.5 * np.einsum("ij,ji->i", means - centre, weights)
        scores = [(part - centre) @ weights + bias for part in chunks(queries)]
        return np.concatenate(scores, dtype=np.float32)

    def left_out(self, seen: Sequence[int], classes: Sequence[int]) -> Scores:
        """Leaving a sample out lowers the scatter by one outer product (Sherman and Morrison)."""
        factor, share = self._factor(seen, max(1, len(self.labels(seen)) - 1))

        def whitened(vectors: Matrix) -> Matrix:
            solved: Matrix = solve_triangular(factor, vectors.T, lower=True, check_finite=False)
            return solved.T

        means, scores = whitened(self._means[list(seen)]), []
        for label in classes:
            own, offsets = list(seen).index(label), whitened(self._centred(label))
            stretch = len(offsets) / max(1, len(offsets) - 1)  # its class's mean moves away
            weight = share * stretch
            lengths, gaps = np.square(offsets).sum(1, keepdims=True), means[own] - means
            along = lengths + offsets @ gaps.T
            squares = 2 * along - lengths + np.square(gaps).sum(1)
            along[:, own] *= stretch
            squares[:, own] *= stretch**2
            squares += weight * along**2 / (1 - weight * lengths)
            if len(offsets) == 1:
                squares[:, own] = np.inf
            scores.append(-squares)
        return np.concatenate(scores, dtype=np.float32)

    @cached_property
    def _means(self) -> Matrix:
        return np.array([self.samples(label).mean(0) for label in range(len(self.rows))])

    @cached_property
    def _scatter(self) -> Scatter:
        return Scatter(self._centred, self.width, len(self.rows))

    @cached_property
    def _chosen(self) -> Penalty:
        return Penalty(self.samples, self.counts, self.width, intercept=True)

    def _centred(self, label: int) -> Matrix:
        centred: Matrix = self.samples(label) - self._means[label]
        return centred

    def _factor(self, seen: Sequence[int], count: int) -> tuple[Matrix, float]:
        """Of the shrunk covariance of `count` samples, and the share that one has in it."""
        if (shrinkage := self.settings.shrinkage) == "auto":
            share, added = 1 / count, self._chosen.of(seen) / count
        else:
            share, added = (1 - shrinkage) / count, shrinkage
        return cholesky(share * self._scatter.of(seen), added, "shrinkage"), share
