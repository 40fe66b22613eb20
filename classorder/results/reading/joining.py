"""Rows from several files, joined into one row a run."""

from collections.abc import Sequence

import pandas as pd

from ...datasets.names import lookalikes
from ...errors import InputError, some
from ...measures import MEASURES
from ...progress import log
from . import curves
from .results_file import NAMES, SETTING, score_columns


def join_results(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One row a run. A filled row replaces a blank one; two that disagree are an error.

    `curve` becomes a tuple of accuracies, or None.
    """
    frame = pd.concat(frames, ignore_index=True)
    frame["note"] = frame.get("note")  # a sentence for the report
    for column in NAMES:
        frame[column] = _one_spelling(frame[column])
    for column in [*SETTING, "method"]:
        if alike := lookalikes(frame[column]):
            log.warning(f"{some(alike)} look like one {column}. If they are, spell them alike.")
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
    runs = by_run[[*numbers, "source", "note"]].first().reset_index()
    points: list[list[tuple[curves.Points, str]]] = [[] for _ in range(len(runs))]
    for run, own, source in zip(by_run.ngroup(), frame["curve"], frame["source"], strict=True):
        points[run].append((own, source))
    runs["curve"] = pd.Series([curves.merged(rows) for rows in points], dtype=object)
    settings = [
        curves.with_curves(curves.with_matrices(own))
        for _, own in runs.groupby(SETTING, sort=False)
    ]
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
