"""The report's figures: which values each shows, and its caption."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from ..results.analysis import Analysis
from ..results.intervals import Floats, Ints
from ..results.rows import SCORE
from . import figures, order_figures
from .figures import Dots
from .page import Picture

MOST_STRIPS = 60
MOST_PANELS = 9
MOST_ROWS = 30
MOST_FAMILIES = 8  # that have a mark of their own


def headline_picture(analyses: Sequence[Analysis]) -> Picture | None:
    """For one column of a paper: the gain on each order, or without a baseline the measure."""
    panels: list[Dots] = []
    for analysis in analyses:
        own, title = Pictures(analysis), analysis.evidence.title if len(analyses) > 1 else ""
        gains = [found for name in analysis.baselines if (found := own.gain_dots(name, title))]
        panels += gains or filter(None, [own.level_dots(title)])
    if not panels:
        return None
    caption = "A mark for each order, with its seeds averaged; in black, their mean."
    if any(analysis.evidence.pooled != list(analysis.evidence.families) for analysis in analyses):
        caption = caption.replace("their mean", "the mean of those that were drawn")
    if len(panels) > MOST_PANELS:
        caption += f" The first {MOST_PANELS} panels of {len(panels)}."
    looks = figures.marks(family for panel in panels for family in panel.values["family"].unique())
    return Picture(caption, partial(figures.dots, panels[:MOST_PANELS], looks, figures.COLUMN))


class Pictures:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.evidence = analysis, analysis.evidence
        rows = self.evidence.labelled_orders
        families = rows["family"]
        if families.nunique() > MOST_FAMILIES:
            largest = families.value_counts().head(MOST_FAMILIES - 1)
            marked = families.isin([*largest.index[largest > 1], "worst", "best"])
            families = families.where(marked, "other")
        rows = rows.assign(family=families, place=rows["order_id"].map(self.evidence.place))
        self.order_rows = rows.drop_duplicates(["family", "order_id"]).drop(columns="order")
        self.looks = figures.marks(self.order_rows["family"])
        self.axis = f"{self.evidence.measure_name.capitalize()} (%)"
        self.means = {
            m: (runs.orders, runs.order_means[:, 0]) for m, runs in analysis.every.items()
        }

    @property
    def named_orders(self) -> dict[str, order_figures.Phases]:
        evidence = self.evidence
        known = {place: evidence.orders.get(key) for key, place in evidence.place.items()}
        return {evidence.labels[place]: order.phases for place, order in known.items() if order}

    def gain_dots(self, baseline: str, title: str = "") -> Dots | None:
        analysis = self.analysis
        every = analysis.gains_on(analysis.every)
        gains = {
            m: (gain.orders, gain.per_order) for (m, b), gain in every.items() if b == baseline
        }
        if not gains:
            return None
        means = {m: gain.mean for (m, b), gain in analysis.gains.items() if b == baseline}
        axis = f"{self.evidence.measure_name.capitalize()}: gain over {baseline} (points)"
        return Dots(self._whiskered(self._by_order(gains), baseline), means, axis, True, title)

    def level_dots(self, title: str = "") -> Dots | None:
        if not self.means:
            return None
        means = {method: level.mean for method, level in self.analysis.levels.items()}
        values = self._whiskered(self._by_order(self.means), None)
        return Dots(values, means, self.axis, title=title)

    def accuracy(self) -> list[Picture]:
        pictures = []
        # Without a gain to show, the headline figure is this one.
        if self.analysis.gains and (dots := self.level_dots()):
            values, note = self._few(dots.values, MOST_ROWS)
            dots = replace(dots, values=values)
            caption = f"A mark for each order, with its seeds averaged.{note}"
            pictures.append(Picture(caption, partial(figures.dots, [dots], self.looks)))
        points, step = self.evidence.curves()
        if len(points):
            points, note = self._few(points.merge(self.order_rows[["order_id", "family"]]))
            caption = "Accuracy after each phase: each family's mean, and its range over orders."
            draw = partial(figures.curves, points, self.looks, step)
            pictures.append(Picture(caption + note, draw))
        return pictures

    def scores(self) -> list[Picture]:
        pictures = []
        for column in self.evidence.scores if self.means else []:
            label = column.removeprefix(SCORE)
            values = self._by_order(self.means).rename(columns={column: "score"})
            values, note = self._few(values.dropna(subset="score"))
            if len(values):
                draw = partial(figures.score_against_accuracy, values, self.looks, label, self.axis)
                pictures.append(Picture(f"The {label} score: a mark for each order.{note}", draw))
        return pictures

    def orders(self) -> list[Picture]:
        evidence, named, pictures = self.evidence, self.named_orders, []
        if named and evidence.superclasses:
            shown = dict(list(named.items())[:MOST_STRIPS])
            caption = "A cell for each class, coloured by superclass; a gap starts a phase."
            if len(shown) < len(named):
                caption += f" The first {len(shown)} orders of {len(named)}."
            draw = partial(order_figures.strips, shown, evidence.superclasses)
            pictures.append(Picture(caption, draw))
        arranged = "superclass" if evidence.superclasses else "nearness"
        for label, matrix in evidence.matrices.items():
            draw = partial(order_figures.heat_map, matrix, evidence.superclasses, evidence.titles)
            pictures.append(Picture(f"The {label} distances, arranged by {arranged}.", draw))
        return pictures

    def _by_order(self, values: Mapping[str, tuple[Ints, Floats]]) -> pd.DataFrame:
        """A row for each method and order: `value`, with the order's family and scores."""
        frames = [
            pd.DataFrame({"method": method, "place": orders, "value": own})
            for method, (orders, own) in values.items()
        ]
        return pd.concat(frames).merge(self.order_rows)

    def _whiskered(self, values: pd.DataFrame, baseline: str | None) -> pd.DataFrame:
        """With a stress test's intervals, where it confirmed these very values."""
        bounds = [
            (found.method, order_id, family, part.low, part.high)
            for found in self.evidence.confirmed
            if (found.measure, found.baseline) == (self.evidence.measure, baseline)
            for family, order_id, part in (
                ("worst", found.worst_order_id, found.worst),
                ("best", found.best_order_id, found.best),
            )
            if part and part.low is not None
        ]
        if not bounds:
            return values
        columns = ["method", "order_id", "family", "low", "high"]
        return values.merge(pd.DataFrame(bounds, columns=columns), how="left")

    def _few(self, values: pd.DataFrame, most: int = MOST_PANELS) -> tuple[pd.DataFrame, str]:
        """The best methods, where there are too many to draw; and a note of that."""
        present = set(values["method"])
        if len(present) <= most:
            return values, ""
        ranked = dict.fromkeys([*self.analysis.ranking, *self.evidence.methods])
        best = [method for method in ranked if method in present][:most]
        return values[
            values["method"].isin(best)
        ], f" The best {len(best)} methods of {len(present)}."
