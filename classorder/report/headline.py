"""The one table that a paper needs, and with which the report opens."""

from collections.abc import Sequence

from ..results.analysis import Analysis, Pair
from ..results.estimates import OverOrders
from ..results.record import Confirmed
from ..results.rows import ACCURACIES
from .stress_verdict import OVER
from .table import Bold, Table
from .wording import NOTHING, computed_range, confirmed_estimate, counted, in_cell, mix

LABEL = "tab:class-orders"
OUTDATED, KEPT, FAILED = "†", "‡", "§"


def headline_table(analyses: Sequence[Analysis], held: Sequence[set[Pair]]) -> Table:
    """A block of rows for each analysis. `held` are its gains that pass Holm's correction."""
    shown = [(own, pairs) for own, pairs in zip(analyses, held, strict=True) if own.levels]
    analyses = [own for own, _ in shown]
    if not analyses:
        return Table("", "", [], [])
    judged = list(dict.fromkeys(own.measure for own in analyses))
    filled = {measure for own in analyses for measure in own.by_measure}
    measures = list(dict.fromkeys([*(name for name in ACCURACIES if name in filled), *judged]))
    baselines = [b for b in analyses[0].baselines if any(b in own.levels for own in analyses)]
    stressed = [found for own in analyses for found in _confirmed(own).values()]
    extreme = {"forgetting": "Highest"}.get(judged[0], "Lowest") if len(judged) == 1 else "Extreme"
    columns = ["Method", *(name.removesuffix("_accuracy").capitalize() for name in measures)]
    columns += [f"{extreme} seen", *(f"Gain over {baseline}" for baseline in baselines)]
    if stressed:
        gains = all(found.baseline for found in stressed)
        columns.append("Confirmed worst gain" if gains else "Confirmed worst")
    if has_computed := any(found.computed for found in stressed):
        columns.append("Computed shuffles")
    rows = []
    for own, pairs in shown:
        if len(analyses) > 1:
            measure = f"; {own.evidence.measure_name}" if len(judged) > 1 else ""
            rows.append([f"{own.evidence.title}: {mix(own.evidence)}{measure}"])
        for method in own.levels:
            cells = _row(own, pairs, method, measures, baselines)
            found = _confirmed(own).get(method)
            cells += [_worst(found)] * bool(stressed) + [_shuffles(found)] * has_computed
            rows.append(cells)
    title = "Results over class orders"
    if len(analyses) == 1:
        evidence = analyses[0].evidence
        setting = f" on {evidence.title}" if evidence.dataset or evidence.protocol else ""
        title = f"Results{setting}, over {mix(evidence)}"
    return Table(title, _note(analyses, rows, baselines, stressed), columns, rows, label=LABEL)


def is_clear_best(analysis: Analysis, held: set[Pair]) -> bool:
    """Without a baseline: whether the best method is ahead of every other one."""
    leads = analysis.leads
    ahead = [pair for pair, gain in leads.items() if pair in held and gain.mean.value > 0]
    return not analysis.baselines and len(ahead) == len(analysis.levels) - 1 > 0


def _row(
    analysis: Analysis, held: set[Pair], method: str, measures: list[str], baselines: list[str]
) -> list[str]:
    evidence = analysis.evidence
    flags = ((OUTDATED, evidence.outdated), (KEPT, evidence.kept))
    cells = [method + "".join(f for f, runs in flags if any(key[0] == method for key in runs))]
    best = method == analysis.ranking[0] and is_clear_best(analysis, held)
    orders = evidence.runs[evidence.runs["family"].isin(evidence.pooled)]["order_id"].nunique()

    def fewer(found: OverOrders | None) -> str:
        """A cell that is not over all the orders that the table's title counts says so."""
        count = found.mean.count if found else orders
        return f" [{counted(count, 'order')}]" * (count < orders)

    for measure in measures:
        own = analysis.by_measure.get(measure)
        level = own.levels.get(method) if own else None
        text = _level(level) + fewer(level)
        cells.append(Bold(text) if best and own is analysis else text)
    cells.append(f"{_lowest_seen(analysis, method):.2f}")
    for baseline in baselines:
        gain = analysis.gains.get((method, baseline))
        text = in_cell(gain.mean if gain else None) + fewer(gain)
        ahead = gain and (method, baseline) in held and gain.mean.value > 0
        cells.append(Bold(text) if ahead else text)
    return cells


