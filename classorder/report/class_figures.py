"""Figures of orders and of distance matrices."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from ..distances.matrix import DistanceMatrix
from .drawing import MOST_LEGEND_ENTRIES, STYLE, WIDTH, legend, new_figure, short, whole_ticks

Colour = tuple[float, float, float]
Phases = Sequence[Sequence[str]]

MOST_NAMES = 150  # beyond this many classes, their names no longer fit
MOST_CELLS = 1_000  # along a heat map's side; more classes are averaged in blocks
NO_SUPERCLASS = (0.85, 0.85, 0.85)


@rc_context(STYLE)
def strips(orders: Mapping[str, Phases], superclasses: Mapping[str, str]) -> Figure:
    """A strip for each order and a cell for each class, coloured by its superclass."""
    colours = _superclass_colours(orders.values(), superclasses)
    figure = new_figure(0.6 + 0.26 * len(orders) + _legend_height(colours))
    axes = figure.subplots()
    for row, phases in enumerate(orders.values()):
        # The order inside a phase means nothing, and like colours are easier to count together.
        arranged = (sorted(phase, key=lambda name: superclasses.get(name, "")) for phase in phases)
        cells = [_colour(name, superclasses, colours) for phase in arranged for name in phase]
        extent = (0, len(cells), row + 0.4, row - 0.4)
        axes.imshow(np.array([cells]), extent=extent, aspect="auto", interpolation="none")
        ends = np.cumsum([len(phase) for phase in phases])[:-1]
        axes.vlines(ends, row - 0.5, row + 0.5, color="white", lw=min(3, 60 / len(phases)))
    axes.set_yticks(range(len(orders)), map(short, orders))
    longest = max(sum(map(len, phases)) for phases in orders.values())
    axes.set(xlabel="Classes seen", xlim=(0, longest), ylim=(len(orders) - 0.5, -0.5))
    whole_ticks(axes)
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
    figure = new_figure(0.2 + 0.3 * len(rows) + _legend_height(colours), width)
    axes = figure.subplots()
    for row, (_, names) in enumerate(rows):
        fills = [_colour(name, superclasses, colours) for name in names]
        axes.barh(row, 0.97, 0.88, np.arange(len(names)) - 0.485, color=fills)
        for column, (name, fill) in enumerate(zip(names, fills, strict=True)):
            ink = "black" if np.dot(fill, (0.3, 0.59, 0.11)) > 0.5 else "white"
            text = short(titles.get(name, name), 17)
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
    classes, count = matrix.classes, len(matrix.classes)
    rows = sorted(_by_nearness(matrix.distances), key=lambda k: superclasses.get(classes[k], ""))
    side = min(11.5, 4.5 + 0.07 * count) if count <= MOST_NAMES else 7
    figure = new_figure(side - 0.7, side)
    axes = figure.subplots()
    image = axes.imshow(_cells(matrix.distances, rows), interpolation="none")
    figure.colorbar(image, shrink=0.6, label=short(f"{matrix.metric or ''} distance".strip()))
    labels = [short(titles.get(classes[k], classes[k]), 22) for k in rows if count <= MOST_NAMES]
    size = min(9, 50 * (side - 2) / count + 2)
    axes.set_yticks(range(len(labels)), labels, size=size)
    axes.set_xticks(range(len(labels)), labels, size=size, rotation=90)
    axes.tick_params(length=0)
    return figure


def _by_nearness(distances: NDArray[np.float64]) -> list[int]:
    """The leaves of a clustering. Of very many classes, each follows its nearest of a sample."""
    count = len(distances)
    if count <= 2:
        return list(range(count))
    sample = np.sort(np.random.default_rng(0).permutation(count)[:MOST_CELLS])
    tree = linkage(squareform(distances[np.ix_(sample, sample)], checks=False), "average")
    leaves = sample[leaves_list(tree)]
    return sorted(range(count), key=lambda row: int(distances[row, leaves].argmin()))


def _cells(distances: NDArray[np.float64], rows: list[int]) -> NDArray[np.float64]:
    """Mean distances between blocks of these rows, a few rows at a time.

    The diagonal is left out, since its zeros would take up most of the colour scale.
    """
    edges = np.linspace(0, len(rows), min(len(rows), MOST_CELLS) + 1).astype(int)
    ordered, sizes = np.array(rows), np.diff(edges)
    sums = [
        np.add.reduceat(distances[ordered[start:end]].sum(axis=0)[ordered], edges[:-1])
        for start, end in pairwise(edges)
    ]
    with np.errstate(invalid="ignore"):
        return np.asarray(sums / (np.outer(sizes, sizes) - np.diag(sizes)))


def _superclass_colours(
    orders: Iterable[Phases], superclasses: Mapping[str, str]
) -> dict[str, Colour]:
    names = {name for phases in orders for phase in phases for name in phase}
    present = sorted({superclasses[name] for name in names if name in superclasses})
    if len(present) > 20:
        colours = colormaps["turbo"](np.linspace(0.05, 0.95, len(present)))
    else:  # tab20's ten strong colours, then its ten pale ones
        colours = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    return {name: (r, g, b) for name, (r, g, b, _) in zip(present, colours, strict=False)}


def _colour(name: str, superclasses: Mapping[str, str], colours: Mapping[str, Colour]) -> Colour:
    return colours[superclasses[name]] if name in superclasses else NO_SUPERCLASS


def _legend(figure: Figure, colours: Mapping[str, Colour]) -> None:
    patch = {"marker": "s", "ms": 8, "ls": ""}
    legend(figure, {name: patch | {"color": colour} for name, colour in colours.items()})


def _legend_height(colours: Mapping[str, Colour]) -> float:
    return 0.2 * math.ceil(len(colours) / 3) if len(colours) <= MOST_LEGEND_ENTRIES else 0
