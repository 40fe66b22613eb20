"""The closed-form learners that measure a distance to each class's mean."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpotrf, dtrtri

from ...datasets.dataset import Split
from ...errors import InputError
from .classifier import Classifier, Matrix, PerClass, Scores, Settings, chunks, unit
from .penalty import OR_AUTO, Penalty, Scatter, cholesky

FOLDS = 10  # the shrinkage depends on every sample, so leaving one out has no formula
PILOT_SHRINKAGE = 100


class Ncm(PerClass[Settings]):
    """Nearest class mean, as in SimpleCIL (Zhou et al. 2023): the cosine to the raw mean."""

    @cached_property
    def _means(self) -> Matrix:
        return unit(np.array([self.samples(label).mean(0) for label in range(len(self.rows))]))

    def scores(self, seen: Sequence[int], new: Sequence[int], queries: NDArray[Any]) -> Scores:
        means = self._means[list(seen)]
        return np.concatenate([unit(part) @ means.T for part in chunks(queries)], dtype=np.float32)

    def left_out(self, seen: Sequence[int], classes: Sequence[int]) -> Scores:
        scores, labels = self.scores(seen, seen, self.samples(*classes)), self.labels(classes)
        for label in classes:
            samples = self.samples(label)
            own = (unit(samples) * unit(samples.sum(0) - samples)).sum(1)
            scores[labels == label, list(seen).index(label)] = own if len(own) > 1 else -np.inf
        return scores


class SldaSettings(Settings):
    first_defaults: ClassVar[dict[str, Any]] = {"shrinkage": 1e-4}

    shrinkage: Annotated[Annotated[float, Field(gt=0, le=1)] | Literal["auto"], OR_AUTO] = "auto"


class Slda(Classifier[SldaSettings]):
    """Linear discriminant analysis, as in Deep SLDA (Hayes and Kanan 2020).

    Class means and one covariance: that of all samples seen, each about its class's mean.
    """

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


class FecamSettings(Settings):
    # The authors' two forms, and PILOT's. `auto` is `resnet` where no feature is negative.
    form: Literal["auto", "vit", "resnet", "pilot"] = "auto"
    diagonal: PositiveFloat = 1.0
    off_diagonal: NonNegativeFloat | None = None  # 1 for `resnet`, and 0 for `vit`

    @property
    def revision(self) -> int:
        return 2 if self.form in ("auto", "resnet") else 1  # `resnet` was shrunk once


class Fecam(PerClass[FecamSettings]):
    """FeCAM (Goswami et al. 2023): the Mahalanobis distance to each class."""

    settings_type = FecamSettings

    def __init__(
        self, settings: FecamSettings, train: Split, rows: Sequence[NDArray[np.int64]], seed: int
    ) -> None:
        self.form = settings.form
        if self.form in ("auto", "resnet"):
            signed = any(train.read(own).min() < 0 for own in rows)
            if signed and self.form == "resnet":
                raise InputError("form=resnet takes roots: some features are negative. Use vit.")
            self.form = "vit" if signed else "resnet"
        super().__init__(settings.model_copy(update={"form": self.form}), train, rows, seed)

    @property
    def side(self) -> int:
        return self.width

    @property
    def numbers_held(self) -> int:
        return super().numbers_held + 3 * self.side**2

    def scores(self, seen: Sequence[int], new: Sequence[int], queries: NDArray[Any]) -> Scores:
        points, scores = self._points(queries), np.empty((len(queries), len(seen)), np.float32)
        for column, label in enumerate(seen):
            scores[:, column] = self._closeness(self.samples(label), points)
        return scores

    def left_out(self, seen: Sequence[int], classes: Sequence[int]) -> Scores:
        """Every class goes without the fold. One that kept all its samples would seem nearer."""
        folds = np.concatenate([self._folds(label) for label in classes])
        queries = self.samples(*classes)
        scores = np.full((len(queries), len(seen)), -np.inf, np.float32)
        for fold in np.unique(folds):
            points = self._points(queries[folds == fold])
            for column, label in enumerate(seen):
                if len(kept := self.samples(label)[self._folds(label) != fold]):
                    scores[folds == fold, column] = self._closeness(kept, points)
        return scores

    def _folds(self, label: int) -> NDArray[np.int64]:
        return np.arange(len(self.rows[label]), dtype=np.int64) % FOLDS

    def _points(self, vectors: NDArray[Any]) -> Matrix:
        return unit(np.sqrt(vectors.clip(0), dtype=float) if self.form == "resnet" else vectors)

    def _closeness(self, samples: Matrix, points: Matrix) -> Matrix:
        """Minus the squared distance of the points from the class that has these samples."""
        centre = unit(samples).mean(0) if self.form == "vit" else self._points(samples.mean(0))
        correlation = self._correlation(samples)
        factor, singular = dpotrf(correlation, lower=True)
        if singular or self.form == "pilot":  # PILOT's is always one short of full rank
            values, axes = np.linalg.eigh(correlation)
            kept = np.abs(values) > 1e-10 * values[-1]
            axes, weights = axes[:, kept], 1 / values[kept]
            return -np.concatenate([((p - centre) @ axes) ** 2 @ weights for p in chunks(points)])
        inverse = dtrtri(factor, lower=True)[0]
        whitened = (dtrmm(1.0, inverse, (p - centre).T, lower=True).T for p in chunks(points))
        return -np.concatenate([np.einsum("ij,ij->i", part, part) for part in whitened])

    def _correlation(self, samples: Matrix) -> Matrix:
        spread = samples
        if self.form != "pilot":
            spread = unit(samples) if self.form == "vit" else np.sqrt(samples)
        spread = spread - spread.mean(0)
        covariance, identity = spread.T @ spread / max(1, len(spread) - 1), np.eye(self.width)
        if self.form == "pilot":  # it correlates the rows of the matrix, as if they were samples
            return np.atleast_2d(np.corrcoef(covariance + PILOT_SHRINKAGE * identity))
        on = covariance.trace() / self.width
        if on <= 1e-24 * np.square(samples).mean():  # one sample, or copies of it
            return identity
        off = (covariance.sum() - covariance.trace()) / max(1, self.width * (self.width - 1))
        weight = self.settings.off_diagonal
        weight = float(self.form == "resnet") if weight is None else weight
        # The authors' code for ResNets shrinks twice, the second time by the means of the result.
        times = 2 if self.form == "resnet" else 1
        on *= (1 + self.settings.diagonal) ** times - 1
        off *= (1 + weight) ** times - 1
        covariance += (on - off) * identity + off
        deviations = np.sqrt(covariance.diagonal())
        correlation: Matrix = covariance / np.outer(deviations, deviations)
        return correlation
