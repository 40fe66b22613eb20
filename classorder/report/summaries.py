"""The report's tables. A table that has nothing to say has no rows, and is left out."""

import math

import pandas as pd

from ..results import statistics as st
from ..results.analysis import Analysis
from ..results.evidence import Evidence
from ..results.rows import MEASURES, SCORE
from .table import Table

NOTHING = "-"
ALL = "all orders"
SEEDS_FIRST = f"Seeds are averaged first, and an interval needs {st.ORDERS_FOR_A_CLAIM} orders."


def gains(analysis: Analysis) -> Table:
    evidence, labels, rows = analysis.evidence, analysis.labels, []
    for method, overall in analysis.gains.items():
        for family, order_ids in _families(evidence, with_all=True):
            own = st.Gain(overall.per_order[overall.per_order.index.isin(order_ids)])
            if count := len(own.per_order):
                worst = f"{own.per_order.min():+.2f} on {labels[str(own.per_order.idxmin())]}"
                rows.append(
                    [method, family, _estimate(own.mean, "+"), f"{own.wins} of {count}", worst]
                )
    return Table(
        f"Gain over {analysis.baseline}",
        f"Points of {evidence.measure_name}, with the 95% interval over orders. {SEEDS_FIRST}",
        ["Method", "Orders", "Gain", "Wins", "Worst"],
        rows,
        names=2,
    )


def gain_per_order(analysis: Analysis) -> Table:
    gains = analysis.gains
    return Table(
        f"Gain over {analysis.baseline} on each order",
        f"Points of {analysis.evidence.measure_name}, seeds averaged.",
        ["Order", *gains],
        [
            [label, *(_number(gain.per_order.get(key), "+.2f") for gain in gains.values())]
            for key, label in analysis.labels.items()
            if gains
        ],
    )


def accuracy(analysis: Analysis) -> Table:
    evidence, rows = analysis.evidence, []
    filled = [measure for measure in MEASURES if evidence.runs[measure].notna().any()]
    means = [st.order_means(evidence.runs.assign(accuracy=evidence.runs[name])) for name in filled]
    for method in evidence.methods:
        for family, order_ids in _families(evidence, with_all=True):
            values = [table[method].reindex(order_ids).dropna() for table in means]
            if count := len(values[filled.index(evidence.measure)]):
                cells = [_estimate(st.mean_over_orders(v)) if len(v) else NOTHING for v in values]
                rows.append([method, family, str(count), *cells])
    return Table(
        "Accuracy by method and family",
        f"Percent: the mean and its 95% interval over orders. {SEEDS_FIRST}",
        ["Method", "Family", "Orders", *(name.replace("_", " ").capitalize() for name in filled)],
        rows,
        names=2,
    )


def accuracy_per_order(analysis: Analysis) -> Table:
    evidence = analysis.evidence
    means = st.order_means(evidence.runs).reindex(list(analysis.labels))
    return Table(
        f"{evidence.measure_name.capitalize()} on each order",
        "Percent, seeds averaged.",
        ["Order", *evidence.methods],
        [
            [label, *(_number(means[method][key]) for method in evidence.methods)]
            for key, label in analysis.labels.items()
            if evidence.methods
        ],
    )


def even_minus_group(analysis: Analysis) -> Table:
    return Table(
        "Even minus group",
        f"Points of {analysis.evidence.measure_name}, with the 95% interval over pairs. The k-th "
        "even order is paired with the k-th group order.",
        ["Method", "Pairs", "Difference"],
        [
            [method, str(estimate.orders), _estimate(estimate, "+")]
            for method, estimate in analysis.even_minus_group.items()
        ],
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
                _number(spread.from_order),
                _number(spread.from_seed),
                _number(spread.order_share, ".0%"),
                "< 0.001" if spread.p_value < 0.001 else f"{spread.p_value:.3f}",
            ]
            for method, spread in analysis.spreads.items()
        ],
    )


def rank_swaps(analysis: Analysis) -> Table:
    return Table(
        "How often two methods change places",
        "Orders won, with seeds averaged; then how often two single runs rank the pair oppositely, "
        "when they differ in order and when they differ only in seed.",
        ["A", "B", "Orders won, A to B", "Swaps, two orders", "Swaps, two seeds"],
        [
            [
                *pair,
                f"{swaps.first_ahead} to {swaps.second_ahead}",
                _number(swaps.between_orders, ".0%"),
                _number(swaps.between_seeds, ".0%"),
            ]
            for pair, swaps in analysis.swaps.items()
            if swaps.orders > 1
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
        "Score against accuracy",
        f"Spearman's correlation over orders with {analysis.evidence.measure_name}, and its 95% "
        "interval. Below zero, a lower score goes with a higher accuracy.",
        ["Method", "Score", "Orders", "Rank correlation"],
        [
            [*pair, str(link.orders), _estimate(link, "+")]
            for pair, link in analysis.correlations.items()
        ],
        names=2,
    )


def scores(analysis: Analysis) -> Table:
    evidence = analysis.evidence
    by_id = evidence.labelled_orders.groupby("order_id").first()
    return Table(
        "Score of each order",
        "He et al.'s sigma-min score; lower means that new classes are nearer to old ones. "
        "Compare only within a column.",
        ["Order", *(column.removeprefix(SCORE) for column in evidence.scores)],
        [
            [label, *(_number(by_id[column][key], ".6g") for column in evidence.scores)]
            for key, label in analysis.labels.items()
            if evidence.scores
        ],
    )


def published(analysis: Analysis) -> list[Table]:
    evidence, tables = analysis.evidence, []
    families = dict(_families(evidence, with_all=False))
    by_id = evidence.labelled_orders.groupby("order_id")[evidence.scores].first()
    scored = by_id.rename(columns=lambda column: column.removeprefix(SCORE))

    def row(
        name: str, family: str, ours: pd.DataFrame, theirs: float | tuple[float, float], form: str
    ) -> list[str]:
        values = ours.reindex(index=families.get(family, []), columns=[name])[name].dropna()
        value, *deviation = theirs if isinstance(theirs, tuple) else (theirs,)
        mean = _number(values.mean(), form)
        return [
            name,
            family,
            str(len(values)),
            f"{mean} ± {values.std(ddof=0):.2f}" if len(values) > 1 else mean,
            " ± ".join(f"{number:g}" for number in (value, *deviation)),
            _number(values.mean() - value, f"+{form}"),
        ]

    for paper in evidence.published:
        accuracies = st.order_means(evidence.rows.assign(accuracy=evidence.rows[paper.measure]))
        for kind, what, figures, ours, form in (
            ("Method", paper.measure.replace("_", " "), paper.accuracy, accuracies, ".2f"),
            ("Score", "scores", paper.scores, scored, ".5g"),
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


def _families(evidence: Evidence, *, with_all: bool) -> list[tuple[str, list[str]]]:
    """Each family with its order_ids; first, if asked and there are several, all together."""
    orders = evidence.labelled_orders
    families = [
        (str(family), list(own["order_id"].unique()))
        for family, own in orders.groupby("family", sort=False)
    ]
    if with_all and len(families) > 1:
        families.insert(0, (ALL, list(orders["order_id"].unique())))
    return families


def _number(value: float | None, form: str = ".2f") -> str:
    return NOTHING if value is None or math.isnan(value) else format(value, form)


def _estimate(estimate: st.Estimate, sign: str = "") -> str:
    text = f"{estimate.value:{sign}.2f}"
    if estimate.interval is None:
        return text
    return f"{text} ({estimate.interval[0]:{sign}.2f}, {estimate.interval[1]:{sign}.2f})"
