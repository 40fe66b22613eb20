"""A matrix as CSV: class names in the header and in the first column."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..datasets.names import clean, match_names
from ..errors import InputError, some
from ..files import PathLike
from ..tables import parse_numbers, read_rows, write_rows

_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?", re.IGNORECASE)
_LAYOUT = "The header and the first column must both name every class, as pandas' to_csv writes."


def write_matrix_table(path: PathLike, classes: Sequence[str], values: NDArray[np.float64]) -> None:
    rows = ([name, *row.tolist()] for name, row in zip(classes, values, strict=True))
    write_rows(path, chain([["class", *classes]], rows))


def read_matrix_table(path: PathLike) -> tuple[list[str], NDArray[np.float64]]:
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
