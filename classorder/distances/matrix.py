"""The matrix of distances between classes, and its .npz or CSV file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from ..arguments import checked
from ..datasets.dataset import DatasetRef
from ..datasets.names import checked_names, clean, match_names, rows_of
from ..errors import InputError, some, validated
from ..files import PathLike, check_header, header, read_npz, write_npz
from ..limits import ROUND_OFF
from ..progress import log
from ..tables import TABLE_SUFFIXES, parse_numbers, read_rows, write_rows

Settings = dict[str, str | int | float | None]

_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?", re.IGNORECASE)
_LAYOUT = "The header and the first column must both name every class, as pandas' to_csv writes."


class _MatrixMeta(BaseModel):
    metric: str | None = None
    proxy: str | None = None
    dataset: DatasetRef | None = None
    settings: Settings = {}


class DistanceMatrix:
    """Distances between named classes: finite, symmetric, not negative, zero on the diagonal.

    Attributes:
        classes: the c class names, in the order of the rows and columns.
        distances: float64 (c, c), read-only. Lower means more alike.
        metric, proxy, dataset: where the distances came from; None where that is not known.
        settings: the options that shaped them, such as the shrinkage that `auto` chose.
    """

    @checked
    def __init__(
        self,
        classes: Iterable[object],
        distances: Any,  # an array, or nested lists
        *,
        metric: str | None = None,
        proxy: str | None = None,
        dataset: DatasetRef | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.classes = checked_names(classes)
        self.distances = _checked_distances(self.classes, distances)
        self.metric = metric
        self.proxy = proxy
        self.dataset = dataset
        self.settings = dict(settings or {})

    def __repr__(self) -> str:
        return f"DistanceMatrix({len(self.classes)} classes, metric={self.metric!r})"

    @checked
    def subset(self, names: Iterable[str]) -> Self:
        """The matrix of these classes, in this order."""
        rows = rows_of(map(str, names), self.classes, "The distance matrix")
        names = [self.classes[row] for row in rows]
        return type(self)(names, self.distances[np.ix_(rows, rows)], **self._origin())

    @checked
    def nearest(self, name: str, count: int = 3) -> list[tuple[str, float]]:
        """The other classes closest to this one, with their distances, closest first."""
        (own,) = rows_of([name], self.classes, "The distance matrix")
        row = self.distances[own]
        others = [i for i in np.argsort(row, kind="stable") if i != own]
        return [(self.classes[i], float(row[i])) for i in others[:count]]

    @checked
    def save(self, path: PathLike) -> None:
        """Write an .npz file, or a .csv file, which keeps names and numbers only."""
        check_matrix_name(path)
        if _is_table(path):
            _write_table(path, self.classes, self.distances)
            return
        meta = header("distances") | _MatrixMeta(**self._origin()).model_dump()
        write_npz(path, {"classes": np.array(self.classes), "distances": self.distances}, meta)

    @classmethod
    @checked
    def load(cls, path: PathLike) -> Self:
        """Read an .npz file with `classes` and `distances`, or a CSV file named on both sides."""
        classes: Iterable[object]
        if _is_table(path):
            (classes, distances), meta = _read_table(path), _MatrixMeta()
        else:
            classes, distances, meta = _read_arrays(path)
        try:
            return cls(classes, distances, **dict(meta))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def _origin(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in _MatrixMeta.model_fields}


def check_matrix_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".npz", ".csv"):
        raise InputError(f"{path}: a matrix is written as .npz or .csv. Use one of them.")


def _is_table(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (*TABLE_SUFFIXES, ".txt")


def _read_arrays(path: PathLike) -> tuple[Iterable[object], NDArray[Any], _MatrixMeta]:
    arrays, meta = read_npz(path)
    check_header(path, meta, "distances")
    if missing := [key for key in ("classes", "distances") if key not in arrays]:
        raise InputError(
            f"{path}: has no array {some(missing)}. A matrix file holds 'classes' (c names) and "
            "'distances' (c by c); 'classorder distances' writes one."
        )
    return arrays["classes"], arrays["distances"], validated(f"{path}: meta", _MatrixMeta, meta)


def _checked_distances(classes: tuple[str, ...], given: ArrayLike) -> NDArray[np.float64]:
    try:
        values = np.asarray(given)
    except ValueError as error:
        raise InputError("The matrix's rows differ in length. Give the whole square.") from error
    if values.dtype.kind not in "fiu":
        raise InputError(f"The distances must be real numbers, not {values.dtype}.")
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise InputError(
            f"The matrix is not square: its shape is {values.shape}. Give one row and one column "
            "for each class (scipy's squareform turns pdist's output into that)."
        )
    if len(values) != len(classes):
        raise InputError(
            f"The matrix has {len(values)} rows but {len(classes)} class names. Name each row once."
        )
    values = values.astype(np.float64, order="C")

    def first(faulty: NDArray[np.bool_]) -> tuple[int, int]:
        return divmod(int(faulty.argmax()), len(classes))

    def entry(row: int, column: int) -> str:
        return f"from {classes[row]!r} to {classes[column]!r} is {values[row, column]:.9g}"

    if (faulty := ~np.isfinite(values)).any():
        raise InputError(
            f"The distance {entry(*first(faulty))}. Every pair needs a finite number, "
            "not NaN or infinity."
        )
    # The median of a few rows, so that one huge entry cannot hide a fault among the others.
    tolerance = ROUND_OFF * float(np.median(np.abs(values[:100])))
    if (faulty := values < -tolerance).any():
        raise InputError(
            f"The distance {entry(*first(faulty))}, which is negative. "
            "If these are similarities, subtract them from the largest."
        )
    for row in range(len(classes)):  # by rows, to need no second matrix
        across, down = values[row, row + 1 :], values[row + 1 :, row]
        if (faulty := np.abs(across - down) > tolerance + ROUND_OFF * across).any():
            column = row + 1 + int(faulty.argmax())
            raise InputError(
                f"The matrix is not symmetric: the distance {entry(row, column)}, and "
                f"{entry(column, row)}. Correct the pair, or average the matrix with its transpose."
            )
        across[:] = down[:] = np.maximum(across + (down - across) / 2, 0)
    if (diagonal := values.diagonal()).max() > tolerance:
        row = int(diagonal.argmax())
        if (diagonal >= values.max(axis=1)).all():
            raise InputError(
                f"The distance {entry(row, row)}, and no other class is farther: these look like "
                "similarities. Subtract them from the largest."
            )
        log.warning("The distance %s. The whole diagonal is taken as 0.", entry(row, row))
    np.fill_diagonal(values, 0)
    values.flags.writeable = False
    return values


def _write_table(path: PathLike, classes: Sequence[str], values: NDArray[np.float64]) -> None:
    rows = ([name, *row.tolist()] for name, row in zip(classes, values, strict=True))
    write_rows(path, chain([["class", *classes]], rows))


def _read_table(path: PathLike) -> tuple[list[str], NDArray[np.float64]]:
    """Names and values in the header's order. Rows are joined by name, so they may be sorted."""
    header, *rows = read_rows(path)
    if not rows:
        raise InputError(f"{path}: has a header but no rows. {_LAYOUT}")
    width = Counter(map(len, rows)).most_common(1)[0][0]
    # R leaves the corner cell out of the header.
    has_corner = len(header) != width - 1
    # In a bare symmetric matrix the first row and column match too, and would pass for names.
    if has_corner and _NUMBER.fullmatch(header[0]):
        raise InputError(f"{path}: starts with the number {header[0]}, not with names. {_LAYOUT}")
    classes = [clean(name) for name in header[has_corner:]]
    for row in rows:
        if len(row) != len(classes) + 1:
            raise InputError(
                f"{path}, line {row.line}: row {row[0]!r} has {len(row) - 1} values, but the "
                f"header names {len(classes)} classes. Give one value for each."
            )
    try:
        row_names = match_names([row[0] for row in rows], classes, f"{path}, first column")
    except InputError as error:
        raise InputError(f"{error} {_LAYOUT}") from error
    if repeated := [name for name, count in Counter(row_names).items() if count > 1]:
        raise InputError(f"{path}: class {some(repeated)} has more than one row. {_LAYOUT}")
    row_of = dict(zip(row_names, rows, strict=True))
    if missing := [name for name in classes if name not in row_of]:
        raise InputError(
            f"{path}: the matrix is not square: column {some(missing)} has no row. {_LAYOUT}"
        )

    def where(cell: int) -> str:
        row, column = divmod(cell, len(classes))
        return f"{path}, the distance from {classes[row]!r} to {classes[column]!r}"

    values = parse_numbers([cell for name in classes for cell in row_of[name][1:]], where)
    return classes, np.array(values).reshape(len(classes), len(classes))
