"""A ridge regression's sums, which grow as classes arrive, and the choice of its penalty."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pydantic import ValidationError, WrapValidator
from scipy.linalg import eigh
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dpotrf

from ...errors import InputError
from .classifier import Matrix, chunks

KEPT_BYTES = 1 << 30

# In units of the samples' total variance, so the features' scale does not matter. Largest first.
CANDIDATES = 2 * 10.0 ** -np.arange(0, 10, 0.25)
INFLATION = 1.1  # of the degrees of freedom: it rules out a fit that passes through every sample
MOST_FEATURES = 2048  # of more, an even share stands for all
ROUND_OFF = 1e-12  # a penalty below this share of the largest eigenvalue is lost in the sums


class Scatter:
    """The sum of X'X over classes. `samples` gives a class's X. Only the lower half is filled."""

    def __init__(self, samples: Callable[[int], Matrix], width: int, classes: int) -> None:
        self._samples, self._width = samples, width
        self._seen: set[int] = set()
        self._sum: Matrix | None = None
        # From the second order on, each class's own term is worth keeping.
        self._terms: dict[int, Matrix] | None = None
        self._terms_fit = 8 * classes * width**2 <= KEPT_BYTES

    def of(self, seen: Sequence[int]) -> Matrix:
        """The caller must not change it."""
        total, self._sum = self._sum, None  # an interruption must not leave half a sum
        if total is None or not self._seen <= set(seen):
            if total is not None and self._terms is None and self._terms_fit:
                self._terms = {}
            self._seen, total = set(), self._zeros()
        for label in sorted(set(seen) - self._seen):
            if self._terms is None:
                self._add(label, total)
            else:
                if label not in self._terms:
                    self._terms[label] = self._add(label, self._zeros())
                total += self._terms[label]
        self._seen, self._sum = set(seen), total
        return total

    def _zeros(self) -> Matrix:
        return np.zeros((self._width, self._width), order="F")

    def _add(self, label: int, total: Matrix) -> Matrix:
        for part in chunks(self._samples(label)):
            dsyrk(1.0, part.T, beta=1.0, c=total, lower=True, overwrite_c=True)
        return total


def cholesky(matrix: Matrix, added: float, setting: str) -> Matrix:
    """The lower factor of `matrix`, of which the lower half is read, plus `added` times I."""
    shifted = np.array(matrix, order="F")
    shifted[np.diag_indices_from(shifted)] += added
    factor, failed = dpotrf(shifted, lower=True, overwrite_a=True)
    if failed:
        raise InputError(f"{setting} is {added:g}, too small for these features. Set a larger one.")
    return np.asarray(factor, np.float64)


def _one_complaint(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError as error:
        raise ValueError(f"{error.errors()[0]['msg']}, or 'auto'") from error


OR_AUTO = WrapValidator(_one_complaint)  # for a setting that is a number or "auto"


class Penalty:
    """By generalised cross-validation. `samples` gives those of a class.

    It needs no more than a learner without exemplars keeps: the sums, or fewer samples than
    features. With an `intercept`, the regression is linear discriminant analysis.
    """

    def __init__(
        self,
        samples: Callable[[int], Matrix],
        counts: Sequence[int],
        features: int,
        *,
        intercept: bool,
    ) -> None:
        self._samples, self._counts, self._intercept = samples, np.array(counts), intercept
        self._step = math.ceil(features / MOST_FEATURES)
        self._width = math.ceil(features / self._step)
        self._scatter = Scatter(self._share, self._width, len(counts))
        self._totals: dict[int, Matrix] = {}

    def of(self, seen: Sequence[int]) -> float:
        counts = self._counts[list(seen)]
        count = int(counts.sum())
        decomposed = self._of_samples if count < self._width else self._of_sums
        values, products, variance = decomposed(seen)
        floor = ROUND_OFF * values[-1] or 1.0
        penalties = np.maximum(variance * CANDIDATES, floor)[:, None]
        squares = count - self._intercept * (counts @ counts) / count  # of the targets
        explained = (products * (values + 2 * penalties) / (values + penalties) ** 2).sum(1)
        freedom = count - INFLATION * ((values / (values + penalties)).sum(1) + self._intercept)
        errors = np.full(len(penalties), np.inf)
        np.divide(squares - explained, freedom**2, out=errors, where=freedom > 0)
        return float(penalties[errors.argmin(), 0])

    # Both give the eigenvalues of X'X, the squares of X'Y along each axis, and the total variance.

    def _of_samples(self, seen: Sequence[int]) -> tuple[Matrix, Matrix, float]:
        samples, counts = np.vstack([*map(self._samples, seen)]), self._counts[list(seen)]
        samples -= self._intercept * samples.mean(0)
        values, axes = spectrum(samples @ samples.T)
        by_class = np.add.reduceat(axes, counts.cumsum() - counts)
        return values, values * np.square(by_class).sum(0), samples.var(0).sum()

    def _of_sums(self, seen: Sequence[int]) -> tuple[Matrix, Matrix, float]:
        scatter, counts = self._scatter.of(seen), self._counts[list(seen)]
        totals, count = np.array([self._totals[label] for label in seen]), counts.sum()
        mean = totals.sum(0) / count
        variance = scatter.trace() / count - mean @ mean
        origin = self._intercept * mean
        values, axes = spectrum(scatter - count * np.outer(origin, origin))
        products = np.square((totals - np.outer(counts, origin)) @ axes).sum(0)
        return self._step * values, self._step * products, self._step * variance

    def _share(self, label: int) -> Matrix:
        share = self._samples(label)[:, :: self._step]
        self._totals[label] = share.sum(0)
        return share


def spectrum(products: Matrix) -> tuple[Matrix, Matrix]:
    """The eigenvalues, rising, and their axes. The lower half is read, and may be overwritten."""
    values, axes = eigh(products, overwrite_a=True, check_finite=False, driver="evd")
    return values.clip(0), axes
