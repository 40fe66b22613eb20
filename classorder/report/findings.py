"""The findings, as plain sentences. Each says what the runs show, or that they are too few."""

from collections.abc import Iterator, Mapping, Sequence

from ..results.analysis import ALL, WITHIN, Analysis
from ..results.baseline_order import Difference
from ..results.order_effect import ORDERS_FOR_A_CORRELATION
from ..results.over_orders import ORDERS_FOR_A_CLAIM, Estimate, OverOrders, behind_gain
from .cautions import about_the_runs, cautions
from .markup import MOST_NAMED, counted, every_run, in_words, listed, lowest_order
from .order_findings import changes_of_place, incomplete_sets, standard_orders, swaps
from .stress_findings import stress_findings


def findings(analysis: Analysis) -> Iterator[str]:
    results = analysis.results
    for found in results.confirmed:
        yield from stress_findings(found)
    for method, error in results.failed_searches.items():
        yield f"{method} has no result. {error}"
    if any(found.rules for found in results.confirmed):
        yield "The search and the shuffles were held to constraints, which the report lists."
    if analysis.is_stress_test:  # the rest would say less of the same, from its few shuffles
        yield from about_the_runs(results)
    elif results.runs.empty:
        yield (
            f"None of the {len(results.rows)} runs has a result yet, so there is nothing to "
            "conclude about accuracy."
        )
    else:
        for baseline in analysis.baselines:
            yield from _gains(analysis, baseline)
        for part in (changes_of_place, standard_orders, incomplete_sets, _order_effect):
            yield from part(analysis)
        for part in (_even_against_group, swaps, _scores, cautions):
            yield from part(analysis)


def _gains(analysis: Analysis, baseline: str) -> Iterator[str]:
    results = analysis.results
    gains = {method: gain for (method, b), gain in analysis.gains.items() if b == baseline}
    if unmatched := [m for m in results.methods if m != baseline and m not in gains]:
        yield f"{baseline} has no result on any order that {listed(unmatched)} ran: no gain."
    if len(gains) > MOST_NAMED:
        yield from _by_verdict(
            gains,
            above=f"Averaged over orders, {baseline} is beaten by {{}}.",
            below=f"{baseline} is ahead of {{}}.",
            neither=f"The runs do not tell {baseline} apart from {{}}.",
            too_few=f"There are too few orders to compare {baseline} with {{}}.",
            identical=f"The gain over {baseline} is identical in {every_run(results)} for {{}}.",
        )
    else:
        yield from (_gain(analysis, method, baseline, gain) for method, gain in gains.items())
    if weak := [m for m, gain in gains.items() if gain.sign and (m, baseline) not in analysis.held]:
        yield (
            f"After Holm's correction for the number of comparisons, the runs no longer tell "
            f"{baseline} apart from {listed(weak)}."
        )


def _gain(analysis: Analysis, method: str, baseline: str, gain: OverOrders) -> str:
    orders = counted(gain.count, "order")
    both = behind_gain(analysis.pooled[method], analysis.pooled[baseline])
    ours, theirs = (runs.order_means for runs in both)
    values = f"{analysis.measure.words} {ours.mean():.2f} against {theirs.mean():.2f}"
    if gain.identical:
        return (
            f"The gain of {method} over {baseline} is identical in {every_run(analysis.results)}: "
            f"{in_words(gain, ' points')} on each of {orders} ({values}), so it has no interval."
        )
    if gain.sign is None:
        verdict = (
            f"There are too few orders to say whether {method} beats {baseline} "
            f"({ORDERS_FOR_A_CLAIM} are needed)"
        )
    elif gain.sign == 0:
        verdict = f"The runs do not tell {method} apart from {baseline}"
    else:
        verdict = f"Averaged over orders, {method} is "
        verdict += f"ahead of {baseline}" if gain.sign > 0 else f"behind {baseline}"
    text = f"{verdict}: {in_words(gain, ' points')} ({values})."
    if gain.count == 1 or analysis.results.has_balanced:  # then the table's orders say more
        return text
    return (
        f"{text} It wins on {gain.wins} of {orders}; the lowest gain seen on them is "
        f"{gain.per_order.min():+z.2f}, on {lowest_order(analysis.results, gain)}."
    )


def _order_effect(analysis: Analysis) -> Iterator[str]:
    identical, noiseless, shown, not_shown, too_few = [], [], [], [], []
    tested = {name for own in analysis.results.confirmed for name in (own.method, own.baseline)}
    is_asked = len(analysis.results.labels) > 1 and not analysis.results.has_balanced
    for method, level in analysis.levels.items():
        effect = analysis.order_effects.get(method)
        if level.identical and analysis.on_every_order[method].identical:
            identical.append(f"{method} ({level.mean:.2f})")
        elif level.identical:
            continue
        elif method in analysis.seedless and level.deviation:
            noiseless.append(f"{method} ({level.deviation:.2f})")
        elif effect is None or effect.matters is None:
            too_few += [method] * (is_asked and method not in tested)
        elif not effect.matters:
            not_shown.append(method)
        else:
            shown.append(f"{method} ({effect.from_order:.2f} against {effect.from_seed:.2f})")
    if identical:
        yield (
            f"The runs are identical in {analysis.measure.words}, whatever the order, for "
            f"{listed(identical)}."
        )
    if noiseless:
        yield (
            f"The orders' results differ (standard deviation, in points) for {listed(noiseless)}. "
            "With no seed noise to judge by, these runs cannot tell that from the effect of one "
            "test set or one seed; 'classorder stress' tests it."
        )
    if shown:
        yield (
            "The order matters: its effect stands out from seed noise (standard deviation from "
            f"the order against that from the seed, in points) for {listed(shown)}."
        )
    if not_shown:
        yield (
            f"No effect of the order stands out from seed noise for {listed(not_shown)}. "
            "That does not show that there is none."
        )
    if too_few:
        yield (
            f"There are too few runs to tell the order's effect from seed noise for "
            f"{listed(too_few)}: that needs {ORDERS_FOR_A_CLAIM} orders and 2 seeds."
        )


