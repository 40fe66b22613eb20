"""Files with one row a run, as a study writes them and as people fill them in."""

import math
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from ...datasets.names import clean
from ...errors import InputError, some, unknown
from ...measures import AVERAGE, FINAL, MEASURES
from ...orders.parsing.forms import split_pick
from ...progress import log
from ...tables import TableRow, parse_numbers, read_rows, require_whole, write_rows
from . import curves

SETTING = ["dataset", "protocol"]
NAMES = [*SETTING, "method", "family", "order", "order_id", "seed"]
ACCURACIES = [FINAL.name, AVERAGE.name]
PLAN_COLUMNS = ["task", "order_file"]
SCORE = "score:"
_BLANK = {"-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"}


def plain_label(typed: str) -> str:
    return " ".join(clean(typed).split())


def score_columns(frame: pd.DataFrame) -> list[str]:
    return [column for column in frame.columns if column.startswith(SCORE)]


def write_results(path: Path, frame: pd.DataFrame) -> None:
    def cell(value: object) -> object:
        if isinstance(value, float):  # twelve digits leave out the noise of 52.800000000000004
            return None if math.isnan(value) else float(f"{value:.12g}")
        return value

    rows = (map(cell, row) for row in frame.itertuples(index=False))
    write_rows(path, [list(frame.columns), *rows])


def read_results(
    path: Path, *, known_percent: bool = False, measure: str | None = None
) -> pd.DataFrame:
    """Every row: NAMES as text, MEASURES and scores (NaN if blank), `curve` points and `source`.

    An accuracy up to 1 may be a fraction, so it needs a % sign unless `known_percent`. So does
    the `measure` to be reported, where all of a method's values are below 1.
    FILE#curve and FILE#final say what columns such as 'Task 1' hold.
    """
    path, reading, _ = split_pick(path)
    if reading not in (None, *curves.READINGS):
        raise unknown(f"reading of {path}:", str(reading), curves.READINGS)
    head, *rows = read_rows(path)
    places, curve_places = _columns(head, path)
    require_whole(rows, head, path)
    # Joining the files of several jobs with `cat` repeats the header.
    rows = [row for row in rows if row != head]
    if not rows:
        raise InputError(f"{path}: has a header and no rows. Add one row for each run.")
    sources = [f"{path}, line {row.line}" for row in rows]
    cells = {column: [row[place] for row in rows] for column, place in places.items()}
    columns = [*MEASURES] + [column for column in cells if column.startswith(SCORE)]
    frame = pd.DataFrame(_names(cells, sources) | _numbers(cells, columns, sources, known_percent))
    measure = measure or next((column for column in MEASURES if column in cells), None)
    if measure in cells and not known_percent:
        _refuse_fractions(frame, measure, cells[measure], sources)
    cells = {column: [row[place] for row in rows] for column, place in curve_places.items()}
    try:
        points = _points(cells, sources)
        titles = [head[place] for place in curve_places.values()]
        points = curves.as_read(points, titles, frame[FINAL.name], reading, path)
        if any(isinstance(key, int) for key in points[0]):  # but one task's may be below 1%
            curve = ["accuracy"] if "accuracy" in cells else list(cells)
            _numbers(cells, curve, sources, known_percent)
    except InputError as error:
        if frame[ACCURACIES].isna().all(axis=1).any():  # that run would be lost
            raise
        log.warning("%s The report takes no curve from this file.", error)
        points = [{}] * len(rows)
    return frame.assign(curve=pd.Series(points, dtype=object), source=sources)


def _refuse_fractions(
    frame: pd.DataFrame, measure: str, cells: list[str], sources: Sequence[str]
) -> None:
    largest = frame[measure].abs().groupby(frame["method"]).transform("max")
    for cell, value, most, source in zip(cells, frame[measure], largest, sources, strict=True):
        if 0 < abs(value) <= most < 1 and not cell.endswith("%"):
            raise InputError(
                f"{source}: this method's {measure} is always below 1, which looks like a "
                f"fraction. Write {100 * value:g}; or, if it is {value:g} percent, {value:g}%."
            )


