"""The figures' style, and those of results. They leave a notebook's pyplot state alone."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..results.estimates import Estimate

Colour = tuple[float, float, float]
Mark = dict[str, Any]  # how a line's points look

WIDTH = 9.5  # inches
COLUMN = 3.15  # the narrowest of the usual two-column styles
MOST_HEIGHT = 8.5
MOST_LEGEND_ENTRIES = 40
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a "$" in a name is a dollar sign
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "classorder",
    "pdf.fonttype": 42,  # conferences refuse Type 3 fonts
}


@rc_context(STYLE)
def encoded(figure: Figure, kind: str) -> bytes:
    """The figure as a png, svg or pdf file."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw an SVG
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
        figure.savefig(file, format=kind, dpi=200, metadata=undated.get(kind))
    return file.getvalue()


def palette(names: Iterable[str]) -> dict[str, Colour]:
    names = list(dict.fromkeys(names))
    if len(names) > 20:
        colours = colormaps["turbo"](np.linspace(0.05, 0.95, len(names)))
    else:  # tab20's ten strong colours, then its ten pale ones
        colours = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    return {name: (r, g, b) for name, (r, g, b, _) in zip(names, colours, strict=False)}


def marks(names: Iterable[str]) -> dict[str, Mark]:
    """A colour and a shape for each name, so that they can be told apart in grey."""
    colours = palette(names)
    shapes = dict(zip(colours, cycle("osD^PX*h<>"), strict=False))
    found: dict[str, Mark] = {
        name: {"color": colour, "marker": shapes[name], "mfc": "none", "ms": 4, "mew": 0.9}
        for name, colour in colours.items()
    }
    for name, shape in (("worst", "<"), ("best", ">")):
        if name in found:
            found[name] |= {"marker": shape, "mfc": colours[name], "ms": 5}
    return found


@dataclass(frozen=True)
class Dots:
    """A panel with a row for each `method`: a dot at `value` for each order, marked by `family`.

    A dot with a `low` and a `high` gets whiskers.
    """

    values: pd.DataFrame
    means: Mapping[str, Estimate]
    axis: str
    zero: bool = False
    title: str = ""


@rc_context(STYLE)
def dots(panels: Sequence[Dots], looks: Mapping[str, Mark], width: float = WIDTH) -> Figure:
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
        bars = any(mean.interval for mean in means)
        key["mean, 95% interval" if bars else "mean"] = _MEAN | {"ls": "-" if bars else ""}
    _key(figure, key, size)
    return figure


_MEAN: Mark = {"color": "black", "marker": "|", "ms": 6, "mew": 1.6, "lw": 1.2}


def _dot_rows(axes: Axes, panel: Dots, looks: Mapping[str, Mark]) -> list[str]:
    values = panel.values
    row_of = {method: row for row, method in enumerate(values["method"].unique())}
    *shifts, last = (np.arange(len(looks) + 1) + 0.5) / (len(looks) + 1) * 0.84 - 0.42
    for (family, look), shift in zip(looks.items(), shifts, strict=True):
        own = values[values["family"] == family]
        rows = own["method"].map(row_of) + shift
        axes.plot(own["value"], rows, ls="", **look)
        if "low" in own and (known := own["low"].notna()).any():
            axes.hlines(rows[known], own["low"][known], own["high"][known], look["color"], lw=1)
    means = {row_of[name] + last: mean for name, mean in panel.means.items() if name in row_of}
    axes.plot([mean.value for mean in means.values()], list(means), ls="", **_MEAN)
    if bars := {row: mean.interval for row, mean in means.items() if mean.interval}:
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
def curves(points: pd.DataFrame, looks: Mapping[str, Mark], step: str) -> Figure:
    """A panel for each `method`: each `family`'s mean and range of `value` against `step`."""
    figure, panels = _panels(points["method"].unique(), step, "Accuracy (%)")
    for (method, family), own in points.groupby(["method", "family"], sort=False):
        axes, look = panels[str(method)], looks[str(family)]
        line = own.groupby("step")["value"].agg(["mean", "min", "max"])
        axes.plot(line.index, line["mean"], **look)
        axes.fill_between(
            line.index, line["min"], line["max"], color=look["color"], alpha=0.15, lw=0
        )
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    _key(figure, {family: looks[family] for family in points["family"].unique()})
    return figure


@rc_context(STYLE)
def score_against_accuracy(
    values: pd.DataFrame, looks: Mapping[str, Mark], score: str, axis: str
) -> Figure:
    """A panel for each `method`, with a dot at (`score`, `value`) for each order."""
    figure, panels = _panels(values["method"].unique(), f"Score ({short(score)})", axis, False)
    for (method, family), own in values.groupby(["method", "family"], sort=False):
        panels[str(method)].plot(own["score"], own["value"], ls="", **looks[str(family)])
        panels[str(method)].locator_params(nbins=4)
    _key(figure, {family: looks[family] | {"ls": ""} for family in values["family"].unique()})
    return figure


@rc_context(STYLE)
def run_curves(lines: Mapping[str, tuple[Sequence[int], Sequence[float]]], title: str) -> Figure:
    """Each line's accuracies against its counts of classes seen."""
    figure = new_figure(3.8, width=6)
    axes, looks = figure.subplots(), marks(lines)
    for label, (seen, values) in lines.items():
        axes.plot(seen, values, **looks[label])
    axes.set(xlabel="Classes seen", ylabel="Accuracy (%)", ylim=(0, 102), title=short(title, 70))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    _key(figure, looks)
    return figure


def new_figure(height: float, width: float = WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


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


def legend(figure: Figure, colours: Mapping[str, Colour]) -> None:
    patch = {"marker": "s", "ms": 8, "ls": ""}
    _key(figure, {name: patch | {"color": colour} for name, colour in colours.items()})


def _key(figure: Figure, looks: Mapping[str, Mark], size: float = 9) -> None:
    if not 0 < len(looks) <= MOST_LEGEND_ENTRIES:
        return
    # The space keeps matplotlib from hiding a label that starts with "_".
    labels = [f" {short(name, 40)}" for name in looks]
    inches = [0.3 + 0.0075 * size * len(label) for label in labels]

    def fits(columns: int) -> bool:
        widths = (max(part) for part in np.array_split(inches, columns))
        return bool(sum(widths) <= figure.get_figwidth())

    figure.legend(
        handles=[Line2D([], [], label=a, **b) for a, b in zip(labels, looks.values(), strict=True)],
        loc="outside upper center",
        ncols=max(filter(fits, range(1, len(labels) + 1)), default=1),
        fontsize=size,
        handlelength=1.2,
        handletextpad=0.1,
        columnspacing=1,
        borderpad=0,
    )


def short(name: str, length: int = 32) -> str:
    """One line that fits, without the control characters that SVG forbids."""
    text = "".join(character if character.isprintable() else " " for character in name)
    return text if len(text) <= length else text[: length - 1] + "…"
