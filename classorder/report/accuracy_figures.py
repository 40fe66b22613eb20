"""The figures of accuracy over orders: which values each shows, its caption, and its drawing."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..results.analysis import Analysis
from ..results.intervals import Interval
from ..results.over_orders import OverOrders
from ..results.reading.results_file import SCORE
from ..results.result_set import ResultSet
from ..results.verdict import Confirmed
from .drawing import (
    COLUMN,
    FAMILIES,
    MEAN,
    STYLE,
    WIDTH,
    Mark,
    Picture,
    legend,
    marks,
    new_figure,
    short,
    whole_ticks,
)
from .stress_figure import stress_picture

MOST_HEIGHT = 8.5  # inches
MOST_PANELS = 9
MOST_ROWS = 30
MOST_FAMILIES = 8  # that have a mark of their own


@dataclass(frozen=True)
class Dots:
    """A panel with a row for each `method`: a dot at `value` for each order, marked by `family`.

    A dot with a `low` and a `high` gets whiskers.
    """

    values: pd.DataFrame
    means: Mapping[str, Interval]
    axis: str
    zero: bool = False
    title: str = ""


def family_marks(analyses: Sequence[Analysis]) -> dict[str, Mark]:
    """One set for a whole report."""
    return marks(name for own in analyses for name in _order_rows(own.results)["family"])


def main_picture(analyses: Sequence[Analysis]) -> Picture | None:
    """For one column of a paper: the gain on each order, or without a baseline the measure."""
    if confirmed := only_stress_test(analyses):
        return stress_picture(confirmed, COLUMN)
    panels: list[Dots] = []
    for own in analyses:
        title = own.results.title if len(analyses) > 1 else ""
        gains = [found for name in own.baselines if (found := _gain_dots(own, name, title))]
        panels += gains or filter(None, [_level_dots(own, title)])
    if not panels:
        return None
    caption = "A mark for each order, with its seeds averaged; in black, their mean."
    if any(analysis.results.pooled != list(analysis.results.families) for analysis in analyses):
        caption = caption.replace("their mean", "the mean that the table gives")
    if len(panels) > MOST_PANELS:
        caption += f" The first {MOST_PANELS} panels of {len(panels)}."
    return Picture(caption, partial(_dots, panels[:MOST_PANELS], family_marks(analyses), COLUMN))


def only_stress_test(analyses: Sequence[Analysis]) -> Confirmed | None:
    """Where a report is of one learner's stress test, that one's figure is the main one."""
    confirmed = analyses[0].results.confirmed
    alone = len(analyses) == len(confirmed) == 1 and analyses[0].is_stress_test
    return confirmed[0] if alone and confirmed[0].groups else None


def accuracy_pictures(analysis: Analysis, looks: Mapping[str, Mark]) -> Iterator[Picture]:
    # Without a gain to show, the main figure is this one.
    if analysis.gains and (dots := _level_dots(analysis)):
        values, note = _few(analysis, dots.values, MOST_ROWS)
        caption = f"A mark for each order, with its seeds averaged.{note}"
        yield Picture(caption, partial(_dots, [replace(dots, values=values)], looks))
    points, step = analysis.results.curves()
    if len(points):
        families = _order_rows(analysis.results)[["order_id", "family"]]
        points, note = _few(analysis, points.merge(families))
        caption = f"Accuracy after each phase: each family's mean, and its range over orders.{note}"
        yield Picture(caption, partial(_curves, points, looks, step))


def score_pictures(analysis: Analysis, looks: Mapping[str, Mark]) -> Iterator[Picture]:
    for column in analysis.results.scores if analysis.every else []:
        label = column.removeprefix(SCORE)
        values = _by_order(analysis, analysis.on_every_order).rename(columns={column: "score"})
        values, note = _few(analysis, values.dropna(subset="score"))
        if len(values):
            draw = partial(_score_against_accuracy, values, looks, label, _axis(analysis))
            yield Picture(f"The {label} score: a mark for each order.{note}", draw)


def _gain_dots(analysis: Analysis, baseline: str, title: str) -> Dots | None:
    if not (gains := analysis.gains_on_every_order(baseline)):
        return None
    means = {method: gain for (method, b), gain in analysis.gains.items() if b == baseline}
    axis = f"{analysis.measure.words.capitalize()}: gain over {baseline} (points)"
    return Dots(_whiskered(analysis, gains, baseline), means, axis, True, title)


def _level_dots(analysis: Analysis, title: str = "") -> Dots | None:
    if not analysis.every:
        return None
    values = _whiskered(analysis, analysis.on_every_order, None)
    return Dots(values, analysis.levels, _axis(analysis), title=title)


def _axis(analysis: Analysis) -> str:
    return f"{analysis.measure.words.capitalize()} (%)"


def _order_rows(results: ResultSet) -> pd.DataFrame:
    """Each order with its scores, under the family that it is drawn as."""
    rows = results.labelled_orders
    families = rows["family"]
    # The user's own shuffle stays out of the mean, and has its name as in the table.
    is_own = (families == "random") & rows["order"].isin(list(results.columns))
    families = families.mask(is_own & ~families.isin(results.pooled), rows["order"])
    if families.nunique() > MOST_FAMILIES:
        largest = families.value_counts().head(MOST_FAMILIES - 1)
        families = families.where(families.isin([*largest.index[largest > 1], *FAMILIES]), "other")
    rows = rows.assign(family=families, place=rows["order_id"].map(results.place))
    return rows.drop_duplicates(["family", "order_id"]).drop(columns="order")


def _by_order(analysis: Analysis, values: Mapping[str, OverOrders]) -> pd.DataFrame:
    """A row for each method and order: `value`, with the order's family and scores."""
    frames = [
        pd.DataFrame({"method": method, "place": own.orders, "value": own.per_order})
        for method, own in values.items()
    ]
    return pd.concat(frames).merge(_order_rows(analysis.results))


