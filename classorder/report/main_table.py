"""The table of methods by orders, with which the report opens and which a paper needs."""

from collections.abc import Sequence

from ..measures import Measure
from ..results.analysis import Analysis
from ..results.result_set import ResultSet
from ..results.verdict import Confirmed
from .cautions import DROPPED
from .markup import NOTHING, Bold, Starred, Table, counted, in_cell, listed, mix, percent, setting
from .stress_findings import OVER, quantity, sign_of, with_range

LABEL = "tab:class-orders"
OUTDATED, KEPT, FAILED = "†", "‡", "§"

Row = tuple[str, str | None]  # a method; with a baseline, its gain over that


def main_table(analyses: Sequence[Analysis], *, bold: bool = True) -> Table:
    """A column for each order, and a block of rows for each measure, data set and protocol.

    With only one order, or only the mean, it is the field's usual table: a column a measure.
    """
    analyses = [own for own in analyses if own.every]
    if not analyses:
        return Table("", "", [], [])
    several, first = len(analyses) > 1, analyses[0].results
    orders = list(dict.fromkeys(name for own in analyses for name in own.results.columns))
    ours = [name for name in orders if any(own.results.is_own(name) for own in analyses)]
    others = [name for name in orders if name not in ours]
    measures = [a.measure for own in analyses for a in own.accuracies]
    measures = list(dict.fromkeys([*measures, *(own.measure for own in analyses)]))
    stressed = [found for own in analyses for found in own.confirmed.values()]
    extras = {"Confirmed worst": _worst} if stressed else {}
    extras |= {"Computed shuffles": _shuffles} if any(f.computed for f in stressed) else {}

    def cells(analysis: Analysis, row: Row) -> list[str]:
        if orders:
            before, after = ([_on(analysis, c, row) for c in names] for names in (ours, others))
            values = [*before, _mean(analysis, row, spread=False), *after]
        else:
            each = (analysis.by_measure.get(measure.name) for measure in measures)
            values = [_mean(own, row, spread=True) if own else NOTHING for own in each]
        found = analysis.confirmed.get(row[0])
        found = found if found and found.baseline == row[1] else None
        return [_name(analysis.results, row), *values, *(cell(found) for cell in extras.values())]

    rows = []
    for own in analyses:
        where = [f"{own.results.title}: {mix(own.results)}"] * several
        blocks = dict.fromkeys([*own.accuracies, own]) if orders else [own]
        for block in blocks:
            heading = "; ".join(where + [_heading(block.measure)] * bool(orders))
            rows += [[heading]] * bool(heading) + [cells(block, row) for row in _rows(own)]
    columns = [*ours, "Mean" if several else _mean_of(first), *others]
    columns = ["Method", *(columns if orders else map(_heading, measures)), *extras]
    title = "Results over class orders"
    if not several:
        over = ", by class order" if orders else f", over {mix(first)}"
        over = f", on the class order {first.labels[0]}" if len(first.labels) == 1 else over
        title = f"Results {setting(first)}".strip() + over
    note = _note(analyses, rows, stressed, bold)
    return Table(title, note, columns, rows, label=LABEL)


def _rows(analysis: Analysis) -> list[Row]:
    methods = analysis.results.methods
    gains = [(m, b) for b in analysis.baselines if b in methods for m in methods if m != b]
    return [*((method, None) for method in methods), *gains]


def _heading(measure: Measure) -> str:
    return measure.words.capitalize()


def _mean_of(results: ResultSet) -> str:
    if len(orders := results.orders_of(results.pooled)) == 1:
        return str(results.labels[orders[0]])
    return f"Mean of {len(orders)} {results.kind}".strip()


def _name(results: ResultSet, row: Row) -> str:
    flags = ((OUTDATED, results.outdated), (KEPT, results.kept))
    return " vs. ".join(
        name + "".join(flag for flag, runs in flags if any(key[0] == name for key in runs))
        for name in filter(None, row)
    )


def _on(analysis: Analysis, column: str, row: Row) -> str:
    orders = analysis.results.columns.get(column)
    if orders is None or (runs := analysis.runs_on(orders, *row)) is None:
        return NOTHING
    text = f"{runs.order_means.mean():{'+' * bool(row[1])}z.2f}"
    if len(orders) > 1:
        return text + _fewer(len(runs.orders), len(orders))
    against = analysis.against_mean(orders[0], *row)
    return Starred(text) if against and against.sign else text


def _mean(analysis: Analysis, row: Row, *, spread: bool) -> str:
    """With its interval; or if `spread`, an accuracy with its standard deviation."""
    (method, baseline), results = row, analysis.results
    found = analysis.gains.get((method, baseline)) if baseline else analysis.levels.get(method)
    if found is None:
        return NOTHING
    orders = len(results.orders_of(results.pooled))
    text = in_cell(found, "+" * bool(baseline))
    if spread and not baseline:
        values = found.per_order if orders > 1 else analysis.pooled[method].values
        text = f"{found.mean:.2f}" + (f" ± {values.std(ddof=1):.2f}" if len(values) > 1 else "")
    text += _fewer(found.count, orders)
    if baseline:
        return Bold(text) if row in analysis.held and found.mean > 0 else text
    return Bold(text) if method == analysis.ranking[0] and analysis.has_clear_best else text


