"""The figures. They use no pyplot state, so they leave a notebook's own plots alone."""

import io
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from ..distances.matrix import DistanceMatrix

Phases = Sequence[Sequence[str]]
Colour = tuple[float, float, float]

WIDTH = 9.5  # inches
MOST_NAMES = 150  # beyond this many classes, their names no longer fit
MOST_LEGEND_ENTRIES = 40
NO_SUPERCLASS = (0.85, 0.85, 0.85)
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
        if kind == "svg":  # the viewer's own fonts draw the text
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=kind, dpi=200, metadata={"Date": None} if kind == "svg" else {})
    return file.getvalue()


def palette(names: Iterable[str]) -> dict[str, Colour]:
    names = list(dict.fromkeys(names))
    if len(names) > 20:
        colours = colormaps["turbo"](np.linspace(0.05, 0.95, len(names)))
    else:  # tab20's ten strong colours, then its ten pale ones
        colours = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    return {name: (r, g, b) for name, (r, g, b, _) in zip(names, colours, strict=False)}


@rc_context(STYLE)
def dots(values: pd.DataFrame, colours: Mapping[str, Colour], axis: str, zero: bool) -> Figure:
    """A row for each `method`, and a dot at `value` for each order, coloured by `family`."""
    methods, families = list(values["method"].unique()), list(values["family"].unique())
    figure = _figure(1.1 + len(methods) * max(0.35, 0.1 * len(families)))
    axes = figure.subplots()
    shifts = (np.arange(len(families)) + 0.5) / len(families) * 0.7 - 0.35
    for family, shift in zip(families, shifts, strict=True):
        own = values[values["family"] == family]
        rows = [methods.index(method) + shift for method in own["method"]]
        axes.scatter(own["value"], rows, s=24, color=colours[family], alpha=0.85, linewidths=0)
    for row in range(0, len(methods), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    if zero:
        axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(methods)), map(_short, methods))
    axes.set(xlabel=axis, ylim=(len(methods) - 0.5, -0.5))
    _legend(figure, {family: colours[family] for family in families})
    return figure


@rc_context(STYLE)
def curves(points: pd.DataFrame, colours: Mapping[str, Colour]) -> Figure:
    """A panel for each `method`: each `family`'s mean and range of `value` against `classes`."""
    figure, panels = _panels(points["method"].unique(), "Classes seen", "Accuracy (%)")
    for (method, family), own in points.groupby(["method", "family"], sort=False):
        axes, colour = panels[str(method)], colours[str(family)]
        line = own.groupby("classes")["value"].agg(["mean", "min", "max"])
        axes.plot(line.index, line["mean"], marker=".", color=colour)
        axes.fill_between(line.index, line["min"], line["max"], color=colour, alpha=0.15, lw=0)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    _legend(figure, {family: colours[family] for family in points["family"].unique()})
    return figure


@rc_context(STYLE)
def score_against_accuracy(
    values: pd.DataFrame, colours: Mapping[str, Colour], score: str, axis: str
) -> Figure:
    """A panel for each `method`, with a dot at (`score`, `value`) for each order."""
    figure, panels = _panels(values["method"].unique(), f"Score ({_short(score)})", axis, False)
    for method, axes in panels.items():
        own = values[values["method"] == method]
        colour = [colours[family] for family in own["family"]]
        axes.scatter(own["score"], own["value"], s=24, c=colour, alpha=0.85, linewidths=0)
        axes.locator_params(nbins=4)
    _legend(figure, {family: colours[family] for family in values["family"].unique()})
    return figure


@rc_context(STYLE)
def run_curve(seen: Sequence[int], lines: Mapping[str, Sequence[float]], title: str) -> Figure:
    """One run's accuracies against the classes seen."""
    figure = _figure(3.8, width=6)
    axes, colours = figure.subplots(), palette(lines)
    for label, values in lines.items():
        axes.plot(seen, values, marker="o", color=colours[label])
    axes.set(xlabel="Classes seen", ylabel="Accuracy (%)", ylim=(0, 102), title=_short(title, 70))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    _legend(figure, colours)
    return figure


