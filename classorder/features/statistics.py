"""What is kept of each class's features, and its file."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat

from ..arguments import checked
from ..datasets.dataset import DatasetRef
from ..datasets.names import checked_names, rows_of
from ..errors import InputError, some, validated
from ..files import PathLike, check_header, header, read_npz, write_npz
from ..limits import ROUND_OFF

_REQUIRED = ("classes", "counts", "means")
_OPTIONAL = ("covariances", "fourier_means", "confusion")


class _StatisticsMeta(BaseModel):
    proxy: str | None = None
    dataset: DatasetRef | None = None
    accuracy: FiniteFloat | None = None
    settings: dict[str, Any] = {}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassStatistics:
    """Statistics of the training features of c classes, in d dimensions.

    Attributes:
        classes: the c names, in the order of every array's first axis.
        counts: (c,) samples of each class.
        means: (c, d).
        covariances: (c, d, d), with divisor n - 1 and no ridge; None if only means were kept.
        fourier_means: (c, m) class means of random Fourier features, for `mmd`.
        confusion: (c, c); row a, column b is the share of class a's training images that the
            supervised proxy takes for class b. None for other proxies.
        proxy, dataset: where the features came from.
        accuracy: a trained proxy's test accuracy at its own task, in percent.
        settings: everything else that decided the numbers.
    """

    classes: tuple[str, ...]
    counts: NDArray[np.int64]
    means: NDArray[np.float64]
    covariances: NDArray[np.float64] | None = None
    fourier_means: NDArray[np.float64] | None = None
    confusion: NDArray[np.float64] | None = None
    proxy: str | None = None
    dataset: DatasetRef | None = None
    accuracy: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", checked_names(self.classes))
        c = len(self.classes)
        self._check("counts", (c,), np.int64)
        self._check("means", (c, None), np.float64)
        self._check("covariances", (c, self.dims, self.dims), np.float64)
        self._check("fourier_means", (c, None), np.float64)
        self._check("confusion", (c, c), np.float64)
        check_counts(self.classes, self.counts, means_only=self.covariances is None)
        if self.covariances is not None:
            for name, matrix in zip(self.classes, self.covariances, strict=True):
                if np.abs(matrix - matrix.T).max() > ROUND_OFF * np.abs(matrix.trace()):
                    raise InputError(f"The covariance of class {name!r} is not symmetric.")

    def __repr__(self) -> str:
        return f"ClassStatistics({len(self.classes)} classes, {self.dims} dimensions)"

    @property
    def dims(self) -> int:
        return int(self.means.shape[1])

    @checked
    def subset(self, names: Iterable[str]) -> Self:
        """The statistics of these classes, in this order."""
        rows = rows_of(map(str, names), self.classes, "The statistics file")
        names = tuple(self.classes[row] for row in rows)
        if names == self.classes:
            return self
        arrays = {key: array[rows] for key, array in self._arrays().items()}
        if "confusion" in arrays:
            arrays["confusion"] = arrays["confusion"][:, rows]
        return replace(self, classes=names, **arrays)

    @checked
    def save(self, path: PathLike) -> None:
        meta = _StatisticsMeta.model_validate(self, from_attributes=True).model_dump()
        arrays = {"classes": np.array(self.classes), **self._arrays()}
        write_npz(path, arrays, header("stats") | meta)

    @classmethod
    @checked
    def load(cls, path: PathLike) -> Self:
        arrays, meta = read_npz(path)
        check_header(path, meta, "stats")
        if missing := [key for key in _REQUIRED if key not in arrays]:
            raise InputError(
                f"{path}: has no array {some(missing)}, so it holds no class statistics. "
                "'classorder features' writes them; give it your own features with --embeddings."
            )
        known: dict[str, Any] = {key: arrays.get(key) for key in _REQUIRED + _OPTIONAL}
        about = validated(f"{path}: meta", _StatisticsMeta, meta)
        try:
            return cls(**known, **dict(about))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def _arrays(self) -> dict[str, Any]:
        stored = {key: getattr(self, key) for key in _REQUIRED[1:] + _OPTIONAL}
        return {key: array for key, array in stored.items() if array is not None}

    def _check(self, key: str, shape: tuple[int | None, ...], dtype: type[np.generic]) -> None:
        """Convert one array, if it has this shape (None is any length) and is finite."""
        if getattr(self, key) is None and key in _OPTIONAL:
            return
        try:
            array = np.asarray(getattr(self, key))
        except ValueError as error:
            raise InputError(f"{key!r} has rows of different lengths. Use one length.") from error
        fits = array.ndim == len(shape) and all(
            found > 0 and wanted in (found, None)
            for found, wanted in zip(array.shape, shape, strict=True)
        )
        if not fits or array.dtype.kind not in "fiu":
            wanted = ", ".join(str(length or "any") for length in shape)
            raise InputError(
                f"{key!r} must be numbers of shape ({wanted}), not {array.dtype} of shape "
                f"{array.shape}."
            )
        for name, values in zip(self.classes, array, strict=True):
            if not np.isfinite(values).all():
                raise InputError(
                    f"{key!r} of class {name!r} holds NaN or infinity. Every feature must be a "
                    "finite number."
                )
        object.__setattr__(self, key, np.ascontiguousarray(array, dtype=dtype))


def check_counts(classes: Iterable[str], counts: NDArray[np.int64], *, means_only: bool) -> None:
    """A mean needs one sample, and a covariance two."""
    count_of = dict(zip(classes, counts.tolist(), strict=True))
    if empty := [name for name, count in count_of.items() if count < 1]:
        raise InputError(f"Class {some(empty)} has no training sample. Add some, or leave it out.")
    if not means_only and (lone := [name for name, count in count_of.items() if count < 2]):
        raise InputError(
            f"Class {some(lone)} has only one training sample, and a covariance needs two. "
            "Add samples, or pass --means-only and use the cosine or mmd metric."
        )
