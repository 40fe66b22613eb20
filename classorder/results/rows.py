"""results.csv: one row a run, as a study writes it and as people fill it in."""

import math
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from ..datasets.names import clean
from ..errors import InputError, some
from ..progress import log
from ..tables import Row, parse_numbers, read_rows, write_rows

SETTING = ["dataset", "protocol"]
NAMES = [*SETTING, "method", "family", "order", "order_id", "seed"]
ACCURACIES = ["final_accuracy", "average_accuracy"]
MEASURES = [*ACCURACIES, "forgetting"]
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
    """Every row: NAMES as text, MEASURES and scores as numbers (NaN if blank), and `source`.

    An accuracy up to 1 may be a fraction, so it needs a % sign unless `known_percent`.
    """
    head, *rows = read_rows(path)
    places = _columns(head, path)
    for row in rows:
        if any(row[len(head) :]):
            raise InputError(
                f"{path}, line {row.line}: has more cells than the header. Write numbers with a "
                "decimal point, and quote any name that holds the separator."
            )
    # Joining the files of several jobs with `cat` repeats the header.
    rows = [row for row in rows if row != head]
    if not rows:
        raise InputError(f"{path}: has a header and no rows. Add one row for each run.")
    sources = [f"{path}, line {row.line}" for row in rows]
    cells = {
        column: [row[place] if place < len(row) else "" for row in rows]
        for column, place in places.items()
    }
    frame = pd.DataFrame(_names(cells, sources) | _numbers(cells, sources, known_percent))
    return frame.assign(source=sources)


def _columns(head: Row, path: Path) -> dict[str, int]:
    """The place of each column that we read."""
    places: dict[str, int] = {}
    ignored: dict[str, str] = {}
    for place, title in enumerate(head):
        if score := re.fullmatch(r"score\s*:\s*(.+)", title, re.IGNORECASE):
            column = SCORE + score[1]
        else:
            column = "_".join(re.findall(r"[^\W_]+", title.casefold()))  # "Final accuracy (%)"
        if column in places:
            raise InputError(f"{path}: has two columns named {column!r}. Keep one.")
        if score or column in NAMES or column in MEASURES:
            places[column] = place
        elif column and column not in PLAN_COLUMNS:
            ignored[column] = title
    absent = [column for column in [*NAMES, *MEASURES] if column not in places]
    for column, title in ignored.items():
        # A misspelt `protocol` or `seed`, if ignored, would pool runs that do not belong together.
        if meant := get_close_matches(column, absent, n=1, cutoff=0.85):
            raise InputError(
                f"{path}: has a column {title!r}. Rename it {meant[0]!r}, or remove it."
            )
    for needed in (["method"], ["order", "order_id"], ACCURACIES):
        if not any(column in places for column in needed):
            raise InputError(
                f"{path}: has no column {' or '.join(map(repr, needed))}; its header is "
                f"{some(head, 12)}. A results file needs method, order, and final_accuracy or "
                "average_accuracy."
            )
    if ignored:
        log.warning("%s: the report does not use the column %s.", path, some(ignored.values()))
    return places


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
    cells: dict[str, list[str]], sources: Sequence[str], known_percent: bool
) -> dict[str, list[float]]:
    count = len(sources)
    columns = MEASURES + [column for column in cells if column.startswith(SCORE)]
    typed = [cell for column in columns for cell in cells.get(column, [""] * count)]

    def where(index: int) -> str:
        return f"{sources[index % count]}, {columns[index // count]}"

    bare = ["" if cell.casefold() in _BLANK else cell.removesuffix("%").strip() for cell in typed]
    values = parse_numbers(bare, where)
    for index, (cell, value) in enumerate(zip(typed, values, strict=True)):
        column = columns[index // count]
        if math.isinf(value):
            raise InputError(f"{where(index)}: {cell!r} is not a finite number.")
        lowest = 0 if column in ACCURACIES else -100
        if column in MEASURES and (value < lowest or value > 100):
            raise InputError(f"{where(index)}: {cell} is not a percentage from {lowest} to 100.")
        if column in ACCURACIES and 0 < value <= 1 and not (known_percent or cell.endswith("%")):
            raise InputError(
                f"{where(index)}: {cell} looks like a fraction, and results are in percent. "
                f"Write {100 * value:g}; or, if it is {value:g} percent, write {value:g}%."
            )
    return {column: values[i * count : (i + 1) * count] for i, column in enumerate(columns)}


def join_results(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One row a run. A filled row replaces a blank one; two that disagree are an error."""
    frame = pd.concat(frames, ignore_index=True)
    for column in NAMES:
        frame[column] = _one_spelling(frame[column])
    _identify_orders(frame)
    _fill_families(frame)
    numbers = MEASURES + score_columns(frame)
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
    return by_run[numbers].first().reset_index()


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
