"""Results that give the accuracy after each phase: a column, or a row, for each."""

import math
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ...errors import InputError, some
from ...progress import log
from ..intervals import Floats

Points = dict[int, float]  # the accuracy after each phase, by the number that the file gives it

PHASE = "phase "  # and its number: our name for a phase's column
ROUNDING = 1.0  # points by which a stated accuracy may be off its phases
_WORD = r"(?:phase|task|step|session|stage|experience)"
_ACCURACY = r"(?:acc|accuracy|top_?1(?:_acc|_accuracy)?)"
_COLUMN = re.compile(
    rf"(?:{_ACCURACY}_?)?(?:after_)?(?:(?:{_WORD}|t)_?)?(\d{{1,5}})(?:_{_ACCURACY})?"
)


def curve_column(title: str) -> str | None:
    """Our name for a title such as task_3; or, in a file with a row a phase, for task or acc."""
    if re.fullmatch(_WORD, title):
        return "phase"
    if re.fullmatch(_ACCURACY, title):
        return "accuracy"
    numbered = _COLUMN.fullmatch(title)
    return f"{PHASE}{int(numbered[1])}" if numbered else None


def phase_number(cell: str, source: str) -> int:
    if not (
        found := re.fullmatch(rf"(?:{_WORD}|t)?[\s_-]*(\d{{1,5}})(?:[.,]0+)?", cell.casefold())
    ):
        raise InputError(
            f"{source}: {cell!r} is not a phase's number. Number every row's phase, and remove "
            "rows of averages."
        )
    return int(found[1])


def from_one(points: list[Points]) -> list[Points]:
    """Count a file's phases from 1, where it counts them from 0."""
    if not any(0 in own for own in points):
        return points
    return [{number + 1: value for number, value in own.items()} for own in points]


def merged(rows: Iterable[tuple[Points, str]]) -> Points:
    """The points of one run's rows, each with its source."""
    points: Points = {}
    sources: dict[int, str] = {}
    for own, source in rows:
        for number, value in own.items():
            if math.isnan(points.get(number, math.nan)):
                points[number], sources[number] = value, source
            elif abs(points[number] - value) > 1e-6:
                raise InputError(
                    f"{sources[number]} and {source}: give {points[number]:g} and {value:g} for "
                    "the same phase of the same run (data set, protocol, method, order and seed). "
                    "Remove one, or tell them apart by seed or by the method's label."
                )
    return points


def with_curves(runs: pd.DataFrame) -> pd.DataFrame:
    """Turn the `curve` points of one data set and protocol into tuples, and fill in accuracies.

    An accuracy that the file states is kept, unless the curve contradicts it.
    A run that lacks a phase has no curve: its last
    number is not a final accuracy, nor is its mean an average accuracy.
    """
    numbers = sorted(
        {k for points in runs["curve"] for k, value in points.items() if not math.isnan(value)}
    )
    if not numbers:
        return runs.assign(curve=None)
    stated, where = runs["final_accuracy"], runs["source"][runs["curve"].map(bool)].iloc[0]
    # 1, 2, 3; or the classes seen, such as 50, 60, 70.
    steps = set(np.diff(numbers))
    regular = len(steps) == 1 and (numbers[0] == 1) == (steps == {1})
    table = np.array([[points.get(k, math.nan) for k in numbers] for points in runs["curve"]])
    missing = np.isnan(table)
    if not regular or missing.any(axis=1).all():
        problem = f"{where}: the phases are numbered {some(numbers, 12)}, and no run has them all."
        if not regular:
            problem = f"{where}: the phases are numbered {some(numbers, 12)}, so some are missing."
        if stated.isna().all() and runs["average_accuracy"].isna().all():
            raise InputError(f"{problem} Give the accuracy after every phase, numbered from 1.")
        log.warning("%s The report does not use them.", problem)
        return runs.assign(curve=None)
    if (differing := abs(stated - table[:, -1]) > ROUNDING).any():
        # Columns that rise, or whose mean is the final accuracy, may be each task's own at the end.
        is_curve = (table[:, 0] > table[:, -1]) & (abs(stated - table.mean(axis=1)) > ROUNDING)
        if is_curve[differing].all():
            _refuse(runs, differing, "final_accuracy", table[:, -1], "the last phase")
        log.warning(
            "%s: the last phase's accuracy is not the final accuracy, so the report does not take "
            "the phases for a curve.",
            runs["source"][differing].iloc[0],
        )
        return runs.assign(curve=None)
    if (partial := missing.any(axis=1) & ~missing.all(axis=1)).any():
        log.warning(
            "%s: this run lacks some of the %d phases (%d runs do), so its curve is left out. "
            "Runs with other phases need a column 'protocol'.",
            runs["source"][partial].iloc[0],
            len(numbers),
            partial.sum(),
        )
    curves = [None if np.isnan(row).any() else tuple(row.tolist()) for row in table]
    average = runs["average_accuracy"]
    averages, later = table.mean(axis=1), table[:, 1:].mean(axis=1)
    if (wrong := abs(average - averages) > ROUNDING).any():
        if (abs(average - later) > ROUNDING).any():
            _refuse(runs, wrong, "average_accuracy", averages, "the mean of the phases")
        averages = np.where(np.isnan(averages), np.nan, later)  # as some papers define it
    return runs.assign(
        curve=pd.Series(curves, runs.index, dtype=object),
        final_accuracy=stated.fillna(pd.Series(table[:, -1], runs.index)),
        average_accuracy=average.fillna(pd.Series(averages, runs.index)),
    )


def _refuse(
    runs: pd.DataFrame, wrong: "pd.Series[bool]", column: str, ours: Floats, what: str
) -> None:
    first = int(wrong.argmax())
    row = runs.iloc[first]
    raise InputError(
        f"{row['source']}: {column} is {row[column]:g}, and {what} is {ours[first]:.2f}. Each "
        "phase's column is the accuracy on all classes seen so far. Remove the ones that are not."
    )
