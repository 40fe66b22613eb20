"""A stress test's figure. What was measured is filled, and what is predicted is hollow."""

from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..experiments.stress.finding import Finding, Group
from ..experiments.stress.insight import Insight
from ..measures import MEASURES
from ..surrogate.fitted.predictor import Prediction
from .figures import STYLE
from .stress_tables import group_name, in_turn
from .stress_words import number, percent, quantity

COLOURS = {"worst": "#c0392b", "best": "#1f6fb2", "random": "#333333", "given": "#7d3c98"}
PREDICTED = "#707070"
MOST_DOTS = 60  # beyond, a histogram


@rc_context(STYLE | {"font.size": 10})
def stress_figure(finding: Finding, insight: Insight | None) -> Figure:
    known, predicted = (insight.known, insight.shuffles) if insight else ({}, [])
    count = len(finding.groups) + bool(predicted) + len(known)
    figure = Figure(figsize=(6.4, 1.0 + 0.4 * count), layout="constrained")
    axes, names = figure.subplots(), list[str]()
    for group in in_turn(finding):
        _confirmed(axes, len(names), finding, group)
        names.append(group_name(group)[:28])
        if group is finding.shuffles:
            names[-1] = f"{len(finding.values(group)):,} shuffles"
            if predicted:
                _histogram(axes, len(names), predicted, color=PREDICTED, fill=False)
                names.append(f"{len(predicted):,} shuffles, predicted")
    for name, prediction in known.items():
        _known(axes, len(names), prediction, finding.deterministic)
        names.append(name)

    if finding.question.gain:
        axes.axvline(0, color="black", linewidth=0.8, zorder=0)
    over = f" over {finding.subject.baseline_label}"[:34] if finding.question.gain else ""
    unit = "points" if over or not MEASURES[finding.question.measure].is_accuracy else "%"
    axes.set_yticks(range(count), names)
    axes.set(xlabel=f"{quantity(finding).capitalize()}{over} ({unit})", ylim=(count - 0.5, -0.8))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)
    axes.margins(x=0.06)
    _legend(figure, finding, bool(known) and not finding.deterministic)
    return figure


def _confirmed(axes: Axes, row: int, finding: Finding, group: Group) -> None:
    colour, values, interval = COLOURS[group.family], finding.values(group), finding.interval(group)
    assert interval
    if len(values) > MOST_DOTS and np.ptp(values) > 1e-6:
        _histogram(axes, row, values, color="0.72", fill=True)
    else:
        axes.plot(values, np.full(len(values), row), "o", color=colour, markersize=5, zorder=3)
    if interval.low is not None and interval.high is not None:
        ends = [interval.low, interval.high]
        axes.plot(ends, [row, row], color=colour, alpha=0.25, lw=9, solid_capstyle="butt")
    axes.plot(interval.mean, row, "|", color=colour, markersize=13, markeredgewidth=1.6)
    text = number(interval.mean, signed=finding.question.gain)
    axes.text(interval.mean, row - 0.27, text, color=colour, ha="center", weight="bold", size=9)


def _histogram(axes: Axes, row: int, values: Sequence[float], *, color: str, fill: bool) -> None:
    low, high = min(values), max(values)
    counts, edges = np.histogram(values, 20, (low - 1e-6, high + 1e-6))
    floor = row + 0.28
    axes.stairs(floor - 0.52 * counts / counts.max(), edges, baseline=floor, color=color, fill=fill)
    axes.plot([low, high], [floor, floor], color=color, linewidth=1)


def _known(axes: Axes, row: int, prediction: Prediction, computed: bool) -> None:
    if computed:
        axes.plot(prediction.mean, row, "o", color=PREDICTED, markersize=5)
        axes.text(prediction.mean, row - 0.22, number(prediction.mean), ha="center", size=9)
    else:
        axes.plot([prediction.low, prediction.high], [row, row], ":", color=PREDICTED, lw=1.2)
        axes.plot(prediction.mean, row, "D", color=PREDICTED, markerfacecolor="white", markersize=5)


def _legend(figure: Figure, finding: Finding, has_known: bool) -> None:
    grey = COLOURS["random"]
    entries = {"a test run": Line2D([], [], color=grey, marker="o", markersize=5, linestyle="")}
    if not finding.seedless:
        entries[f"{percent(finding.level)} interval of the mean"] = Line2D(
            [], [], color=grey, alpha=0.25, linewidth=9, solid_capstyle="butt"
        )
    if has_known:
        entries["predicted, not trained"] = Line2D(
            [], [], color=PREDICTED, marker="D", markerfacecolor="white", markersize=5, ls=":"
        )
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=3, fontsize=9)
