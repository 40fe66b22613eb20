"""The one table that a paper needs, and with which the report opens."""

from collections.abc import Sequence

from ..results.analysis import Analysis
from ..results.over_orders import OverOrders
from ..results.reading.results_file import ACCURACIES
from ..results.verdict import Confirmed
from .markup import NOTHING, Bold, Table, counted, in_cell, mix, percent
from .stress_findings import OVER, sign_of, with_range

LABEL = "tab:class-orders"
OUTDATED, KEPT, FAILED = "†", "‡", "§"


def main_table(analyses: Sequence[Analysis]) -> Table:
    """A block of rows for each analysis."""
    analyses = [own for own in analyses if own.levels]
    if not analyses:
        return Table("", "", [], [])
    judged = list(dict.fromkeys(own.measure for own in analyses))
    filled = {measure for own in analyses for measure in own.by_measure}
    measures = list(
        dict.fromkeys(
            [*(name for name in ACCURACIES if name in filled), *(one.name for one in judged)]
        )
    )
    baselines = [b for b in analyses[0].baselines if any(b in own.levels for own in analyses)]
    stressed = [found for own in analyses for found in own.confirmed.values()]
    extreme = "Extreme" if len(judged) > 1 else "Lowest" if judged[0].sign > 0 else "Highest"
    columns = [
        "Method",
        *(name.removesuffix("_accuracy").replace("_", " ").capitalize() for name in measures),
    ]
    columns += [f"{extreme} seen", *(f"Gain over {baseline}" for baseline in baselines)]
    if stressed:
        gains = all(found.baseline for found in stressed)
        columns.append("Confirmed worst gain" if gains else "Confirmed worst")
    if has_computed := any(found.computed for found in stressed):
        columns.append("Computed shuffles")
    rows = []
    for own in analyses:
        if len(analyses) > 1:
            measure = f"; {own.measure.words}" if len(judged) > 1 else ""
            rows.append([f"{own.results.title}: {mix(own.results)}{measure}"])
        for method in own.levels:
            cells = _row(own, method, measures, baselines)
            found = own.confirmed.get(method)
            cells += [_worst(found)] * bool(stressed) + [_shuffles(found)] * has_computed
            rows.append(cells)
    title = "Results over class orders"
    if len(analyses) == 1:
        results = analyses[0].results
        setting = f" on {results.title}" if results.dataset or results.protocol else ""
        title = f"Results{setting}, over {mix(results)}"
    return Table(title, _note(analyses, rows, baselines, stressed), columns, rows, label=LABEL)


def _row(analysis: Analysis, method: str, measures: list[str], baselines: list[str]) -> list[str]:
    results = analysis.results
    flags = ((OUTDATED, results.outdated), (KEPT, results.kept))
    cells = [method + "".join(f for f, runs in flags if any(key[0] == method for key in runs))]
    best = method == analysis.ranking[0] and analysis.has_clear_best
    orders = results.runs[results.runs["family"].isin(results.pooled)]["order_id"].nunique()

    def fewer(found: OverOrders | None) -> str:
        """A cell that is not over all the orders that the table's title counts says so."""
        count = found.count if found else orders
        return f" [{counted(count, 'order')}]" * (count < orders)

    for measure in measures:
        own = analysis.by_measure.get(measure)
        level = own.levels.get(method) if own else None
        text = _level(level) + fewer(level)
        cells.append(Bold(text) if best and own is analysis else text)
    cells.append(f"{_lowest_seen(analysis, method):.2f}")
    for baseline in baselines:
        gain = analysis.gains.get((method, baseline))
        text = in_cell(gain) + fewer(gain)
        ahead = gain and (method, baseline) in analysis.held and gain.mean > 0
        cells.append(Bold(text) if ahead else text)
    return cells


def _lowest_seen(analysis: Analysis, method: str) -> float:
    """On any order: drawn, chosen or computed. For forgetting, the highest."""
    values: list[float] = analysis.on_every_order[method].per_order.tolist()
    if (found := analysis.confirmed.get(method)) and found.computed and not found.baseline:
        values += [found.computed.lowest, found.computed.highest]
    return min(values) if analysis.measure.sign > 0 else max(values)


def _level(level: OverOrders | None) -> str:
    if level is None:
        return NOTHING
    deviation = "" if level.deviation is None else f" ± {level.deviation:.2f}"
    return f"{level.mean:.2f}{deviation}"


def _worst(found: Confirmed | None) -> str:
    if found is None or found.verdict is None or found.worst is None:
        return NOTHING
    value = found.lowest.value if found.lowest else found.worst
    return in_cell(value, sign_of(found)) + FAILED * bool(found.lowest)


def _shuffles(found: Confirmed | None) -> str:
    if found is None or found.computed is None:
        return NOTHING
    return with_range(found.computed, sign_of(found))


def _note(
    analyses: list[Analysis], rows: list[list[str]], baselines: list[str], stressed: list[Confirmed]
) -> str:
    names = {own.measure.words for own in analyses}
    measure = names.pop() if len(names) == 1 else "the measure that each block names"
    parts = [
        "Percent: mean ± standard deviation over orders, with seeds averaged.",
        f"The later columns are in {measure}; the extreme seen is on any order, drawn or chosen.",
    ]
    gains = [gain for own in analyses for gain in own.gains.values()]
    if any(gain.ends for gain in gains):
        one_seed = any(gain.these_seeds_only for gain in gains)
        over = "orders, and hold for the seeds that ran" if one_seed else "orders and seeds"
        parts.append(f"A positive gain is better; its 95% intervals are over {over}.")
    if stressed:
        part = "The worst order was searched for, then run anew"
        kinds = {
            f"{percent(found.level)} interval {OVER[found.over]}"
            for found in stressed
            if found.over and found.worst and found.worst.ends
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
    if any(len({own.count for own in a.levels.values()}) > 1 for a in analyses):
        parts.append("A gain is over the orders that both methods ran.")
    if any(own.results.outdated for own in analyses):
        parts.append(f"{OUTDATED} Its runs are outdated: an earlier version trained them.")
    if any(own.results.kept for own in analyses):
        parts.append(f"{KEPT} Its code was edited after these runs.")
    return " ".join(parts)
