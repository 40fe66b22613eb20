"""Results that give the accuracy after each phase, on each phase's classes, or both."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError, some
from ...measures import backward_transfer, curve_of, forgetting
from ...progress import log
from ..intervals import Floats

# By t: the accuracy after phase t. By (t, j): that on phase j's classes alone.
Points = dict[Any, float]

PHASE = "phase "  # and its number: our name for a numbered column
AXES = ("phase", "task")  # and for the columns that number the rows
READINGS = ("curve", "final")
ROUNDING = 1.0  # points by which a stated accuracy may be off its phases
_TIME, _TASK = "phase|step|session|stage", "task|experience"
_WORD = f"(?:{_TIME}|{_TASK})"
_ACCURACY = r"(?:acc|accuracy|top_?1(?:_acc|_accuracy)?)"
_COLUMN = re.compile(
    rf"(?:{_ACCURACY}_?)?(?:after_)?(?:(?:{_WORD}|t)_?)?(\d{{1,5}})(?:_{_ACCURACY})?"
)


def curve_column(title: str) -> str | None:
    """Our name for a title such as task_3; or, in a file with a row a phase, for step or acc."""
    if numbered := _COLUMN.fullmatch(title):
        return f"{PHASE}{int(numbered[1])}"
    names = {"phase": f"{_TIME}|after(_{_WORD})?", "task": _TASK, "accuracy": _ACCURACY}
    return next((name for name, pattern in names.items() if re.fullmatch(pattern, title)), None)


def used_columns(names: Sequence[str]) -> list[str]:
    """Those that make a curve or a matrix together."""
    numbered = [name for name in names if name.startswith(PHASE)]
    axes, values = [axis for axis in AXES if axis in names], ["accuracy"] * ("accuracy" in names)
    if "phase" in axes and {f"{PHASE}0", f"{PHASE}2"} & set(names):  # and not only acc1 and acc5
        return ["phase", *values, *numbered]
    return axes + values if axes and values else numbered


def phase_number(cell: str, source: str) -> int:
    if not (
        found := re.fullmatch(rf"(?:{_WORD}|t)?[\s_-]*(\d{{1,5}})(?:[.,]0+)?", cell.casefold())
    ):
        raise InputError(
            f"{source}: {cell!r} is not a phase's number. Number every row's phase, and remove "
            "rows of averages."
        )
    return int(found[1])


def from_one(numbers: list[int]) -> list[int]:
    return [number + 1 for number in numbers] if 0 in numbers else numbers


def as_read(
    points: list[Points], titles: list[str], final: Iterable[float], pick: str | None, path: Path
) -> list[Points]:
    """One number for each task is a curve, or else the last row of a matrix."""
    table = pd.DataFrame(points).dropna(axis=1, how="all")
    if table.empty or any(isinstance(key, tuple) for key in points[0]):
        return points
    numbers, words = table.columns.to_numpy(int).tolist(), " ".join(titles).casefold()
    first, last = min(numbers), max(numbers)
    falls = table[first].mean() >= table[last].mean()
    off_last, off_mean = (abs(own - list(final)).max() for own in (table[last], table.mean(axis=1)))
    is_sure = "after" in words or first > 1 or off_last <= 0.1  # 50, 60, 70 are classes seen
    is_likely = falls and (re.search(_TIME, words) or off_mean > ROUNDING)
    if pick is None and not (is_sure or is_likely):
        raise InputError(
            f"{path}: {some(titles, 3)} could be a curve (the accuracy on all classes so far, "
            f"which ends at {table[last].mean():.2f} on average), or each task's accuracy at the "
            f"end (which averages {table.mean().mean():.2f}). Give {path}#curve or {path}#final."
        )
    if pick == "final":
        return [{(last, task): value for task, value in own.items()} for own in points]
    log.info("%s: reading %s as the accuracy on all classes seen so far.", path, some(titles, 3))
    return points


def merged(rows: Iterable[tuple[Points, str]]) -> Points:
    """The points of one run's rows, each with its source."""
    points: Points = {}
    sources: dict[object, str] = {}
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