def _whiskered(
    analysis: Analysis, values: Mapping[str, OverOrders], baseline: str | None
) -> pd.DataFrame:
    """With a stress test's intervals, where it confirmed these very values."""
    bounds = [
        (found.method, order_id, family, part.low, part.high)
        for found in analysis.confirmed.values()
        for family, order_id, part in (
            ("worst", found.worst_order_id, found.worst),
            ("best", found.best_order_id, found.best),
        )
        if found.baseline == baseline and part and part.ends
    ]
    whiskers = pd.DataFrame(bounds, columns=["method", "order_id", "family", "low", "high"])
    return _by_order(analysis, values).merge(whiskers, how="left")


def _few(
    analysis: Analysis, values: pd.DataFrame, most: int = MOST_PANELS
) -> tuple[pd.DataFrame, str]:
    """The best methods, where there are too many to draw; and a note of that."""
    present = set(values["method"])
    if len(present) <= most:
        return values, ""
    ranked = dict.fromkeys([*analysis.ranking, *analysis.results.methods])
    best = [method for method in ranked if method in present][:most]
    return values[values["method"].isin(best)], f" The best {most} methods of {len(present)}."


@rc_context(STYLE)
def _dots(panels: Sequence[Dots], looks: Mapping[str, Mark], width: float = WIDTH) -> Figure:
    families = list(dict.fromkeys(name for panel in panels for name in panel.values["family"]))
    rows = [panel.values["method"].nunique() for panel in panels]
    frame = 0.3 + 0.05 * len(families) + (0.5 + 0.2 * bool(panels[0].title)) * len(panels)
    row_height = max(0.14 + 0.065 * len(families), 1 / sum(rows))
    # A paper's figure must fit its page, whatever becomes of the labels.
    tallest = MOST_HEIGHT if width == COLUMN else 2 * MOST_HEIGHT
    row_height = min(row_height, max(1.0, tallest - frame) / sum(rows))
    figure = new_figure(frame + row_height * sum(rows), width)
    grid = figure.subplots(len(panels), height_ratios=rows, squeeze=False)
    size = 8 if width == COLUMN else 9
    for axes, panel in zip(grid.flat, panels, strict=True):
        methods = _dot_rows(axes, panel, {family: looks[family] for family in families})
        names = [_row_name(name, 18 if width == COLUMN else 40, row_height) for name in methods]
        axes.set_yticks(range(len(methods)), names, size=min(size, 65 * row_height))
        axes.tick_params(axis="x", labelsize=size)
        axes.tick_params(axis="y", length=0)
        axes.set_xlabel(textwrap.fill(short(panel.axis, 90), int(10 * width)), size=size)
        axes.set_title(short(panel.title, int(10 * width)), size=size, weight="bold")
    key = {family: looks[family] | {"ls": ""} for family in families}
    if means := [mean for panel in panels for mean in panel.means.values()]:
        bars = any(mean.ends for mean in means)
        key["mean, 95% interval" if bars else "mean"] = MEAN | {"ls": "-" if bars else ""}
    legend(figure, key, size)
    return figure


