"""Files with one row a run, as a study writes them and as people fill them in."""

import math
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from ...datasets.names import clean
from ...errors import InputError, some
from ...measures import AVERAGE, FINAL, MEASURES
from ...progress import log
from ...tables import TableRow, parse_numbers, read_rows, write_rows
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


def read_results(path: Path, *, known_percent: bool = False) -> pd.DataFrame:
    """Every row: NAMES as text, MEASURES and scores as numbers (NaN if blank), the points of its
    `curve`, and its `source`.

    An accuracy up to 1 may be a fraction, so it needs a % sign unless `known_percent`.
    """
    head, *rows = read_rows(path)
    places, curve_places = _columns(head, path)
    width = max(place for place, title in enumerate(head, 1) if title)
    for row in rows:
        if any(row[len(head) :]):
            raise InputError(
                f"{path}, line {row.line}: has more cells than the header. Write numbers with a "
                "decimal point, and quote any name that holds the separator."
            )
        if len(row) < width:
            raise InputError(
                f"{path}, line {row.line}: has {len(row)} cells where the header has {width}, so "
                "its numbers may be in the wrong columns. Give every cell, even an empty one."
            )
    # Joining the files of several jobs with `cat` repeats the header.
    rows = [row for row in rows if row != head]
    if not rows:
        raise InputError(f"{path}: has a header and no rows. Add one row for each run.")
    sources = [f"{path}, line {row.line}" for row in rows]
    cells = {column: [row[place] for row in rows] for column, place in places.items()}
    columns = [*MEASURES] + [column for column in cells if column.startswith(SCORE)]
    frame = pd.DataFrame(_names(cells, sources) | _numbers(cells, columns, sources, known_percent))
    cells = {column: [row[place] for row in rows] for column, place in curve_places.items()}
    try:
        points = _points(cells, sources, known_percent)
    except InputError as error:
        if frame[ACCURACIES].isna().all(axis=None):
            raise
        log.warning("%s The report takes no curve from this file.", error)
        points = _points({}, sources, known_percent)
    return frame.assign(curve=pd.Series(points, dtype=object), source=sources)


def _columns(head: TableRow, path: Path) -> tuple[dict[str, int], dict[str, int]]:
    """The place of each column that we read: those of a run, and those of its curve."""
    plain = ["_".join(re.findall(r"[^\W_]+", title.casefold())) for title in head]  # "Seed #"
    places: dict[str, int] = {}
    curve: dict[str, list[int]] = {}
    for place, (title, column) in enumerate(zip(head, plain, strict=True)):
        if score := re.fullmatch(r"score\s*:\s*(.+)", title, re.IGNORECASE):
            column = SCORE + score[1]
        if column in places:
            raise InputError(f"{path}: has two columns named {column!r}. Keep one.")
        if score or column in NAMES or column in MEASURES:
            places[column] = place
        # A plan's `task` is a job's number.
        elif (part := curves.curve_column(column)) and (
            column != "task" or "order_file" not in plain
        ):
            curve.setdefault(part, []).append(place)
    long = {part: curve.pop(part) for part in sorted({"phase", "accuracy"} & set(curve))}
    curve = long if len(long) == 2 else curve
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
    measured = curve or places.keys() & MEASURES
    for needed in (["method"], ["order", "order_id"], [] if measured else ACCURACIES):
        if needed and not any(column in places for column in needed):
            raise InputError(
                f"{path}: has no column {' or '.join(map(repr, needed))}; its header is "
                f"{some(head, 12)}. A results file needs method, order, and final_accuracy, "
                "average_accuracy or a curve: columns 'phase 1', 'phase 2' and so on, or columns "
                "'phase' and 'accuracy'."
            )
    if ignored:
        log.warning("%s: the report does not use the column %s.", path, some(ignored.values()))
    if curve:
        titles = some((head[place] for place in curve_places.values()), 3)
        log.info("%s: reading %s as the accuracy on all classes seen so far.", path, titles)
    return places, curve_places