def _columns(head: TableRow, path: Path) -> tuple[dict[str, int], dict[str, int]]:
    """The place of each column that we read: those of a run, and those of its curve."""
    plain = ["_".join(re.findall(r"[^\W_]+", title.casefold())) for title in head]  # "Seed #"
    planned = PLAN_COLUMNS if "order_file" in plain else []  # there `task` is a job's number
    places: dict[str, int] = {}
    curve: dict[str, list[int]] = {}
    for place, (title, column) in enumerate(zip(head, plain, strict=True)):
        if score := re.fullmatch(r"score\s*:\s*(.+)", title, re.IGNORECASE):
            column = SCORE + score[1]
        if column in places:
            raise InputError(f"{path}: has two columns named {column!r}. Keep one.")
        if score or column in NAMES or column in MEASURES:
            places[column] = place
        elif (part := curves.curve_column(column)) and column not in planned:
            curve.setdefault(part, []).append(place)
    curve = {part: curve[part] for part in curves.used_columns(list(curve))}
    stated = any(column in places for column in ACCURACIES)
    if twice := [found for found in curve.values() if len(found) > 1]:
        if not stated:
            raise InputError(
                f"{path}: the columns {some(head[place] for place in twice[0])} seem to hold the "
                "same thing. Keep one."
            )
        curve = {}
    curve_places = {part: found[0] for part, found in curve.items()}
    used = {*places.values(), *curve_places.values()}
    ignored = {
        column: head[place]
        for place, column in enumerate(plain)
        if place not in used and column and column not in PLAN_COLUMNS
    }
    absent = [column for column in [*NAMES, *MEASURES] if column not in places]
    for column, title in ignored.items():
        # A misspelt `protocol` or `seed`, if ignored, would pool runs that do not belong together.
        if meant := get_close_matches(column, absent, n=1, cutoff=0.85):
            raise InputError(
                f"{path}: has a column {title!r}. Rename it {meant[0]!r}, or remove it."
            )
    has_names = "method" in places and places.keys() & {"order", "order_id"}
    if not (has_names and (curve or places.keys() & MEASURES)):
        raise InputError(
            f"{path}: has the columns {some(head, 12)}. A results file needs method, order, and "
            "final_accuracy, average_accuracy or a curve: columns 'phase 1', 'phase 2' and so on, "
            "or columns 'phase' and 'accuracy'."
        )
    if ignored:
        log.warning("%s: the report does not use the column %s.", path, some(ignored.values()))
    return places, curve_places


def _points(cells: dict[str, list[str]], sources: Sequence[str]) -> list[curves.Points]:
    axes = [axis for axis in curves.AXES if axis in cells]
    places = [curves.from_one(list(map(curves.phase_number, cells[a], sources))) for a in axes]
    values = _numbers(cells, [key for key in cells if key not in axes], sources, known_percent=True)
    numbered = [name for name in values if name != "accuracy"]
    numbers = curves.from_one([int(name.removeprefix(curves.PHASE)) for name in numbered])
    within = {"accuracy": ()} | {name: (k,) for name, k in zip(numbered, numbers, strict=True)}
    if len(axes) + bool(numbered) > 1 and 1 not in places[0]:
        raise InputError(f"{sources[0]}: a matrix needs a row after each phase, from 0 or 1 on.")
    points: list[curves.Points] = [{} for _ in sources]
    for name, column in values.items():
        for row, value in enumerate(column):
            key = (*(axis[row] for axis in places), *within[name])
            points[row][key if len(key) > 1 else key[0]] = value
    return points


def _names(cells: dict[str, list[str]], sources: Sequence[str]) -> dict[str, list[str]]:
    blank = [""] * len(sources)
    names = {column: [plain_label(cell) for cell in cells.get(column, blank)] for column in NAMES}
    names["order"] = [
        name or key for name, key in zip(names["order"], names["order_id"], strict=True)
    ]
    for column in [*SETTING, "method", "order", "seed"]:
        if not all(names[column]) and (any(names[column]) or column in ("method", "order")):
            raise InputError(
                f"{sources[names[column].index('')]}: {column} is blank. Fill it in on every row "
                "(a merged cell is saved once), and remove rows that are not runs."
            )
    names["seed"] = [re.sub(r"(?<=\d)[.,]0+$", "", seed) for seed in names["seed"]]
    return names


def _numbers(
    cells: dict[str, list[str]], columns: list[str], sources: Sequence[str], known_percent: bool
) -> dict[str, list[float]]:
    count = len(sources)
    typed = [cell for column in columns for cell in cells.get(column, [""] * count)]

    def where(index: int) -> str:
        return f"{sources[index % count]}, {columns[index // count]}"

    bare = ["" if cell.casefold() in _BLANK else cell.removesuffix("%").strip() for cell in typed]
    values = parse_numbers(bare, where)
    for index, (cell, value) in enumerate(zip(typed, values, strict=True)):
        column = columns[index // count]
        if math.isinf(value):
            raise InputError(f"{where(index)}: {cell!r} is not a finite number.")
        percent = not column.startswith(SCORE)
        lowest = MEASURES[column].bounds()[0] if column in MEASURES else 0
        if percent and (value < lowest or value > 100):
            raise InputError(f"{where(index)}: {cell} is not a percentage from {lowest} to 100.")
        # Forgetting and the worst class's accuracy are often that low.
        is_mean = column in ACCURACIES or (percent and column not in MEASURES)
        if is_mean and 0 < value <= 1 and not (known_percent or cell.endswith("%")):
            raise InputError(
                f"{where(index)}: {cell} looks like a fraction, and results are in percent. "
                f"Write {100 * value:g}; or, if it is {value:g} percent, write {value:g}%."
            )
    return {column: values[i * count : (i + 1) * count] for i, column in enumerate(columns)}