def _lowest_seen(analysis: Analysis, method: str) -> float:
    """On any order: drawn, chosen or computed. For forgetting, the highest."""
    values: list[float] = analysis.every[method].order_means.ravel().tolist()
    if (found := _confirmed(analysis).get(method)) and found.computed and not found.baseline:
        values += [found.computed.lowest, found.computed.highest]
    return min(values) if analysis.better > 0 else max(values)


def _level(level: OverOrders | None) -> str:
    if level is None:
        return NOTHING
    deviation = "" if level.deviation is None else f" ± {level.deviation:.2f}"
    return f"{level.mean.value:.2f}{deviation}"


def _confirmed(analysis: Analysis) -> dict[str, Confirmed]:
    found = analysis.evidence.confirmed
    return {own.method: own for own in found if own.measure == analysis.measure}


def _worst(found: Confirmed | None) -> str:
    if found is None or found.verdict is None or found.worst is None:
        return NOTHING
    value = confirmed_estimate(found.lowest.value if found.lowest else found.worst)
    return in_cell(value, "+" if found.baseline else "") + FAILED * bool(found.lowest)


def _shuffles(found: Confirmed | None) -> str:
    if found is None or found.computed is None:
        return NOTHING
    return computed_range(found.computed, "+" if found.baseline else "")


def _note(
    analyses: list[Analysis], rows: list[list[str]], baselines: list[str], stressed: list[Confirmed]
) -> str:
    names = {own.evidence.measure_name for own in analyses}
    measure = names.pop() if len(names) == 1 else "the measure that each block names"
    parts = [
        "Percent: mean ± standard deviation over orders, with seeds averaged.",
        f"The later columns are in {measure}; the extreme seen is on any order, drawn or chosen.",
    ]
    gains = [gain.mean for own in analyses for gain in own.gains.values()]
    if any(gain.interval for gain in gains):
        one_seed = any(gain.these_seeds_only for gain in gains)
        over = "orders, and hold for the seeds that ran" if one_seed else "orders and seeds"
        parts.append(f"A positive gain is better; its 95% intervals are over {over}.")
    if stressed:
        part = "The worst order was searched for, then run anew"
        kinds = {
            f"{100 * found.level:.4g}% interval {OVER[found.over]}"
            for found in stressed
            if found.over and found.worst and found.worst.low is not None
        }
        part += f" ({' or '.join(sorted(kinds))})" * bool(kinds)
        if over_whom := sorted({found.baseline for found in stressed if found.baseline}):
            part += f"; a signed value is the gain over {' or '.join(over_whom)}"
        parts.append(f"{part}.")
    if any(found.lowest for found in stressed):
        parts.append(
            f"{FAILED} The search failed: this is the worst value confirmed, on another order or "
            "the shuffles. An interval allows for having picked it."
        )
    if counts := sorted({found.computed.count for found in stressed if found.computed}):
        many = " or ".join(f"{count:,}" for count in counts)
        parts.append(f"The last column is the mean and the range over {many} shuffles.")
    if any(isinstance(cell, Bold) for row in rows for cell in row):
        whom = "the baseline" if baselines else "every other method"
        parts.append(f"Bold: ahead of {whom} at 5%, after Holm's correction.")
    if any(len({own.mean.count for own in a.levels.values()}) > 1 for a in analyses):
        parts.append("A gain is over the orders that both methods ran.")
    if any(own.evidence.outdated for own in analyses):
        parts.append(f"{OUTDATED} Its runs are outdated: an earlier version trained them.")
    if any(own.evidence.kept for own in analyses):
        parts.append(f"{KEPT} Its code was edited after these runs.")
    return " ".join(parts)