def _points(
    cells: dict[str, list[str]], sources: Sequence[str], known_percent: bool
) -> list[curves.Points]:
    if "phase" in cells:
        values = _numbers(cells, ["accuracy"], sources, known_percent)["accuracy"]
        numbers = map(curves.phase_number, cells["phase"], sources)
        return curves.from_one([{k: value} for k, value in zip(numbers, values, strict=True)])
    columns = _numbers(cells, list(cells), sources, known_percent)
    numbered = {int(name.removeprefix(curves.PHASE)): own for name, own in columns.items()}
    return curves.from_one(
        [{k: own[row] for k, own in numbered.items()} for row in range(len(sources))]
    )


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


def join_results(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One row a run. A filled row replaces a blank one; two that disagree are an error.

    `curve` becomes a tuple of accuracies, or None.
    """
    frame = pd.concat(frames, ignore_index=True)
    for column in NAMES:
        frame[column] = _one_spelling(frame[column])
    _identify_orders(frame)
    _fill_families(frame)
    numbers = [*MEASURES, *score_columns(frame)]
    by_run = frame.groupby(NAMES, sort=False)
    for column in MEASURES:
        _refuse_conflicts(
            frame[(by_run[column].transform("max") - by_run[column].transform("min")) > 1e-6],
            NAMES,
            column,
            "the same run (data set, protocol, method, order and seed)",
            "Remove one, or tell them apart by seed or by the method's label.",
        )
    by_order = frame.groupby([*SETTING, "order_id"])
    for column in score_columns(frame):
        low, high = by_order[column].transform("min"), by_order[column].transform("max")
        _refuse_conflicts(
            frame[high - low > 1e-3 * high.abs()],  # a spreadsheet saves the digits that it shows
            [*SETTING, "order_id"],
            column,
            "the same order",
            "Scores from different matrices need different labels.",
        )
        frame[column] = by_order[column].transform("first")
    runs = by_run[[*numbers, "source"]].first().reset_index()
    points: list[list[tuple[curves.Points, str]]] = [[] for _ in range(len(runs))]
    for run, own, source in zip(by_run.ngroup(), frame["curve"], frame["source"], strict=True):
        points[run].append((own, source))
    runs["curve"] = pd.Series([curves.merged(rows) for rows in points], dtype=object)
    settings = [curves.with_curves(own) for _, own in runs.groupby(SETTING, sort=False)]
    return pd.concat(settings).sort_index().drop(columns="source")


def _identify_orders(frame: pd.DataFrame) -> None:
    """Give rows without an order_id the id that their label has elsewhere, or else the label."""
    given = frame["order_id"].mask(frame["order_id"] == "")
    by_label = given.groupby([frame[column] for column in [*SETTING, "order"]])
    unclear = frame[given.isna() & (by_label.transform("nunique") > 1)]
    if len(unclear):
        row = unclear.iloc[0]
        raise InputError(
            f"{row['source']}: several orders are labelled {row['order']!r}. Give its order_id."
        )
    frame["order_id"] = given.fillna(by_label.transform("first")).fillna(frame["order"])


def _fill_families(frame: pd.DataFrame) -> None:
    """An order has the family that any of its rows gives; failing that, even-2 is of even."""
    given = frame["family"].mask(frame["family"] == "")
    stated = given.groupby([frame[key] for key in [*SETTING, "order", "order_id"]]).transform(
        "first"
    )
    if len(unclear := frame[given.notna() & (given != stated)]):
        row = unclear.iloc[0]
        raise InputError(
            f"{row['source']}: the order {row['order']!r} is of the family {row['family']!r} here, "
            "and of another above. Give each order its own label."
        )
    unnumbered = frame["order"].str.replace(r"([^\d\s_-])[\s_-]*\d+$", r"\1", regex=True)
    frame["family"] = _one_spelling(stated.fillna(unnumbered))


def _one_spelling(names: "pd.Series[str]") -> "pd.Series[str]":
    """Names that differ only in case, such as WA and wa, are spelt as the first was."""
    return names.groupby(names.str.casefold()).transform("first")


def _refuse_conflicts(
    rows: pd.DataFrame, keys: list[str], column: str, what: str, remedy: str
) -> None:
    for _, same in rows.groupby(keys, sort=False):
        low, high = same.iloc[same[column].argmin()], same.iloc[same[column].argmax()]
        raise InputError(
            f"{low['source']} and {high['source']}: give {column} as {low[column]:g} and "
            f"{high[column]:g} for {what}. {remedy}"
        )
