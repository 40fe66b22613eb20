"""The sentences that say what the findings rest on, and where they stop."""

from collections.abc import Iterator

from ..results.analysis import Analysis
from ..results.intervals import ALPHA, TIED
from ..results.over_orders import Estimate
from ..results.result_set import ResultSet, RunKey
from .markup import counted, in_words, listed, mix

DROPPED = "A gain leaves out the runs that the other method lacks, which the means include."


def cautions(analysis: Analysis) -> Iterator[str]:
    results = analysis.results
    yield from disagreements(analysis)
    yield from _seeds(analysis)
    yield from [DROPPED] * analysis.drops_runs
    varied = any(gain.count > 1 and not gain.identical for gain in analysis.gains.values())
    if varied and not results.has_balanced:
        yield (
            "The lowest gain seen was picked and judged on the same runs, so it may be noise. "
            "'classorder stress' searches for the worst order and confirms it on fresh seeds."
        )
    yield from _chosen(results)
    yield from about_the_runs(results)
    yield _coverage(results)
    if len({frozenset(order.classes) for order in results.orders.values()}) > 1:
        yield (
            "The orders do not all hold the same classes, so the effect of the order includes "
            "that of the choice of classes."
        )


def about_the_runs(results: ResultSet) -> Iterator[str]:
    yield from results.runs["note"].dropna().unique()
    if any("saw_test" in origin for origin in results.origins):
        yield "The guide was made from test accuracies, so its orders may suit these test images."
    if found := [own.duplicates for own in results.outcomes.values() if own.duplicates]:
        copies, samples = max(found)  # learners that read images at other sizes may differ
        yield (
            f"Of the data set's {samples:,} test samples, {copies:,} ({copies / samples:.2%}) are "
            "exact copies of training samples. The accuracies include them."
        )
    searched = {
        (own.method, "search", str(run.seed)): run
        for own in results.confirmed
        for run in own.search
    }
    yield from _flagged(
        results.outdated | {key: run.outdated for key, run in searched.items() if run.outdated},
        "Some runs are outdated by a change in classorder",
        "--retrain repeats them.",
    )
    yield from _flagged(
        results.kept | {key: run.kept for key, run in searched.items() if run.kept},
        "Some runs were kept on request (--keep-results) after an edit",
        "They are not the edited code's.",
    )


def disagreements(analysis: Analysis) -> Iterator[str]:
    """Where the other of final and average accuracy gives another answer."""
    if (other := analysis.other) is None:
        return
    ours, theirs = (own.measure.words for own in (analysis, other))
    start = "Final and average accuracy disagree"
    gains = [
        f"{pair[0]} over {pair[1]} (in {theirs}, {in_words(gain)})"
        for pair, gain in other.gains.items()
        if pair in analysis.gains and _differ(analysis.gains[pair], gain)
    ]
    if gains:
        yield f"{start} in their verdict on the gain of {listed(gains)}."
    elif len(other.levels) > 1 and other.levels.keys() == analysis.levels.keys():
        first, second = analysis.ranking[0], other.ranking[0]
        leads = (analysis.leads.get((first, second)), other.leads.get((second, first)))
        if all(lead and lead.mean >= TIED for lead in leads):
            yield f"{start}: {first} has the highest {ours}, and {second} the highest {theirs}."
    for shown, unshown, name in ((analysis, other, ours), (other, analysis, theirs)):
        only = [
            method
            for method, effect in shown.order_effects.items()
            if effect.matters and method in unshown.levels and _no_order_effect(unshown, method)
        ]
        if only:
            yield f"{start} on the order: its effect shows only in {name} for {listed(only)}."
    families = [
        f"{method} (in {theirs}, {in_words(found)})"
        for method, found in other.even_minus_group.items()
        if method in analysis.even_minus_group and _differ(analysis.even_minus_group[method], found)
    ]
    if families:
        yield f"{start} in their verdict on even minus group for {listed(families)}."


