"""The report's tables. A table that has nothing to say has no rows, and is left out."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..results import statistics as st
from ..results.analysis import MOST_FOR_ALL_PAIRS, Analysis
from ..results.estimates import ORDERS_FOR_A_CLAIM, OverOrders
from ..results.evidence import Evidence
from ..results.intervals import Floats, Ints
from ..results.rows import SCORE
from .table import Table
from .wording import NOTHING, in_cell, lowest_order, number

INTERVAL = f"The 95% interval covers other orders and seeds, and needs {ORDERS_FOR_A_CLAIM} orders."


def gains(analysis: Analysis, baseline: str) -> Table:
    evidence = analysis.evidence
    by_family = {family: analysis.gains_on(own) for family, own in analysis.by_family.items()}

    def row(method: str, family: str, gain: OverOrders) -> list[str]:
        lowest = f"{gain.per_order.min():+z.2f} on {lowest_order(evidence, gain)}"
        return [method, family, in_cell(gain.mean), f"{gain.wins} of {gain.mean.count}", lowest]

    return Table(
        f"Gain over {baseline}",
        f"Points of {evidence.measure_name}; positive is better. {INTERVAL}",
        ["Method", "Orders", "Gain", "Wins", "Lowest seen"],
        [
            row(method, family, own[method, baseline])
            for method in evidence.methods
            for family, own in by_family.items()
            if (method, baseline) in own
        ],
        names=2,
    )


def gain_per_order(analysis: Analysis, baseline: str) -> Table:
    found = analysis.gains_on(analysis.every)
    return _per_order(
        analysis.evidence,
        f"Gain over {baseline} on each order",
        f"Points of {analysis.evidence.measure_name}, seeds averaged.",
        {m: (gain.orders, gain.per_order) for (m, b), gain in found.items() if b == baseline},
        "+z.2f",
    )


def accuracy(analysis: Analysis) -> Table:
    measures = analysis.by_measure
    return Table(
        "Accuracy by method and family",
        f"Percent: the mean over orders. {INTERVAL}",
        ["Method", "Family", "Orders", *(name.replace("_", " ").capitalize() for name in measures)],
        [
            [
                method,
                family,
                str(len(runs[method].orders)),
                *(in_cell(own.family_level(family, method), "") for own in measures.values()),
            ]
            for method in analysis.evidence.methods
            for family, runs in analysis.by_family.items()
            if method in runs
        ],
        names=2,
    )


def accuracy_per_order(analysis: Analysis) -> Table:
    return _per_order(
        analysis.evidence,
        f"{analysis.evidence.measure_name.capitalize()} on each order",
        "Percent, seeds averaged.",
        {method: (runs.orders, runs.order_means[:, 0]) for method, runs in analysis.every.items()},
        ".2f",
    )


def scores(analysis: Analysis) -> Table:
    evidence = analysis.evidence
    by_id = _scores_by_order(evidence)
    return _per_order(
        evidence,
        "Score of each order",
        "He et al.'s sigma-min score; lower means that new classes are nearer to old ones. "
        "Compare only within a column.",
        {label: (by_id.index.to_numpy(), by_id[label].to_numpy()) for label in by_id.columns},
        ".6g",
    )


def _scores_by_order(evidence: Evidence) -> pd.DataFrame:
    by_id = evidence.labelled_orders.groupby("order_id")[evidence.scores].first()
    return by_id.rename(index=evidence.place, columns=lambda column: column.removeprefix(SCORE))


def _per_order(
    evidence: Evidence, title: str, note: str, columns: Mapping[str, tuple[Ints, Floats]], form: str
) -> Table:
    cells = np.full((len(evidence.labels), len(columns)), np.nan)
    for column, (orders, values) in enumerate(columns.values()):
        cells[orders, column] = values
    rows = [
        [label, *(number(value, form) for value in row)]
        for label, row in zip(evidence.labels, cells.tolist(), strict=True)
    ]
    return Table(title, note, ["Order", *columns], rows if columns else [])


def even_minus_group(analysis: Analysis) -> Table:
    gains = analysis.gain_even_minus_group.items()
    found = analysis.even_minus_group | {f"{m}: gain over {b}": own for (m, b), own in gains}
    return Table(
        "Even minus group",
        f"Points of {analysis.evidence.measure_name}, with Welch's 95% interval: the even and the "
        "group orders are two independent samples.",
        ["Method", "Orders of each, at least", "Difference"],
        [[method, str(estimate.count), in_cell(estimate)] for method, estimate in found.items()],
    )


def order_against_seed(analysis: Analysis) -> Table:
    return Table(
        "Variance from the order and from the seed",
        f"Standard deviations of {analysis.evidence.measure_name} in points, from a "
        "random-effects analysis of variance. The p-value tests that the order has no effect.",
        ["Method", "Orders", "SD, order", "SD, seed", "Order's share of variance", "p"],
        [
            [
                method,
                str(spread.orders),
                number(spread.from_order),
                number(spread.from_seed),
                number(spread.order_share, ".0%"),
                "< 0.001" if spread.p_value < 0.001 else f"{spread.p_value:.3f}",
            ]
            for method, spread in analysis.spreads.items()
        ],
    )


def rank_swaps(analysis: Analysis) -> Table:
    return Table(
        "How often two methods change places",
        "Orders won, with seeds averaged; then how often two single runs rank the pair oppositely, "
        "when they differ in order and when they differ only in seed. Of more than "
        f"{MOST_FOR_ALL_PAIRS} methods, each is compared with the next in the ranking.",
        ["A", "B", "Orders won, A to B", "Swaps, two orders", "Swaps, two seeds"],
        [
            [
                *pair,
                f"{swaps.first_ahead} to {swaps.second_ahead}",
                number(swaps.between_orders, ".0%"),
                number(swaps.between_seeds, ".0%"),
            ]
            for pair, swaps in analysis.swaps.items()
        ],
        names=2,
    )


def disparity(analysis: Analysis) -> Table:
    def cell(found: st.Disparity | None, runs: str) -> str:
        return (
            f"{found.average:.1f} / {found.maximum:.1f} ({found.runs} {runs})" if found else NOTHING
        )

    return Table(
        "Per-class order disparity",
        "AOPD / MOPD: the mean and the largest range of a class's final accuracy, in points "
        "(adapted from Yoon et al., 2020). A range grows with the number of runs, so compare the "
        "last two columns.",
        ["Method", "Over all orders", "Over as many orders as seeds", "Over seeds alone"],
        [
            [method, cell(every, "orders"), cell(orders, "orders"), cell(seeds, "seeds")]
            for method, (every, orders, seeds) in analysis.disparities.items()
        ],
    )


def correlations(analysis: Analysis) -> Table:
    return Table(
        f"Score against {analysis.evidence.measure_name}",
        "Spearman's correlation over orders, and its 95% interval. Within families, each order is "
        "ranked only among its own family's, so that a difference between families does not count.",
        ["Method", "Score", "Over", "Orders", "Rank correlation"],
        [
            [*pair, over, str(link.count), in_cell(link)]
            for pair, links in analysis.correlations.items()
            for over, link in links.items()
        ],
        names=3,
    )


def published(analysis: Analysis) -> list[Table]:
    evidence, tables = analysis.evidence, []

    def row(
        name: str, family: str, ours: pd.DataFrame, theirs: float | tuple[float, float], form: str
    ) -> list[str]:
        orders = evidence.families.get(family, np.array([], dtype=np.int64))
        values = ours.reindex(index=orders, columns=[name])[name].dropna()
        value, *deviation = theirs if isinstance(theirs, tuple) else (theirs,)
        mean = number(values.mean(), form)
        return [
            name,
            family,
            str(len(values)),
            f"{mean} ± {values.std(ddof=0):.2f}" if len(values) > 1 else mean,
            " ± ".join(f"{figure:g}" for figure in (value, *deviation)),
            number(values.mean() - value, f"+{form}"),
        ]

    for paper in evidence.published:
        table = evidence.table(paper.measure)
        means = pd.DataFrame(
            {m: pd.Series(r.order_means[:, 0], r.orders) for m, r in table.items()}
        )
        for kind, what, figures, ours, form in (
            ("Method", paper.measure.replace("_", " "), paper.accuracy, means, ".2f"),
            ("Score", "scores", paper.scores, _scores_by_order(evidence), ".5g"),
        ):
            tables.append(
                Table(
                    f"Our {what} beside {paper.source}",
                    "Ours is the mean over orders ± their population standard deviation, seeds "
                    f"averaged first. {paper.note}".strip(),
                    [kind, "Family", "Orders", "Ours", "Published", "Difference"],
                    [
                        row(name, family, ours, theirs, form)
                        for name, by_family in figures.get(evidence.protocol, {}).items()
                        for family, theirs in by_family.items()
                    ],
                    names=2,
                )
            )
    return tables


def missing(analysis: Analysis) -> Table:
    evidence = analysis.evidence
    rows = evidence.rows[evidence.rows["accuracy"].isna() & (not evidence.runs.empty)]
    return Table(
        "Runs with no result",
        "These are left out of everything above.",
        ["Method", "Order", "Seed", "Why"],
        [
            [method, order, seed, evidence.errors.get((method, key, seed), "blank")]
            for method, order, key, seed in rows[["method", "order", "order_id", "seed"]].to_numpy()
        ],
        names=4,
    )