def with_matrices(runs: pd.DataFrame) -> pd.DataFrame:
    """Fill in what the matrices of one data set and protocol give, and leave only curves."""
    known = [{k: v for k, v in own.items() if not math.isnan(v)} for own in runs["curve"]]
    keys = {key for own in known for key in own}
    count = max((max(key) if isinstance(key, tuple) else key for key in keys), default=0)
    if 0 < len({key[1] for key in keys if isinstance(key, tuple)}) < count:
        raise InputError(
            f"{runs['source'].iloc[0]}: no run has the accuracy on all {count} tasks. Number them "
            "from 0 or 1, and give runs with other phases another 'protocol'."
        )
    filled = []
    for own, run in zip(known, runs.to_dict("records"), strict=True):
        run["curve"] = {k: value for k, value in own.items() if not isinstance(k, tuple)}
        cells = {k: value for k, value in own.items() if isinstance(k, tuple)}
        found = _of_matrix(cells, count, run) if cells else {}
        filled.append(run | {k: v for k, v in found.items() if k == "curve" or pd.isna(run[k])})
    return pd.DataFrame(filled, runs.index)


def _of_matrix(cells: Points, count: int, run: dict[Any, Any]) -> dict[str, Any]:
    below, above = ([v for (t, j), v in cells.items() if side * (t - j) > 0] for side in (1, -1))
    if max(above, default=0) > ROUNDING and not any(below):
        raise InputError(
            f"{run['source']}: has accuracies on tasks before they were trained, and none after. "
            "Give a row after each phase, and a column for each task."
        )
    if 0 < max(cells.values()) <= 1:
        raise InputError(f"{run['source']}: its accuracies look like fractions. Write percent.")
    phases, sizes = range(1, count + 1), _sizes(run["protocol"], count)
    matrix = [[cells.get((t, j), math.nan) for j in phases[:t]] for t in phases]
    means = curve_of(matrix, sizes)
    found: dict[str, Any] = {}
    if is_whole := not np.isnan(means).any():
        found = {"forgetting": forgetting(matrix), "backward_transfer": backward_transfer(matrix)}
    if run["curve"] or abs(run["final_accuracy"] - means[-1]) > ROUNDING:
        return found  # what the file states of all classes stands: it may weigh the images
    how = "by their classes" if sizes else "equally (a 'protocol' such as 50+10x5 gives sizes)"
    note = f"Accuracies that come from each task's own weigh the tasks {how}, not by test images."
    curve = dict(enumerate(means, 1)) if is_whole else {}
    return found | {"curve": curve, "final_accuracy": means[-1], "note": note}


def _sizes(protocol: str, count: int) -> list[int] | None:
    """Those of a protocol such as 50+10x5, if it has this many phases."""
    if not re.fullmatch(r"([1-9]\d{0,4}(x\d{1,4})?(\+|$))+", protocol):
        return None
    parts = re.findall(r"(\d+)x?(\d*)", protocol)
    sizes = [int(size) for size, times in parts for _ in range(int(times or 1))]
    return sizes if len(sizes) == count else None


def with_curves(runs: pd.DataFrame) -> pd.DataFrame:
    """Turn the `curve` points of one data set and protocol into tuples, and fill in accuracies.

    An accuracy that the file states is kept, unless the curve contradicts it.
    A run that lacks a phase has no curve: its last
    number is not a final accuracy, nor is its mean an average accuracy.
    """
    numbers = sorted({k for points in runs["curve"] for k in points})
    if not numbers:
        return runs.assign(curve=None)
    stated, where = runs["final_accuracy"], runs["source"][runs["curve"].map(bool)].iloc[0]
    # 1, 2, 3; or the classes seen, such as 50, 60, 70.
    steps = set(np.diff(numbers))
    regular = len(steps) == 1 and (numbers[0] == 1) == (steps == {1})
    table = np.array([[points.get(k, math.nan) for k in numbers] for points in runs["curve"]])
    missing = np.isnan(table)
    if not regular or missing.any(axis=1).all():
        fault = "and no run has them all" if regular else "so some are missing"
        problem = f"{where}: the phases are numbered {some(numbers, 12)}, {fault}."
        if stated.isna().all() and runs["average_accuracy"].isna().all():
            raise InputError(f"{problem} Give the accuracy after every phase, numbered from 1.")
        log.warning("%s The report does not use them.", problem)
        return runs.assign(curve=None)
    if (differing := abs(stated - table[:, -1]) > ROUNDING).any():
        _refuse(runs, differing, "final_accuracy", table[:, -1], "the last phase")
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
        "phase's column is the accuracy on all classes seen so far. If each is one task's "
        "accuracy at the end, give FILE#final."
    )
