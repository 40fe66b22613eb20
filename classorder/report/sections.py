"""Which figures and tables a report has, and in what order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from ..results import statistics as st
from ..results.analysis import Analysis
from ..results.rows import SCORE
from . import figures, summaries
from .table import Table

MOST_STRIPS = 60


@dataclass(frozen=True)
class Picture:
    caption: str
    draw: Callable[[], Figure]  # later, since only the HTML report has figures


@dataclass(frozen=True)
class Section:
    title: str
    pictures: list[Picture]
    tables: list[Table]
    orders: dict[str, figures.Phases]  # to list class by class


def sections(analysis: Analysis) -> list[Section]:
    def section(
        title: str,
        pictures: list[Picture],
        *makers: Callable[[Analysis], Table],
        orders: dict[str, figures.Phases] | None = None,
    ) -> Section:
        return Section(title, pictures, [make(analysis) for make in makers], orders or {})

    pictures = _Pictures(analysis)
    everything = [
        section(
            "Does the gain survive other orders?",
            pictures.gains(),
            summaries.gains,
            summaries.gain_per_order,
        ),
        Section("Beside the published figures", [], summaries.published(analysis), {}),
        section("Accuracy", pictures.accuracy(), summaries.accuracy, summaries.accuracy_per_order),
        section(
            "Does the order matter?",
            [],
            summaries.order_against_seed,
            summaries.even_minus_group,
            summaries.rank_swaps,
            summaries.disparity,
        ),
        section("Does the score predict accuracy?", pictures.scores(), summaries.correlations),
        section("The orders", pictures.orders(), summaries.scores, orders=pictures.named_orders),
        section("Missing runs", [], summaries.missing),
    ]
    for part in everything:
        part.tables[:] = [table for table in part.tables if table.rows]
    return [part for part in everything if part.pictures or part.tables or part.orders]


class _Pictures:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.evidence = analysis, analysis.evidence
        self.order_rows = self.evidence.labelled_orders.drop_duplicates(["family", "order_id"])
        self.colours = figures.palette(self.order_rows["family"])
        self.axis = f"{self.evidence.measure_name.capitalize()} (%)"
        means = st.order_means(self.evidence.runs)
        self.means = {method: means[method] for method in self.evidence.methods}
        known = self.evidence.orders
        self.named_orders: dict[str, figures.Phases] = {
            label: known[key].phases for key, label in analysis.labels.items() if key in known
        }

    def gains(self) -> list[Picture]:
        gains = {method: gain.per_order for method, gain in self.analysis.gains.items()}
        if not gains:
            return []
        axis = f"{self.evidence.measure_name.capitalize()} minus that of the baseline (points)"
        draw = partial(figures.dots, self._by_order(gains), self.colours, axis, zero=True)
        return [Picture(f"Gain over {self.analysis.baseline}: a dot for each order.", draw)]

    def accuracy(self) -> list[Picture]:
        if not self.means:
            return []
        draw = partial(figures.dots, self._by_order(self.means), self.colours, self.axis, False)
        pictures = [Picture("A dot for each order, with its seeds averaged.", draw)]
        if self.evidence.results:
            caption = "Accuracy after each phase: each family's mean, and its range over orders."
            pictures.append(Picture(caption, partial(figures.curves, self._curves(), self.colours)))
        return pictures

    def scores(self) -> list[Picture]:
        pictures = []
        for column in self.evidence.scores if self.means else []:
            label = column.removeprefix(SCORE)
            values = self._by_order(self.means).rename(columns={column: "score"})
            if len(values := values.dropna(subset="score")):
                draw = partial(
                    figures.score_against_accuracy, values, self.colours, label, self.axis
                )
                pictures.append(Picture(f"The {label} score: a dot for each order.", draw))
        return pictures

    def orders(self) -> list[Picture]:
        evidence, pictures = self.evidence, []
        if self.named_orders and evidence.superclasses:
            shown = dict(list(self.named_orders.items())[:MOST_STRIPS])
            caption = "A cell for each class, coloured by superclass; a gap starts a phase."
            if len(shown) < len(self.named_orders):
                caption += f" The first {len(shown)} orders of {len(self.named_orders)}."
            pictures.append(Picture(caption, partial(figures.strips, shown, evidence.superclasses)))
        arranged = "superclass" if evidence.superclasses else "nearness"
        for label, matrix in evidence.matrices.items():
            draw = partial(figures.heat_map, matrix, evidence.superclasses, evidence.titles)
            pictures.append(Picture(f"The {label} distances, arranged by {arranged}.", draw))
        return pictures

    def _by_order(self, values: "dict[str, pd.Series[float]]") -> pd.DataFrame:
        """A row for each method and order: `value`, with the order's family and scores."""
        rows = self.order_rows
        frames = [
            rows.assign(method=method, value=rows["order_id"].map(own))
            for method, own in values.items()
        ]
        return pd.concat(frames).dropna(subset="value")

    def _curves(self) -> pd.DataFrame:
        points = []
        for (method, order_id, _), result in self.evidence.results.items():
            seen = 0
            for phase, accuracy in zip(result.phases, result.accuracy, strict=True):
                seen += len(phase)
                points.append((method, order_id, seen, accuracy))
        frame = pd.DataFrame(points, columns=["method", "order_id", "classes", "value"])
        means = frame.groupby(["method", "order_id", "classes"], sort=False).mean().reset_index()
        return means.merge(self.order_rows[["order_id", "family"]])