def _differ(first: Estimate, second: Estimate) -> bool:
    def verdict(estimate: Estimate) -> int | None:
        if estimate.identical:
            return (estimate.mean >= TIED) - (estimate.mean <= -TIED)
        return estimate.sign

    verdicts = {verdict(first), verdict(second)}
    return None not in verdicts and len(verdicts) == 2


def _no_order_effect(analysis: Analysis, method: str) -> bool:
    effect = analysis.order_effects.get(method)
    return analysis.levels[method].identical or (effect is not None and effect.matters is False)


def _seeds(analysis: Analysis) -> Iterator[str]:
    levels = analysis.levels
    if seedless := [method for method in analysis.seedless if not levels[method].identical]:
        yield (
            f"The seeds change nothing for {listed(seedless)}, so they count as one run on each "
            "order, and no interval covers a seed of the learner's own."
        )
    if unknown := [m for m, own in levels.items() if own.these_seeds_only and m not in seedless]:
        whose = "" if len(unknown) == len(levels) else f" for {listed(unknown)}"
        one = all(len(set(analysis.pooled[method].seed)) == 1 for method in unknown)
        yield (
            f"With one seed{whose}, these claims hold for that seed only: "
            if one
            else f"With too few repeats{whose}, these claims hold only for the seeds that ran: "
        ) + "a seed can favour one method on every order."
    elif not seedless and any(own.these_seeds_only for own in analysis.gains.values()):
        yield "Some gains rest on one seed in common, and hold for that seed only."
    if any(own.these_seeds_only for own in analysis.even_minus_group.values()):
        yield "Even and group orders had different seeds, whose effect is in their difference."
    doubtful = [
        f"{method} over {baseline}"
        for (method, baseline), gain in analysis.gains.items()
        if gain.sign == 0
        and gain.parts
        and gain.parts.seed_effects
        and gain.mean**2 > gain.parts.sampling.squared_half_width(ALPHA)
    ]
    if doubtful:
        yield (
            f"The gain of {listed(doubtful)} stands out over the orders, but may be an effect "
            "that these few seeds have on every order. Add seeds: they narrow its interval most."
        )


def _chosen(results: ResultSet) -> Iterator[str]:
    if results.by_label and results.pooled != results.chosen:
        yield (
            "Nothing records how these orders were drawn, so their labels are taken at their word. "
            "The intervals speak of other orders only if these were drawn at random."
        )
    if not results.chosen:
        return
    names = listed(results.chosen, rest="more")
    if results.pooled == results.chosen:
        yield f"Every order was chosen, not drawn ({names}), so nothing here speaks of shuffles."
    elif not results.has_balanced:  # there the table's columns say so
        unknown = ", or whose draw is not recorded" * bool(results.of_role("listed"))
        yield (
            f"Means, gains and intervals over orders take {mix(results)}. They leave out those "
            f"that were chosen, not drawn{unknown}, which have their own rows: {names}."
        )


def _flagged(reasons: dict[RunKey, str], what: str, advice: str) -> Iterator[str]:
    if reasons:
        methods = listed(list(dict.fromkeys(method for method, _, _ in reasons)), rest="more")
        why = listed([text.rstrip(".") for text in dict.fromkeys(reasons.values())], "; ", "more")
        yield f"{what}: {counted(len(reasons), 'run')} of {methods} ({why}). {advice}"


def _coverage(results: ResultSet) -> str:
    rows = results.rows.groupby(["method", "order_id", "seed"])["accuracy"].first()
    runs, missing = rows.dropna().reset_index(), int(rows.isna().sum())
    seeds = runs.groupby(["method", "order_id"]).size()
    sentence = (
        f"This rests on the {results.measure.words} of {counted(len(runs), 'run')}: "
        f"{counted(runs['method'].nunique(), 'method')}, "
        f"{counted(runs['order_id'].nunique(), 'distinct order')} and "
        f"{'up to ' * (seeds.nunique() > 1)}{counted(seeds.max(), 'seed')} an order."
    )
    if results.measure.sign < 0:
        sentence += " A positive gain is less forgetting."
    if missing:
        sentence += f" Left out, with no result: {counted(missing, 'run')}."
    return sentence
