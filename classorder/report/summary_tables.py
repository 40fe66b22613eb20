"""The tables below a report's findings. One that has nothing to say has no rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..measures import MEASURES
from ..orders.families import DRAWN
from ..results.analysis import MOST_FOR_ALL_PAIRS, Analysis
from ..results.baseline_order import Difference, class_drops
from ..results.order_effect import Disparity
from ..results.over_orders import ORDERS_FOR_A_CLAIM, OverOrders
from ..results.reading.results_file import SCORE
from ..results.result_set import ResultSet
from .markup import NOTHING, Table, in_cell, listed, lowest_order, number

MOST_ORDERS = 8  # whose classes' drops are listed
INTERVAL = f"The 95% interval covers other orders and seeds, and needs {ORDERS_FOR_A_CLAIM} orders."


def gains(analysis: Analysis, baseline: str) -> Table:
    results = analysis.results
    by_family = {family: analysis.gains_on(own) for family, own in analysis.by_family.items()}

    def row(method: str, family: str, gain: OverOrders) -> list[str]:
        lowest = f"{gain.per_order.min():+z.2f} on {lowest_order(results, gain)}"
        return [method, family, in_cell(gain), f"{gain.wins} of {gain.count}", lowest]

    return Table(
        f"Gain over {baseline}",
        f"Points of {results.measure.words}; positive is better. {INTERVAL}",
        ["Method", "Orders", "Gain", "Wins", "Lowest seen"],
        [
            row(method, family, own[method, baseline])
            for method in results.methods
            for family, own in by_family.items()
            if (method, baseline) in own
        ],
        names=2,
    )


def gain_per_order(analysis: Analysis, baseline: str) -> Table:
    return _per_order(
        analysis.results,
        f"Gain over {baseline} on each order",
        f"Points of {analysis.measure.words}, seeds averaged.",
        _by_order(analysis.gains_on_every_order(baseline)),
        "+z.2f",
    )


def accuracy(analysis: Analysis) -> Table:
    measures = analysis.by_measure.values()
    return Table(
        "Accuracy by method and family",
        f"Percent: the mean over orders. {INTERVAL}",
        ["Method", "Family", "Orders", *(own.measure.words.capitalize() for own in measures)],
        [
            [
                method,
                family,
                str(len(runs[method].orders)),
                *(in_cell(own.family_level(family, method), "") for own in measures),
            ]
            for method in analysis.results.methods
            for family, runs in analysis.by_family.items()
            if method in runs
        ],
        names=2,
    )


def accuracy_per_order(analysis: Analysis) -> Table:
    return _per_order(
        analysis.results,
        f"{analysis.measure.words.capitalize()} on each order",
        "Percent, seeds averaged.",
        _by_order(analysis.on_every_order),
        ".2f",
    )


def scores(analysis: Analysis) -> Table:
    results = analysis.results
    return _per_order(
        results,
        "Score of each order",
        "He et al.'s sigma-min score; lower means that new classes are nearer to old ones. "
        "Compare only within a column.",
        _scores_by_order(results),
        ".6g",
    )


def _scores_by_order(results: ResultSet) -> pd.DataFrame:
    by_id = results.labelled_orders.groupby("order_id")[results.scores].first()
    return by_id.rename(index=results.place, columns=lambda column: column.removeprefix(SCORE))


def _by_order(values: Mapping[str, OverOrders]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: pd.Series(own.per_order, own.orders) for name, own in values.items()}
    )


def _per_order(results: ResultSet, title: str, note: str, cells: pd.DataFrame, form: str) -> Table:
    values = cells.reindex(range(len(results.labels))).to_numpy(float).tolist()
    rows = [
        [label, *(number(value, form) for value in row)]
        for label, row in zip(results.labels, values, strict=True)
    ]
    return Table(title, note, ["Order", *cells.columns], [] if cells.empty else rows)


def even_minus_group(analysis: Analysis) -> Table:
    gains = analysis.gain_even_minus_group.items()
    found = analysis.even_minus_group | {f"{m}: gain over {b}": own for (m, b), own in gains}
    return Table(
        "Even minus group",
        f"Points of {analysis.measure.words}, with Welch's 95% interval: the even and the "
        "group orders are two independent samples.",
        ["Method", "Orders of each, at least", "Difference"],
        [[method, str(estimate.count), in_cell(estimate)] for method, estimate in found.items()],
    )


def order_against_seed(analysis: Analysis) -> Table:
    return Table(
        "Variance from the order and from the seed",
        f"Standard deviations of {analysis.measure.words} in points, from a "
        "random-effects analysis of variance. The p-value tests that the order has no effect.",
        ["Method", "Orders", "SD, order", "SD, seed", "Order's share of variance", "p"],
        [
            [
                method,
                str(effect.orders),
                number(effect.from_order),
                number(effect.from_seed),
                number(effect.order_share, ".0%"),
                "< 0.001" if effect.p_value < 0.001 else f"{effect.p_value:.3f}",
            ]
            for method, effect in analysis.order_effects.items()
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
    def cell(found: Disparity | None, runs: str) -> str:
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
        f"Score against {analysis.measure.words}",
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
    results, tables = analysis.results, []

    def row(
        name: str, family: str, ours: pd.DataFrame, theirs: float | tuple[float, float], form: str
    ) -> list[str]:
        orders = results.families.get(family, np.array([], dtype=np.int64))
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

    for paper in results.published:
        measure = MEASURES[paper.measure]
        means = _by_order(Analysis(results, [], measure).on_every_order)
        for kind, what, figures, ours, form in (
            ("Method", measure.words, paper.accuracy, means, ".2f"),
            ("Score", "scores", paper.scores, _scores_by_order(results), ".5g"),
        ):
            tables.append(
                Table(
                    f"Our {what} beside {paper.source}",
                    "Ours is the mean over orders ± their population standard deviation, seeds "
                    f"averaged first. {paper.note}".strip(),
                    [kind, "Family", "Orders", "Ours", "Published", "Difference"],
                    [
                        row(name, family, ours, theirs, form)
                        for name, by_family in figures.get(results.protocol, {}).items()
                        for family, theirs in by_family.items()
                    ],
                    names=2,
                )
            )
    return tables


def missing(analysis: Analysis) -> Table:
    results = analysis.results
    rows = results.rows[results.rows["accuracy"].isna() & (not results.runs.empty)]
    return Table(
        "Runs with no result",
        "These are left out of everything above.",
        ["Method", "Order", "Seed", "Why"],
        [
            [method, order, seed, results.errors.get((method, key, seed), "blank")]
            for method, order, key, seed in rows[["method", "order", "order_id", "seed"]].to_numpy()
        ],
        names=4,
    )


def differences(results: ResultSet, baseline: int, found: Sequence[Difference]) -> list[Table]:
    labels = results.labels
    difference = Table(
        f"Each order against {labels[baseline]}",
        f"Points of {results.measure.words}; positive is better. The 95% intervals are not widened "
        "for the number of orders.",
        ["Method", "Order", "Interval over", "Difference"],
        [[d.method, labels[d.order], d.over or NOTHING, in_cell(d.estimate)] for d in found],
        names=3,
    )
    # Someone's plan is of more interest than one more shuffle.
    families = sorted(results.families, key=lambda family: results.roles[family] in DRAWN)
    orders = [baseline, *(int(order) for name in families for order in results.families[name])]
    orders = list(dict.fromkeys(orders))
    drops = [losses(results, m, order) for m in results.methods for order in orders[:MOST_ORDERS]]
    return [difference, *drops]


def losses(results: ResultSet, method: str, order: int) -> Table:
    """An order phase by phase, with the old classes that each phase costs most."""
    title, drops = results.class_title, class_drops(results, method, order)

    def row(number: int, phase: Sequence[str]) -> list[str]:
        own = [drop for drop in drops if drop.phase == number]
        falls = [f"{title(drop.name)} {drop.before:.0f} to {drop.after:.0f}" for drop in own]
        taken = [f"{title(name)} ({share:.0f}%)" for name, share in own[0].taken_for] if own else []
        cells = [
            listed(list(map(title, phase)), rest="more"),
            *map(", ".join, (falls[:1], taken, falls[1:])),
        ]
        return [str(number), *(cell or NOTHING for cell in cells)]

    note = "Old classes' accuracy before and after each phase (a task, or a release). "
    if any(drop.at_the_end for drop in drops):
        note += (
            "These runs keep no confusion matrix before the last, so Taken for is the share of the "
            "class's mistakes after the last phase, among the classes that had arrived by this one."
        )
    else:
        note += "Taken for is the share of the class's test images that this phase turned wrong."
    label = results.labels[order]
    phases = results.phases.get(label, ()) if drops else ()
    return Table(
        f"What {method} loses at each phase of {label}",
        note,
        ["Phase", "Adds", "Loses most", "Taken for", "Then"],
        [row(*pair) for pair in enumerate(phases, 1)],
        names=5,
    )
