"""Which figures and tables fold away below a report's findings, and in what order."""

from dataclasses import dataclass, field

from ..results.analysis import Analysis
from . import summaries
from .order_figures import Phases
from .page import Picture
from .pictures import Pictures
from .table import Table


@dataclass(frozen=True)
class Section:
    title: str
    pictures: list[Picture]
    tables: list[Table]
    orders: dict[str, Phases] = field(default_factory=dict)  # to list class by class


def sections(analysis: Analysis, against_an_order: list[Table]) -> list[Section]:
    pictures = Pictures(analysis)
    gains = [
        make(analysis, baseline)
        for baseline in analysis.baselines
        for make in (summaries.gains, summaries.gain_per_order)
    ]
    accuracy = [summaries.accuracy(analysis), summaries.accuracy_per_order(analysis)]
    order_effect = [
        summaries.order_against_seed(analysis),
        summaries.even_minus_group(analysis),
        summaries.rank_swaps(analysis),
        summaries.disparity(analysis),
    ]
    links = [summaries.correlations(analysis)]
    everything = [
        Section("One order against the others", [], against_an_order),
        Section("Does the gain survive other orders?", [], gains),
        Section("Beside the published figures", [], summaries.published(analysis)),
        Section("Accuracy", pictures.accuracy(), accuracy),
        Section("Does the order matter?", [], order_effect),
        Section("Does the score predict accuracy?", pictures.scores(), links),
        Section(
            "The orders", pictures.orders(), [summaries.scores(analysis)], pictures.named_orders
        ),
        Section("Missing runs", [], [summaries.missing(analysis)]),
    ]
    for part in everything:
        part.tables[:] = [table for table in part.tables if table.rows]
    return [part for part in everything if part.pictures or part.tables or part.orders]