def _even_against_group(analysis: Analysis) -> Iterator[str]:
    above = "Even orders beat group orders for {}."
    below = "Group orders beat even orders; even minus group is below zero for {}."
    if analysis.measure.sign < 0:
        above = "Even orders lead to more forgetting than group orders for {}."
        below = "Even orders lead to less forgetting than group orders for {}."
    levels = analysis.levels
    yield from _by_verdict(
        {m: found for m, found in analysis.even_minus_group.items() if not levels[m].identical},
        above=above,
        below=below,
        neither="The runs do not tell even from group orders for {}.",
        too_few=(
            f"Even against group needs {ORDERS_FOR_A_CLAIM} draws of each, and there are too "
            "few for a claim; even minus group so far: {}."
        ),
        identical="The runs within each family are identical; even minus group: {}.",
    )
    gains = analysis.gain_even_minus_group.items()
    yield from _by_verdict(
        {f"{method} over {baseline}": found for (method, baseline), found in gains if found.sign},
        above="The gain is larger on even than on group orders for {}.",
        below="The gain is smaller on even than on group orders for {}.",
    )


def _scores(analysis: Analysis) -> Iterator[str]:
    links = {f"{method} on {score}": own for (method, score), own in analysis.correlations.items()}
    overall = {name: own[ALL] for name, own in links.items()}
    more = "a higher accuracy" if analysis.measure.is_accuracy else f"more {analysis.measure.words}"
    yield from _by_verdict(
        {name: link for name, link in overall.items() if link.sign},
        above=f"A higher score goes with {more} (rank correlation) for {{}}.",
        below=f"A lower score goes with {more} (rank correlation) for {{}}.",
    )
    within = {name: own[WITHIN] for name, own in links.items() if WITHIN in own}
    yield from _by_verdict(
        {name: link for name, link in within.items() if link.sign or overall[name].sign},
        above=f"Within families, a higher score goes with {more} for {{}}.",
        below=f"Within families, a lower score goes with {more} for {{}}.",
        neither="Within families no link is shown, so it may be only that the families differ, "
        "for {}.",
        too_few="The families are too small to show whether the link holds within them for {}.",
    )
    pairs = f"{counted(len(links), 'pair')} of a method and a score"
    measure = "accuracy" if analysis.measure.is_accuracy else analysis.measure.words
    if unshown := sum(link.sign == 0 for link in overall.values()):
        yield (
            f"No link between score and {measure} is shown over all orders "
            f"for {unshown} of {pairs}."
        )
    if too_few := sum(link.sign is None for link in overall.values()):
        yield (
            f"There are too few orders to link score and {measure} for {too_few} of {pairs}: "
            f"that needs {ORDERS_FOR_A_CORRELATION}."
        )


def against_an_order(analysis: Analysis, baseline: int, found: Sequence[Difference]) -> list[str]:
    results = analysis.results
    name = results.labels[baseline]
    sentences: list[str] = []
    for method in dict.fromkeys(own.method for own in found):
        on = f"In {results.measure.words}, {method}"
        sentences += _by_verdict(
            {results.labels[own.order]: own.estimate for own in found if own.method == method},
            above=f"{on} does better on these orders than on {name}: {{}}.",
            below=f"{on} does worse on these orders than on {name}: {{}}.",
            neither=f"{on} shows no difference between {name} and {{}}.",
            too_few=f"{on} needs 2 seeds on each order to compare {name} with {{}}.",
            identical=f"{on} has no noise to give an interval: against {name}, {{}}.",
        )
    if any(own.over == "test images" for own in found):
        sentences.append(
            "Where an order has one run, or identical ones, its interval is over the test images, "
            "paired. It holds for that training set and seed."
        )
    return sentences or [f"No method has a result on both {name} and another order."]


def _by_verdict(
    estimates: Mapping[str, Estimate],
    *,
    above: str,
    below: str,
    neither: str = "",
    too_few: str = "",
    identical: str = "",
) -> Iterator[str]:
    """One sentence for each verdict that occurs; its last {} stands for the names."""
    sentences = {1: above, -1: below, 0: neither, None: too_few, "identical": identical}
    for verdict, sentence in sentences.items():
        named = [
            f"{name} ({in_words(estimate)})"
            for name, estimate in estimates.items()
            if verdict == ("identical" if estimate.identical else estimate.sign)
        ]
        if named:
            yield listed(named).join(sentence.rsplit("{}", 1))