def _dot_rows(axes: Axes, panel: Dots, looks: Mapping[str, Mark]) -> list[str]:
    values = panel.values
    row_of = {method: row for row, method in enumerate(values["method"].unique())}
    *shifts, last = (np.arange(len(looks) + 1) + 0.5) / (len(looks) + 1) * 0.84 - 0.42
    for (family, look), shift in zip(looks.items(), shifts, strict=True):
        own = values[values["family"] == family]
        rows = own["method"].map(row_of) + shift
        axes.plot(own["value"], rows, ls="", **look)
        if (known := own["low"].notna()).any():
            axes.hlines(rows[known], own["low"][known], own["high"][known], look["color"], lw=1)
    means = {row_of[name] + last: mean for name, mean in panel.means.items() if name in row_of}
    axes.plot([mean.mean for mean in means.values()], list(means), ls="", **MEAN)
    if bars := {row: mean.ends for row, mean in means.items() if mean.ends}:
        lows, highs = zip(*bars.values(), strict=True)
        axes.hlines(list(bars), lows, highs, "black", lw=1.2)
    across = axes.get_yaxis_transform()
    axes.hlines(np.arange(1, len(row_of)) - 0.5, 0, 1, "0.85", lw=0.5, transform=across, zorder=0)
    if panel.zero:
        axes.axvline(0, color="0.4", linewidth=0.8, linestyle="--", zorder=0)
    low, high = axes.get_xlim()
    if high - low < 1:  # identical runs would get an axis of round-off
        axes.set_xlim((low + high) / 2 - 0.5, (low + high) / 2 + 0.5)
    axes.set_ylim(len(row_of) - 0.5, -0.5)
    return list(row_of)


def _row_name(name: str, width: int, height: float) -> str:
    """On two lines if there is room. Variants of a method differ at the end, so that is kept."""
    room, name = (2 * width - 4 if height > 0.25 else width), short(name, len(name))
    if len(name) > room:
        name = f"{name[: room // 2]}…{name[-(room // 2 - 1) :]}"
    return textwrap.fill(name, width)


@rc_context(STYLE)
def _curves(points: pd.DataFrame, looks: Mapping[str, Mark], step: str) -> Figure:
    """A panel for each `method`: each `family`'s mean and range of `value` against `step`."""
    figure, panels = _panels(points["method"].unique(), step, "Accuracy (%)")
    for (method, family), own in points.groupby(["method", "family"], sort=False):
        axes, look = panels[str(method)], looks[str(family)]
        line = own.groupby("step")["value"].agg(["mean", "min", "max"])
        axes.plot(line.index, line["mean"], **look)
        axes.fill_between(
            line.index, line["min"], line["max"], color=look["color"], alpha=0.15, lw=0
        )
        whole_ticks(axes)
    legend(figure, {family: looks[family] for family in points["family"].unique()})
    return figure


@rc_context(STYLE)
def _score_against_accuracy(
    values: pd.DataFrame, looks: Mapping[str, Mark], score: str, axis: str
) -> Figure:
    """A panel for each `method`, with a dot at (`score`, `value`) for each order."""
    figure, panels = _panels(values["method"].unique(), f"Score ({short(score)})", axis, False)
    for (method, family), own in values.groupby(["method", "family"], sort=False):
        panels[str(method)].plot(own["score"], own["value"], ls="", **looks[str(family)])
        panels[str(method)].locator_params(nbins=4)
    legend(figure, {family: looks[family] | {"ls": ""} for family in values["family"].unique()})
    return figure


def _panels(
    names: Iterable[str], x_label: str, y_label: str, same_scale: bool = True
) -> tuple[Figure, dict[str, Axes]]:
    names = list(names)
    columns = len(names) if len(names) <= 4 else 3
    rows = math.ceil(len(names) / columns)
    figure = new_figure(0.7 + 2.3 * rows, min(WIDTH, 2.5 + 3 * columns))
    grid = figure.subplots(rows, columns, sharey=same_scale, squeeze=False)
    for spare in grid.flat[len(names) :]:
        spare.remove()
    panels = dict(zip(names, grid.flat, strict=False))
    for name, axes in panels.items():
        axes.set_title(short(name, 96 // max(2, columns)), size=10)
    figure.supxlabel(x_label, size=9)
    figure.supylabel(y_label, size=9)
    return figure, panels