def _fewer(count: int, of: int) -> str:
    return f" [{counted(count, 'order')}]" * (count < of)


def _worst(found: Confirmed | None) -> str:
    if found is None or found.verdict is None or found.worst is None:
        return NOTHING
    value = found.lowest.value if found.lowest else found.worst
    return in_cell(value, sign_of(found)) + FAILED * bool(found.lowest)


def _shuffles(found: Confirmed | None) -> str:
    if found is None or found.computed is None:
        return NOTHING
    return with_range(found.computed, sign_of(found))


def how_measured(gathered: Sequence[ResultSet]) -> str:
    """Whose accuracy is the head's or the exemplars' means', and whose does not weigh images."""
    known = {m: kind for own in gathered for m in own.methods if (kind := own.classifier(m))}
    parts = [
        f"{kind} for {listed([m for m in known if known[m] == kind], rest='more')}"
        for kind in sorted(set(known.values()))
    ]
    sentences = [f"The classifier is {'; '.join(parts)}."] * bool(parts)
    weighs = {run.method: run.weighs for own in gathered for run in own.logs.runs}
    for unit in sorted(set(weighs.values()) - {"images"}):
        whose = listed([method for method in weighs if weighs[method] == unit], rest="more")
        sentences.append(f"The accuracies of {whose} weight {unit} equally, not test images.")
    return " ".join(sentences)


def _note(
    analyses: list[Analysis], rows: list[list[str]], stressed: list[Confirmed], bold: bool
) -> str:
    cells, baselines = [cell for row in rows for cell in row[1:]], analyses[0].baselines
    by_order = any(own.results.columns for own in analyses)
    measure = " or ".join(dict.fromkeys(own.measure.words for own in analyses))
    parts = ["In percent" + "; vs. is a gain, and positive is better" * bool(baselines) + "."]
    parts += filter(None, [how_measured([own.results for own in analyses])])
    if any(own.results.has_balanced for own in analyses):
        parts.append("Balanced orders are shuffles in which each class comes early and late.")
    if any("±" in cell for cell in cells):
        one = [len(own.results.orders_of(own.results.pooled)) == 1 for own in analyses]
        over = "seeds" if all(one) else "orders, with seeds averaged"
        parts.append(
            f"Mean ± standard deviation over {over}{' (of one, seeds)' * (len(set(one)) > 1)}."
        )
    shown = [each for own in analyses for each in (own, *own.accuracies)]
    means = [gain for own in shown for gain in own.gains.values()]
    means += [level for own in shown for level in own.levels.values() if by_order]
    if any(mean.ends for mean in means):
        one_seed = any(mean.these_seeds_only for mean in means)
        over = "orders, for the seeds that ran" if one_seed else "orders and seeds"
        parts.append(f"Brackets: 95% interval over {over}.")
    if any(isinstance(cell, Starred) for cell in cells):
        parts.append("* Outside the shuffles' 95% prediction interval.")
    if bold and any(isinstance(cell, Bold) for cell in cells):
        whom = "the baseline" if baselines else "every other method"
        parts.append(f"Bold: ahead of {whom} in {measure}, at 5% after Holm's correction.")
    if stressed:
        what = " or ".join(dict.fromkeys(map(quantity, stressed)))
        how = "chosen by a guide" if all(found.by_guide for found in stressed) else "searched for"
        part = f"The order with the worst {what} was {how}, then run anew"
        kinds = {
            f"{percent(found.level)} interval {OVER[found.over]}"
            for found in stressed
            if found.over and found.worst and found.worst.ends
        }
        parts.append(part + f" ({' or '.join(sorted(kinds))})" * bool(kinds) + ".")
    if any(found.lowest for found in stressed):
        parts.append(
            f"{FAILED} The search failed: this is the worst value confirmed, on another order or "
            "the shuffles. An interval allows for having picked it."
        )
    if counts := sorted({found.computed.count for found in stressed if found.computed}):
        many = " or ".join(f"{count:,}" for count in counts)
        parts.append(f"The last column is the mean and the range over {many} shuffles.")
    if baselines and any(len({own.count for own in a.levels.values()}) > 1 for a in analyses):
        parts.append("A gain is over the orders that both methods ran.")
    if any(own.drops_runs for own in analyses):
        parts.append(DROPPED)
    if any(own.results.outdated for own in analyses):
        parts.append(f"{OUTDATED} Its runs are outdated: an earlier version trained them.")
    if any(own.results.kept for own in analyses):
        parts.append(f"{KEPT} Its code was edited after these runs.")
    return " ".join(parts)
