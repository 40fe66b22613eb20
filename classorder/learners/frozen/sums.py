"""A sum of one square matrix for each class seen, which grows as classes arrive."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dpotrf

from ...errors import InputError
from .classifier import Matrix, chunks

KEPT_BYTES = 1 << 30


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
