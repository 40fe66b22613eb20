"""The paragraph for a paper: protocol, orders, seeds and finding, in under 200 words."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ..results.analysis import Analysis, Pair
from ..results.estimates import OverOrders
from .cautions import disagreements
from .headline import LABEL, is_clear_best
from .stress_verdict import confirmed
from .table import latex_text
from .wording import counted, in_words, listed, mix

MOST_WORDS = 190


def paragraph(analyses: Sequence[Analysis], held: Sequence[set[Pair]]) -> str:
    """As LaTeX. Findings are named one by one where that fits, and otherwise counted."""
    shown = [(own, pairs) for own, pairs in zip(analyses, held, strict=True) if own.levels]
    analyses = [own for own, _ in shown]
    for named in (True, False):
        sentences = [*_design(analyses, named), *_method(analyses)]
        if named:
            for own, pairs in shown:
                where = f"On {own.evidence.title}:" if len(shown) > 1 else ""
                sentences += [where, *confirmed(own.evidence.confirmed), *_named(own, pairs)]
        else:
            sentences += _tallied(shown)
        if _words(sentences) <= MOST_WORDS:
            break
    if len(analyses) == 1:
        uncorrected = (
            f"Without correction, {text[0].lower()}{text[1:]}"
            for text in disagreements(analyses[0])
        )
        for extra in [*_order_effect(analyses[0]), *uncorrected]:
            sentences += [extra] * (_words([*sentences, extra]) <= MOST_WORDS)
    first, *rest = [latex_text(sentence) for sentence in sentences if sentence]
    return "\n".join([rf"{first.removesuffix('.')} (Table~\ref{{{LABEL}}}).", *rest]) + "\n"


def _words(sentences: Sequence[str]) -> int:
    return len(" ".join(sentences).split())


def _design(analyses: Sequence[Analysis], named: bool) -> Iterator[str]:
    methods = counted(len({method for own in analyses for method in own.levels}), "method")
    mixes, seeds = {mix(own.evidence) for own in analyses}, {_seeds(own) for own in analyses}
    counts = [level.mean.count for own in analyses for level in own.levels.values()]
    if len(mixes) == len(set(counts)) == 1 and (named or len(next(iter(mixes)).split()) < 30):
        orders = mixes.pop()
    else:
        orders = f"{_range(counts)} class orders"
    if len(seeds) > 1:
        counts = [count for own in analyses for count in _seed_counts(own)]
        seeds = {f"{_range(counts)} seeds on each"}
    if len(analyses) == 1 or (named and len(analyses) <= 3):
        settings = listed([_setting(own) for own in analyses])
    else:
        settings = f"on {len(analyses)} pairs of a data set and a protocol"
    yield " ".join(f"We ran {methods} {settings}".split()) + f" with {orders} and {seeds.pop()}."


def _setting(analysis: Analysis) -> str:
    evidence = analysis.evidence
    protocol = f"under the protocol {evidence.protocol}" if evidence.protocol else ""
    sizes = {order.sizes for order in evidence.orders.values()}
    if len(sizes) == 1:
        runs = [(size, len(list(same))) for size, same in groupby(sizes.pop())]
        if len(runs) <= 3:
            parts = [f"{counted(count, 'phase')} of {size}" for size, count in runs]
            protocol = f"in {' and then '.join(parts)} {'class' if runs[-1][0] == 1 else 'classes'}"
    return f"on {evidence.dataset} {protocol}".strip() if evidence.dataset else protocol


def _seed_counts(analysis: Analysis) -> list[int]:
    return [
        len(list(same))
        for runs in analysis.pooled.values()
        for _, same in groupby(sorted(runs.order.tolist()))
    ]


def _seeds(analysis: Analysis) -> str:
    if (counts := _range(_seed_counts(analysis))) != "1":
        return f"{counts} seeds on each"
    shared = any(runs.shares_seed.any() for runs in analysis.pooled.values())
    return "one seed" if shared or len(analysis.evidence.labels) == 1 else "a new seed for each"


def _range(counts: Sequence[int]) -> str:
    return f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else str(counts[0])


def _method(analyses: Sequence[Analysis]) -> Iterator[str]:
    means = [gain.mean for own in analyses for gain in _compared(own).values()]
    if any(own.evidence.pooled == own.evidence.chosen for own in analyses):
        yield "The orders were chosen, not drawn at random."
    if any(own.evidence.is_constrained for own in analyses):
        yield "The random orders obey given constraints on the classes."
    if any(mean.these_seeds_only for mean in means):
        yield "Intervals are over orders, so the comparisons hold only for the seeds that we ran."
    elif any(mean.mean and mean.mean.luck for mean in means):
        yield "Intervals treat orders and seeds as crossed random effects."
    if sum(mean.interval is not None for mean in means) > 1:
        yield "Claims are at the 5% level after Holm's correction."


def _compared(analysis: Analysis) -> dict[Pair, OverOrders]:
    return analysis.gains if analysis.baselines else analysis.leads


def _named(analysis: Analysis, held: set[Pair]) -> Iterator[str]:
    measure, levels = analysis.evidence.measure_name, analysis.levels
    if not analysis.gains:
        best = analysis.ranking[0]
        stressed = [own for own in analysis.evidence.confirmed if own.measure == analysis.measure]
        if len(levels) == 1 and any(own.computed and not own.baseline for own in stressed):
            return  # its computed shuffles have said this, from many more orders
        values, mean = levels[best].per_order, levels[best].mean
        text = f"The {measure} of {best} is {mean.value:.2f}%"
        if mean.identical:
            text += " on every order"
        elif len(values) > 1:
            drawn = " drawn" * (analysis.evidence.pooled != list(analysis.evidence.families))
            text += f" over the{drawn} orders (from {values.min():.2f} to {values.max():.2f})"
        if len(levels) > 1 and not analysis.baselines:
            clear = is_clear_best(analysis, held)
            lead = "ahead of" if clear else "though the runs do not show it to be ahead of"
            text += f": the best mean, {lead} every other method"
        yield f"{text}."
        return
    start = f"In {measure}, "
    for (method, baseline), gain in analysis.gains.items():
        mean = gain.mean
        if mean.identical:
            verdict = f"the gain of {method} over {baseline} is identical in every run"
        elif mean.sign is None:
            verdict = f"the orders are too few to compare {method} with {baseline}"
        elif (method, baseline) in held:
            verdict = f"{method} is {'ahead of' if mean.value > 0 else 'behind'} {baseline}"
        else:
            verdict = f"the runs do not tell {method} apart from {baseline}"
            verdict += " after the correction" if mean.sign else ""
        wins = (
            "" if mean.identical else f"; better on {gain.wins} of {counted(mean.count, 'order')}"
        )
        yield f"{start}{verdict} ({in_words(mean, ' points')}{wins})" + (
            "." if (method, baseline) == next(reversed(analysis.gains)) else ";"
        )
        start = ""


def _tallied(shown: Sequence[tuple[Analysis, set[Pair]]]) -> Iterator[str]:
    measure = listed(list(dict.fromkeys(own.evidence.measure_name for own, _ in shown)))
    gains = [(g.mean, pair in held) for own, held in shown for pair, g in own.gains.items()]
    if gains:
        ahead = sum(holds and mean.value > 0 for mean, holds in gains)
        behind = sum(holds for _, holds in gains) - ahead
        values = [mean.value for mean, _ in gains]
        whom = shown[0][0].baselines[0] if len(shown[0][0].baselines) == 1 else "the baselines"
        yield (
            f"In {measure}, gains over {whom} range from {min(values):+z.2f} to "
            f"{max(values):+z.2f} points. Of {counted(len(gains), 'comparison')}, the runs show a "
            f"gain in {ahead} and a loss in {behind}."
        )
    elif not shown[0][0].baselines:
        clear = sum(is_clear_best(own, held) for own, held in shown)
        yield f"In {measure}, one method leads every other in {clear} of {len(shown)} settings."
    if stressed := [found for own, _ in shown for found in own.evidence.confirmed if found.verdict]:
        matters = sum(found.verdict == "matters" for found in stressed)
        failed = sum(bool(found.lowest) for found in stressed)
        yield (
            "A search for each method's worst and best order, tested on new runs, shows that "
            f"the order matters for {matters} of {len(stressed)}"
            + f"; it failed to find the worst for {failed}" * bool(failed)
            + "."
        )


def _order_effect(analysis: Analysis) -> Iterator[str]:
    tested = {m: spread for m, spread in analysis.spreads.items() if spread.matters is not None}
    if tested:
        matters = sum(bool(spread.matters) for spread in tested.values())
        yield (
            f"The order's effect stands out from seed noise for {matters} of "
            f"{counted(len(tested), 'method')} (F test at 5%, for each on its own)."
        )