@rc_context(STYLE)
def strips(orders: Mapping[str, Phases], superclasses: Mapping[str, str]) -> Figure:
    """A strip for each order and a cell for each class, coloured by its superclass."""
    colours = _superclass_colours(orders.values(), superclasses)
    figure = _figure(0.6 + 0.26 * len(orders) + _legend_height(colours))
    axes = figure.subplots()
    for row, phases in enumerate(orders.values()):
        # The order inside a phase means nothing, and like colours are easier to count together.
        arranged = (sorted(phase, key=lambda name: superclasses.get(name, "")) for phase in phases)
        cells = [_colour(name, superclasses, colours) for phase in arranged for name in phase]
        extent = (0, len(cells), row + 0.4, row - 0.4)
        axes.imshow(np.array([cells]), extent=extent, aspect="auto", interpolation="none")
        ends = np.cumsum([len(phase) for phase in phases])[:-1]
        axes.vlines(ends, row - 0.5, row + 0.5, color="white", lw=min(3, 60 / len(phases)))
    axes.set_yticks(range(len(orders)), map(_short, orders))
    longest = max(sum(map(len, phases)) for phases in orders.values())
    axes.set(xlabel="Classes seen", xlim=(0, longest), ylim=(len(orders) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.spines[:].set_visible(False)
    _legend(figure, colours)
    return figure


@rc_context(STYLE)
def order_grid(
    phases: Phases, superclasses: Mapping[str, str], titles: Mapping[str, str]
) -> Figure:
    """One order with its classes named: a row for each phase, wrapped at ten classes."""
    if sum(map(len, phases)) > 2 * MOST_NAMES:
        return strips({"": phases}, superclasses)
    colours, columns = _superclass_colours([phases], superclasses), min(10, max(map(len, phases)))
    rows = [
        (f"Phase {number}" if start == 0 else "", phase[start : start + columns])
        for number, phase in enumerate(phases, 1)
        for start in range(0, len(phase), columns)
    ]
    width = max(WIDTH if colours else 3, 0.8 + 1.2 * columns)
    figure = _figure(0.2 + 0.3 * len(rows) + _legend_height(colours), width)
    axes = figure.subplots()
    for row, (_, names) in enumerate(rows):
        fills = [_colour(name, superclasses, colours) for name in names]
        axes.barh(row, 0.97, 0.88, np.arange(len(names)) - 0.485, color=fills)
        for column, (name, fill) in enumerate(zip(names, fills, strict=True)):
            ink = "black" if np.dot(fill, (0.3, 0.59, 0.11)) > 0.5 else "white"
            text = _short(titles.get(name, name), 17)
            axes.text(column, row, text, ha="center", va="center", size=8, color=ink)
    axes.set_yticks(range(len(rows)), [label for label, _ in rows])
    axes.set(xticks=[], xlim=(-0.5, columns - 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    _legend(figure, colours)
    return figure


@rc_context(STYLE)
def heat_map(
    matrix: DistanceMatrix, superclasses: Mapping[str, str], titles: Mapping[str, str]
) -> Figure:
    """The distances, with classes sorted by superclass and then so that near ones are adjacent."""
    names, count = list(matrix.classes), len(matrix.classes)
    if count > 2:
        tree = linkage(squareform(matrix.distances, checks=False), "average")
        names = [names[row] for row in leaves_list(tree)]
    names.sort(key=lambda name: superclasses.get(name, ""))
    side = min(11.5, 4.5 + 0.07 * count) if count <= MOST_NAMES else 7
    figure = _figure(side - 0.7, side)
    axes = figure.subplots()
    # The diagonal's zeros would take up most of the colour scale.
    shown = np.ma.masked_array(matrix.subset(names).distances, np.eye(count, dtype=bool))
    image = axes.imshow(shown, interpolation="none" if count <= 1000 else "antialiased")
    figure.colorbar(image, shrink=0.6, label=_short(f"{matrix.metric or ''} distance".strip()))
    labels = [_short(titles.get(name, name), 22) for name in names if count <= MOST_NAMES]
    size = min(9, 50 * (side - 2) / count + 2)
    axes.set_yticks(range(len(labels)), labels, size=size)
    axes.set_xticks(range(len(labels)), labels, size=size, rotation=90)
    axes.tick_params(length=0)
    return figure


def _figure(height: float, width: float = WIDTH) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _panels(
    names: Iterable[str], x_label: str, y_label: str, same_scale: bool = True
) -> tuple[Figure, dict[str, Axes]]:
    names = list(names)
    columns = len(names) if len(names) <= 4 else 3
    rows = math.ceil(len(names) / columns)
    figure = _figure(0.7 + 2.3 * rows, min(WIDTH, 2.5 + 3 * columns))
    grid = figure.subplots(rows, columns, sharey=same_scale, squeeze=False)
    for spare in grid.flat[len(names) :]:
        spare.remove()
    panels = dict(zip(names, grid.flat, strict=False))
    for name, axes in panels.items():
        axes.set_title(_short(name, 96 // max(2, columns)), size=10)
    figure.supxlabel(x_label, size=9)
    figure.supylabel(y_label, size=9)
    return figure, panels


def _superclass_colours(
    orders: Iterable[Phases], superclasses: Mapping[str, str]
) -> dict[str, Colour]:
    names = {name for phases in orders for phase in phases for name in phase}
    return palette(sorted(superclasses[name] for name in names if name in superclasses))


def _colour(name: str, superclasses: Mapping[str, str], colours: Mapping[str, Colour]) -> Colour:
    return colours[superclasses[name]] if name in superclasses else NO_SUPERCLASS


def _legend(figure: Figure, colours: Mapping[str, Colour]) -> None:
    if not 0 < len(colours) <= MOST_LEGEND_ENTRIES:
        return
    # The space keeps matplotlib from hiding a label that starts with "_".
    labels = [f" {_short(name)}" for name in colours]
    entry_inches = 0.5 + 0.07 * max(map(len, labels))
    figure.legend(
        handles=[
            Patch(color=c, label=label) for c, label in zip(colours.values(), labels, strict=True)
        ],
        loc="outside upper center",
        ncols=max(1, int(figure.get_figwidth() / entry_inches)),
        handlelength=1,
        handletextpad=0.2,
    )


def _legend_height(colours: Mapping[str, Colour]) -> float:
    return 0.2 * math.ceil(len(colours) / 3) if len(colours) <= MOST_LEGEND_ENTRIES else 0


def _short(name: str, length: int = 32) -> str:
    """One line that fits, without the control characters that SVG forbids."""
    text = "".join(character if character.isprintable() else " " for character in name)
    return text if len(text) <= length else text[: length - 1] + "…"
