"""The findings, as plain sentences. Each says what the runs show, or that they are too few."""

from collections.abc import Iterator, Mapping, Sequence

from ..results import statistics as st
from ..results.analysis import Analysis

MOST_NAMED = 4


def findings(analysis: Analysis) -> list[str]:
    evidence = analysis.evidence
    if evidence.runs.empty:
        return [
            f"None of the {len(evidence.rows)} runs has a result yet, so there is nothing to "
            "conclude about accuracy."
        ]
    parts = (_gains, _order_effect, _even_against_group, _swaps, _scores, _coverage)
    return [sentence for part in parts for sentence in part(analysis)]


def _gains(analysis: Analysis) -> Iterator[str]:
    baseline, gains = analysis.baseline, analysis.gains
    if baseline is None:
        return
    if unmatched := [m for m in analysis.evidence.methods if m != baseline and m not in gains]:
        yield f"{baseline} has no result on any order that {_listed(unmatched)} ran: no gain."
    if len(gains) > MOST_NAMED:
        yield from _by_verdict(
            {method: gain.mean for method, gain in gains.items()},
            above=f"Averaged over orders, {baseline} is beaten by {{}}.",
            below=f"{baseline} is ahead of {{}}.",
            neither=f"The runs do not tell {baseline} apart from {{}}.",
            too_few=f"There are too few orders to compare {baseline} with {{}}.",
        )
        return
    for method, gain in gains.items():
        mean, worst = gain.mean, str(gain.per_order.idxmin())
        if mean.sign is None:
            verdict = (
                f"There are too few orders to say whether {method} beats {baseline} "
                f"({st.ORDERS_FOR_A_CLAIM} are needed)"
            )
        elif mean.sign == 0:
            verdict = f"The runs do not tell {method} apart from {baseline}"
        else:
            verdict = f"Averaged over orders, {method} is "
            verdict += f"ahead of {baseline}" if mean.sign > 0 else f"behind {baseline}"
        yield (
            f"{verdict}: {_estimate(mean, ' points')}. It wins on {gain.wins} of "
            f"{_counted(mean.orders, 'order')}; its worst is {analysis.labels[worst]}, "
            f"at {gain.per_order[worst]:+.2f}."
        )


def _order_effect(analysis: Analysis) -> Iterator[str]:
    shown, not_shown, too_few = [], [], []
    for method in analysis.evidence.methods:
        spread = analysis.spreads.get(method)
        if spread is None or spread.orders < st.ORDERS_FOR_A_CLAIM:
            too_few.append(method)
        elif spread.p_value < 1 - st.LEVEL:
            shown.append(f"{method} ({spread.from_order:.2f} against {spread.from_seed:.2f})")
        else:
            not_shown.append(method)
    if shown:
        yield (
            "The order matters: its effect stands out from seed noise (standard deviation from "
            f"the order against that from the seed, in points) for {_listed(shown)}."
        )
    if not_shown:
        yield (
            f"No effect of the order stands out from seed noise for {_listed(not_shown)}. "
            "That does not show that there is none."
        )
    if too_few:
        yield (
            f"There are too few runs to tell the order's effect from seed noise for "
            f"{_listed(too_few)}: that needs {st.ORDERS_FOR_A_CLAIM} orders and 2 seeds."
        )


def _even_against_group(analysis: Analysis) -> Iterator[str]:
    yield from _by_verdict(
        analysis.even_minus_group,
        above="Even orders beat group orders for {}.",
        below="Group orders beat even orders; even minus group is below zero for {}.",
        neither="The runs do not tell even from group orders for {}.",
        too_few=(
            f"Even against group needs {st.ORDERS_FOR_A_CLAIM} draws of each, and there are too "
            "few for a claim; even minus group so far: {}."
        ),
    )


def _swaps(analysis: Analysis) -> Iterator[str]:
    compared = {pair: swaps for pair, swaps in analysis.swaps.items() if swaps.orders > 1}
    changing = [
        f"{first} and {second} ({_counted(swaps.first_ahead, 'order')} to {swaps.second_ahead})"
        for (first, second), swaps in compared.items()
        if swaps.first_ahead and swaps.second_ahead
    ]
    if changing:
        yield (
            f"{len(changing)} of {_counted(len(compared), 'pair')} of methods changed places from "
            f"one order to another, which seed noise can also cause: {_listed(changing, '; ')}."
        )
    elif compared:
        yield "No two methods changed places from one order to another."


def _scores(analysis: Analysis) -> Iterator[str]:
    links = {
        f"{method} on {score}": link for (method, score), link in analysis.correlations.items()
    }
    unshown = [link for link in links.values() if link.sign == 0]
    too_few = [link for link in links.values() if link.sign is None]
    yield from _by_verdict(
        {name: link for name, link in links.items() if link.sign},
        above="A higher score goes with a higher accuracy (rank correlation) for {}.",
        below="A lower score goes with a higher accuracy (rank correlation) for {}.",
    )
    if unshown:
        yield (
            f"No link between score and accuracy is shown for {len(unshown)} of "
            f"{_counted(len(links), 'pair')} of a method and a score."
        )
    if too_few:
        yield (
            f"There are too few orders to link score and accuracy for {len(too_few)} of "
            f"{_counted(len(links), 'pair')} of a method and a score: that needs "
            f"{st.ORDERS_FOR_A_CORRELATION}."
        )


def _coverage(analysis: Analysis) -> Iterator[str]:
    evidence = analysis.evidence
    rows = evidence.rows.groupby(["method", "order_id", "seed"])["accuracy"].first()
    runs, missing = rows.dropna().reset_index(), int(rows.isna().sum())
    sentence = (
        f"This rests on the {evidence.measure_name} of {_counted(len(runs), 'run')}: "
        f"{_counted(runs['method'].nunique(), 'method')}, "
        f"{_counted(runs['order_id'].nunique(), 'distinct order')} and up to "
        f"{_counted(runs.groupby(['method', 'order_id']).size().max(), 'seed')} an order."
    )
    if missing:
        sentence += f" Left out, with no result: {_counted(missing, 'run')}."
    yield sentence
    if len({frozenset(order.classes) for order in evidence.orders.values()}) > 1:
        yield (
            "The orders do not all hold the same classes, so the effect of the order includes "
            "that of the choice of classes."
        )


def _by_verdict(
    estimates: Mapping[str, st.Estimate],
    *,
    above: str,
    below: str,
    neither: str = "",
    too_few: str = "",
) -> Iterator[str]:
    """One sentence for each verdict that occurs; its last {} stands for the names."""
    for sign, sentence in ((1, above), (-1, below), (0, neither), (None, too_few)):
        named = [
            f"{name} ({_estimate(estimate) if sign else f'{estimate.value:+.2f}'})"
            for name, estimate in estimates.items()
            if estimate.sign == sign
        ]
        if named:
            yield _listed(named).join(sentence.rsplit("{}", 1))


def _estimate(estimate: st.Estimate, unit: str = "") -> str:
    text = f"{estimate.value:+.2f}{unit}"
    if estimate.interval is None:
        return text
    return f"{text}, 95% interval {estimate.interval[0]:+.2f} to {estimate.interval[1]:+.2f}"


def _listed(names: Sequence[str], comma: str = ", ") -> str:
    if len(names) > MOST_NAMED + 1:
        names = [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED} more in the table"]
    if len(names) == 1:
        return names[0]
    return comma.join(names[:-1]) + (" and " if comma == ", " else comma) + names[-1]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
