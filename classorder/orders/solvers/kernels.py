"""Compiled loops that several solvers share."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numba
import numpy as np

from ..objectives import Floats, Ints

P = ParamSpec("P")
R = TypeVar("R")


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, keep the machine code on disk, and let threads run side by side."""
    try:
        kernel: Callable[P, R] = numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # neither the install nor the home folder can be written
        kernel = numba.njit(nogil=True)(function)
    return kernel


@compiled
def nearest_neighbours(matrix: Floats, count: int) -> Ints:
    """Each row's `count` nearest other rows, nearest first. Ties go to the lower row."""
    nearest = np.empty((len(matrix), count), np.int64)
    for row in range(len(matrix)):
        filled = 0
        for other in range(len(matrix)):
            if other == row:
                continue
            place, filled = filled, min(filled + 1, count)
            while place > 0 and matrix[row, other] < matrix[row, nearest[row, place - 1]]:
                if place < count:
                    nearest[row, place] = nearest[row, place - 1]
                place -= 1
            if place < count:
                nearest[row, place] = other
    return nearest
