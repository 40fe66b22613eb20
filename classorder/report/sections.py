"""The figures and tables that fold away below a report's findings, and their order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from ..results.analysis import Analysis
from ..results.result_set import ResultSet
from . import summary_tables as tables
from .accuracy_figures import accuracy_pictures, score_pictures
from .class_figures import Phases, heat_map, strips
from .drawing import Mark, Picture
from .markup import Table
from .stress_figure import stress_picture
from .stress_findings import confirmed_table, explanation, procedure

MOST_STRIPS = 60


@dataclass
class Section:
    title: str
    tables: list[Table]
    pictures: list[Picture] = field(default_factory=list)
    paragraphs: list[str] = field(default_factory=list)
    orders: Mapping[str, Phases] = field(default_factory=dict)  # to list class by class
    is_open: bool = False

    def __post_init__(self) -> None:
        self.tables = [table for table in self.tables if table.rows]

    def __bool__(self) -> bool:
        return any((self.tables, self.pictures, self.paragraphs, self.orders))


def stress_sections(results: ResultSet, *, drawn: bool) -> Iterator[Section]:
    """`drawn`: the report's main figure is the test's own."""
    for found in results.confirmed:
        plans = [tables.losses(results, found.method, k) for k in results.orders_of(["given"])]
        yield Section(f"Your plan, under {found.method}", plans, is_open=True)
        if plans and found.best_order_id in results.place:
            best = tables.losses(results, found.method, results.place[found.best_order_id])
            yield Section(f"The best order found for {found.method}", [best])
        pictures = [stress_picture(found)] if found.groups and not drawn else []
        title = f"The stress test of {found.method}"
        yield Section(title, [confirmed_table(found)], pictures, is_open=True)
        for title, (paragraphs, own) in (
            (f"Why the worst order is bad for {found.method}", explanation(found, results)),
            (f"How the orders were found for {found.method}", procedure(found)),
        ):
            yield Section(title, own, paragraphs=paragraphs)


def study_sections(analysis: Analysis, looks: Mapping[str, Mark]) -> Iterator[Section]:
    results = analysis.results
    gains = [
        make(analysis, baseline)
        for baseline in analysis.baselines
        for make in (tables.gains, tables.gain_per_order)
    ]
    yield Section("Does the gain survive other orders?", gains)
    yield Section("Beside the published figures", tables.published(analysis))
    accuracy = [tables.accuracy(analysis), tables.accuracy_per_order(analysis)]
    yield Section("Accuracy", accuracy, list(accuracy_pictures(analysis, looks)))
    order_effect = [
        tables.order_against_seed(analysis),
        tables.even_minus_group(analysis),
        tables.rank_swaps(analysis),
        tables.disparity(analysis),
    ]
    yield Section("Does the order matter?", order_effect)
    links = list(score_pictures(analysis, looks))
    yield Section("Does the score predict accuracy?", [tables.correlations(analysis)], links)
    classes = list(_class_pictures(results))
    yield Section("The orders", [tables.scores(analysis)], classes, orders=results.phases)
    yield Section("Missing runs", [tables.missing(analysis)])


def _class_pictures(results: ResultSet) -> Iterator[Picture]:
    if results.phases and results.superclasses:
        shown = dict(list(results.phases.items())[:MOST_STRIPS])
        caption = "A cell for each class, coloured by superclass; a gap starts a phase."
        if len(shown) < len(results.phases):
            caption += f" The first {len(shown)} orders of {len(results.phases)}."
        yield Picture(caption, partial(strips, shown, results.superclasses))
    arranged = "superclass" if results.superclasses else "nearness"
    for label, matrix in results.matrices.items():
        draw = partial(heat_map, matrix, results.superclasses, results.titles)
        yield Picture(f"The {label} distances, arranged by {arranged}.", draw)
