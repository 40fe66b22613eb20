"""A stress test's figure. What was measured is filled, and what is predicted is hollow."""

import textwrap
from functools import partial

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..results.intervals import Interval
from ..results.verdict import Confirmed, GroupResult, Histogram
from .drawing import COLUMN, FAMILIES, MEAN, STYLE, Mark, Picture, legend, marks, new_figure, short
from .markup import percent
from .stress_findings import group_name, quantity, sign_of, unit_of

_PREDICTED: Mark = {"color": "black", "marker": "d", "mfc": "white", "ms": 4, "ls": ":", "lw": 1}


def stress_picture(found: Confirmed, width: float = 6.4) -> Picture:
    caption, insight = f"The {quantity(found)} of {found.method} on the test split.", found.insight
    if insight and insight.shuffles:
        known = ", and 95% intervals for one run of orders from the literature"
        caption += " Hollow shapes are predictions: the spread of untrained shuffles"
        caption += known * bool(insight.known) + "."
    elif insight and not found.exact:
        caption += " No predictions are drawn: the model is not shown to beat guessing the mean."
    if insight and insight.edge_source:
        caption += f" The EDGE-style orders are built on {insight.edge_source}."
    return Picture(caption, partial(_figure, found, width))


@rc_context(STYLE)
def _figure(found: Confirmed, width: float) -> Figure:
    known, predicted = (
        (found.insight.known, found.insight.shuffles) if found.insight else ({}, None)
    )
    count, size = len(found.groups) + bool(predicted) + len(known), 8 if width == COLUMN else 9
    figure = new_figure(0.9 + 0.38 * count, width)
    axes, names = figure.subplots(), list[str]()
    for group in found.groups:
        _confirmed(axes, len(names), group, sign_of(found))
        shuffles = group.family == "random"
        names.append(f"{group.count:,} shuffles" if shuffles else group_name(group))
        if shuffles and predicted:
            _histogram(axes, len(names), predicted, fill=False)
            names.append(f"{predicted.count:,} shuffles, predicted")
    for name, value in known.items():
        _known(axes, len(names), value, sign_of(found))
        names.append(name)

    if found.baseline:
        axes.axvline(0, color="0.4", linewidth=0.8, linestyle="--", zorder=1)
    over = short(f" over {found.baseline}", 34) if found.baseline else ""
    label = f"{quantity(found).capitalize()}{over} ({unit_of(found).strip()})"
    axes.set_xlabel(textwrap.fill(label, int(10 * width)), size=size)
    axes.set_yticks(range(count), [textwrap.fill(short(n, 28), int(5 * width)) for n in names])
    axes.set(ylim=(count - 0.5, -0.7), axisbelow=True, xmargin=0.12)
    axes.tick_params(labelsize=size, left=False)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="0.92")
    key = {"mean": MEAN | {"ls": ""}}
    if not found.seedless:
        key = {f"mean, {percent(found.level)} interval": MEAN}
    if known and not found.exact:
        key["predicted"] = _PREDICTED
    legend(figure, key, size)
    return figure


def _confirmed(axes: Axes, row: int, group: GroupResult, sign: str) -> None:
    if isinstance(group.values, Histogram):
        _histogram(axes, row, group.values, fill=True)
    else:
        look: Mark = marks([group.family])[group.family] | {"ms": 6}
        axes.plot(group.values, [row] * group.count, ls="", **look)
    mean, below = group.interval.mean, row + 0.22
    axes.plot(mean, below, **MEAN)
    if ends := group.interval.ends:
        axes.hlines(below, *ends, "black", lw=1.2)
    axes.text(mean, row - 0.24, f"{mean:{sign}z.2f}", ha="center", weight="bold", size=7)


def _histogram(axes: Axes, row: int, shuffles: Histogram, *, fill: bool) -> None:
    colour, floor, bins = FAMILIES["random"][0], row + 0.14, np.array(shuffles.bins)
    edges = np.linspace(shuffles.lowest, shuffles.highest, len(bins) + 1)
    axes.stairs(floor - 0.34 * bins / bins.max(), edges, baseline=floor, color=colour, fill=fill)
    axes.hlines(floor, shuffles.lowest, shuffles.highest, colour, lw=1)


def _known(axes: Axes, row: int, value: Interval, sign: str) -> None:
    if value.ends:
        axes.plot(np.insert(value.ends, 1, value.mean), [row] * 3, markevery=[1], **_PREDICTED)
    else:
        axes.plot(value.mean, row, "d", color="black", ms=4)
        axes.text(value.mean, row - 0.2, f"{value.mean:{sign}z.2f}", ha="center", size=7)
