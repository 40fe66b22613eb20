"""`report --paper`: one table, one figure, one paragraph, and the orders for the supplement."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import groupby
from pathlib import Path

from ..errors import InputError
from ..files import write_text, written_whole
from ..orders.published import NAMED, PODNET
from ..progress import log
from ..results.analysis import Analysis
from ..version import __version__
from .cautions import DROPPED, disagreements
from .drawing import Picture
from .main_table import LABEL, how_measured
from .markup import (
    LATEX_PACKAGES,
    Table,
    counted,
    every_run,
    in_words,
    latex_file,
    latex_text,
    listed,
    mix,
    setting,
)
from .order_findings import changes_of_place, standard_orders
from .stress_findings import claims

FILES = ("table.tex", "figure.pdf", "paragraph.tex", "references.bib", "orders.tex")
# The families of orders behind which each entry of references.bib stands.
SOURCES = {
    "rebuffi2017": ("icarl", "podnet-1"),
    "douillard2020": tuple(PODNET),
    "mckay1979": ("balanced",),
    "masana2020": ("clumped", "spread", "coarse", *(name for name in NAMED if "confusion" in name)),
    "he2022": ("clumped", "spread", "even", "group", "greedy"),
    "lai2026": ("edge-hard", "edge-easy"),
}
CREDIT = f"% Written by classorder {__version__}, for \\input."
NEEDS = f"Needs \\usepackage{{{LATEX_PACKAGES}}}."
MOST_WORDS = 190
MOST_SEEDS = 8  # that are named


def write_paper(
    folder: Path, table: Table, picture: Picture | None, analyses: Sequence[Analysis]
) -> None:
    finished = [analysis for analysis in analyses if analysis.levels]
    if picture is None or not finished:
        raise InputError("--paper: no run has a result yet. Fill some in, or leave it out.")
    figure = picture.file("pdf")
    write_text(folder / "table.tex", f"{CREDIT} {NEEDS}\n{table.latex()}\n")
    with written_whole(folder / "figure.pdf") as scratch:
        scratch.write_bytes(figure)
    write_text(folder / "paragraph.tex", latex_file(_paragraph(finished)))
    references = files(__package__) / "templates" / "references.bib"
    write_text(folder / "references.bib", references.read_text(encoding="utf-8"))
    write_text(folder / "orders.tex", f"{CREDIT}\n{latex_file(_orders(analyses))}\n")
    log.info("A caption for %s: %s", folder / "figure.pdf", picture.caption)


def _orders(analyses: Sequence[Analysis]) -> str:
    blocks = []
    for results in (analysis.results for analysis in analyses):
        where = f": {results.title}" if results.dataset or results.protocol else ""
        blocks.append(rf"\subsection*{{{latex_text(f'Class orders{where}')}}}")
        blocks.append(r"\begingroup\small\raggedright")
        for label, phases in results.phases.items():
            lines = [rf"\smallskip\noindent\textbf{{{latex_text(label)}.}}"]
            for number, phase in enumerate(phases, 1):
                names = "; ".join(latex_text(results.class_title(name)) for name in phase)
                lines.append(rf"\textbf{{({number})}}~{names}.")
            blocks.append("\n".join(lines))
        if unknown := [label for label in results.labels if label not in results.phases]:
            blocks.append(r"\noindent " + ",\n".join(map(latex_text, unknown)) + ".")
            log.warning(
                "orders.tex has only the labels of %s. Their classes are in a study's or a "
                "stress test's folder, and not in a file of results.",
                counted(len(unknown), "order"),
            )
        blocks.append(r"\endgroup")
    return "\n\n".join(blocks)


def _paragraph(analyses: Sequence[Analysis]) -> str:
    """As LaTeX. Findings are named one by one where that fits, and otherwise counted."""
    for named in (True, False):
        design, sentences = [*_design(analyses, named)], [*_method(analyses)]
        if named:
            for own in analyses:
                where = f"On {own.results.title}:" if len(analyses) > 1 else ""
                stressed = (text for found in own.results.confirmed for text in claims(found))
                sentences += [where, *stressed, *_named(own), *changes_of_place(own)]
        else:
            sentences += _tallied(analyses)
        if _words(design + sentences) <= MOST_WORDS:
            break
    if len(analyses) == 1:
        [own] = analyses
        uncorrected = (f"Without correction, {t[0].lower()}{t[1:]}" for t in disagreements(own))
        changes = [] if named else changes_of_place(own)
        for extra in [*changes, *standard_orders(own), *_order_effect(own), *uncorrected]:
            sentences += [extra] * (_words([*design, *sentences, extra]) <= MOST_WORDS)
    first, *rest = [latex_text(sentence) for sentence in design + sentences if sentence]
    families = {own.results.kinds[k] for own in analyses for k in own.results.finished_orders}
    keys = [f"classorder:{key}" for key, used in SOURCES.items() if families & set(used)]
    cited = rf"~\cite{{{','.join(keys)}}}" * bool(keys)
    return "\n".join([rf"{first.removesuffix('.')}{cited} (Table~\ref{{{LABEL}}}).", *rest]) + "\n"


def _words(sentences: Sequence[str]) -> int:
    return len(" ".join(sentences).split())


def _design(analyses: Sequence[Analysis], named: bool) -> Iterator[str]:
    methods = counted(len({method for own in analyses for method in own.every}), "method")
    mixes, seeds = {mix(own.results) for own in analyses}, {_seeds(own) for own in analyses}
    counts = [level.count for own in analyses for level in own.levels.values()]
    drawn = [len(own.results.orders_of(own.results.pooled)) for own in analyses]
    is_shared = len(mixes) == len({*counts, *drawn}) == 1
    if is_shared and (named or len(next(iter(mixes)).split()) < 30):
        orders = mixes.pop()
    else:
        orders = f"{_range(counts)} class orders"
    if len(seeds) > 1:
        counts = [count for own in analyses for count in _seed_counts(own)]
        seeds = {f"{_range(counts)} seeds on each"}
    if len(analyses) == 1 or (named and len(analyses) <= 3):
        settings = listed([setting(own.results) for own in analyses])
    else:
        settings = f"on {len(analyses)} pairs of a data set and a protocol"
    text = " ".join(f"We ran {methods} {settings}".split()) + f" with {orders} and {seeds.pop()}"
    results = [own.results for own in analyses]
    pooled = [(own.columns, own.orders_of(own.pooled)) for own in results]
    more = [name for columns, mean in pooled for name in columns if columns[name][0] not in mean]
    stressed = [found for own in results for found in own.confirmed]
    more += ["the worst and the best order found"] * bool(stressed)
    lacking = any(
        own.runs_on(orders, method) is None
        for own in analyses
        for orders in own.results.columns.values()
        for method in own.every
    )
    if more:
        text += f", and {'some of them ' * lacking}also with {listed(list(dict.fromkeys(more)))}"
    yield f"{text}."
    runs = [own.runs.drop_duplicates(["method", "order_id", "seed"]) for own in results]
    numbers = list(dict.fromkeys(seed for own in runs for seed in own["seed"] if seed))
    text = f"That makes {counted(sum(map(len, runs)), 'run')}"
    if 0 < len(numbers) <= MOST_SEEDS and all(seed.isdecimal() for seed in numbers):
        text += f" (seed{'s' * (len(numbers) > 1)} {', '.join(numbers)})"
    if searched := sum(found.search_runs * (1 + bool(found.baseline)) for found in stressed):
        text += f", after {searched} for the search"
    origins = [own.origins[order] for own in results for order in own.finished_orders]
    guides = {str(o["guide"]) for o in origins if "guide" in o and "version" not in o}
    if guides:  # so they are not the stored ones, which other papers can compare with
        text += f"; classorder computed the guided orders with the guide {listed(sorted(guides))}"
        text += ", which saw test accuracy" * any("saw_test" in origin for origin in origins)
    elif versions := {str(origin["version"]) for origin in origins if "version" in origin}:
        text += f"; the standard orders are classorder's {listed(sorted(versions))}"
    yield f"{text}."
    yield from filter(None, [how_measured(results)])


def _seed_counts(analysis: Analysis) -> list[int]:
    return [
        len(list(same))
        for runs in analysis.pooled.values()
        for _, same in groupby(sorted(runs.order.tolist()))
    ]


def _seeds(analysis: Analysis) -> str:
    if (counts := _range(_seed_counts(analysis))) != "1":
        return f"{counts} seeds on each"
    tables = analysis.pooled.values()
    if analysis.results.runs["seed"].map(bool).any():
        if all(len(set(runs.seed)) == 1 for runs in tables):
            return "one seed"
        if not any(runs.shares_seed.any() for runs in tables):
            return "a new seed for each"
    return "one run on each"


def _range(counts: Sequence[int]) -> str:
    return f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else str(counts[0])


def _method(analyses: Sequence[Analysis]) -> Iterator[str]:
    means = [gain for own in analyses for gain in own.compared.values()]
    if any(own.results.pooled == own.results.chosen for own in analyses):
        yield "The orders were chosen, not drawn at random."
    if any(own.results.is_constrained for own in analyses):
        yield "The random orders obey given constraints on the classes."
    if any(own.drops_runs for own in analyses):
        yield DROPPED
    logged = (run for own in analyses for run in own.results.logs.runs)
    if len({run.seed for run in logged if run.start.framework == "pycil"}) > 1:
        yield "The logged seeds are PyCIL's, whose published code always gives torch the seed 1."
    if any(mean.these_seeds_only for mean in means):
        yield "Intervals are over orders, so the comparisons hold only for the seeds that we ran."
    elif any(mean.parts and mean.parts.seed_effects for mean in means):
        yield "Intervals treat orders and seeds as crossed random effects."
    if sum(mean.ends is not None for mean in means) > 1:
        yield "Claims are at the 5% level after Holm's correction."


def _named(analysis: Analysis) -> Iterator[str]:
    measure, levels = analysis.measure.words, analysis.levels
    if not analysis.gains:
        best = analysis.ranking[0]
        stressed = analysis.confirmed.values()
        if len(levels) == 1 and any(own.computed and not own.baseline for own in stressed):
            return  # its computed shuffles have said this, from many more orders
        values, level = levels[best].per_order, levels[best]
        text = f"The {measure} of {best} is {level.mean:.2f}%"
        if level.identical:
            text += f" in {every_run(analysis.results)}"
        elif len(values) > 1:
            drawn = " drawn" * (analysis.results.pooled != list(analysis.results.families))
            text += f" over the{drawn} orders (from {values.min():.2f} to {values.max():.2f})"
        if len(levels) > 1 and not analysis.baselines:
            clear = analysis.has_clear_best
            lead = "ahead of" if clear else "though the runs do not show it to be ahead of"
            text += f": the best mean, {lead} every other method"
        yield f"{text}."
        return
    start = f"In {measure}, "
    for (method, baseline), gain in analysis.gains.items():
        if gain.identical:
            runs = every_run(analysis.results)
            verdict = f"the gain of {method} over {baseline} is identical in {runs}"
        elif gain.sign is None:
            verdict = f"the orders are too few to compare {method} with {baseline}"
        elif (method, baseline) in analysis.held:
            verdict = f"{method} is {'ahead of' if gain.mean > 0 else 'behind'} {baseline}"
        else:
            verdict = f"the runs do not tell {method} apart from {baseline}"
            verdict += " after the correction" if gain.sign else ""
        wins = f"; better on {gain.wins} of {counted(gain.count, 'order')}"
        wins = "" if gain.identical or analysis.results.has_balanced else wins
        yield f"{start}{verdict} ({in_words(gain, ' points')}{wins})" + (
            "." if (method, baseline) == next(reversed(analysis.gains)) else ";"
        )
        start = ""


def _tallied(analyses: Sequence[Analysis]) -> Iterator[str]:
    measure = listed(list(dict.fromkeys(own.measure.words for own in analyses)))
    baselines = analyses[0].baselines
    values = [gain.mean for own in analyses for gain in own.gains.values()]
    if values:
        ahead, behind = (_shown(analyses, sign) for sign in (1, -1))
        whom = baselines[0] if len(baselines) == 1 else "the baselines"
        yield (
            f"In {measure}, gains over {whom} range from {min(values):+z.2f} to "
            f"{max(values):+z.2f} points. Of {counted(len(values), 'comparison')}, the runs show a "
            f"gain in {ahead} and a loss in {behind}."
        )
    elif not baselines:
        clear = sum(own.has_clear_best for own in analyses)
        yield f"In {measure}, one method leads every other in {clear} of {len(analyses)} settings."
    if stressed := [found for own in analyses for found in own.results.confirmed if found.verdict]:
        matters = sum(found.verdict == "matters" for found in stressed)
        failed = sum(bool(found.lowest) for found in stressed)
        yield (
            "A search for each method's worst and best order, tested on new runs, shows that "
            f"the order matters for {matters} of {len(stressed)}"
            + f"; it failed to find the worst for {failed}" * bool(failed)
            + "."
        )


def _shown(analyses: Sequence[Analysis], sign: int) -> str:
    """How many gains of this sign hold, and whose, where a method's name tells which."""
    methods = [
        pair[0]
        for own in analyses
        for pair, gain in own.gains.items()
        if pair in own.held and gain.mean * sign > 0
    ]
    is_plain = methods and len(analyses) == len(analyses[0].baselines) == 1
    return f"{len(methods)} ({listed(methods, rest='more')})" if is_plain else str(len(methods))


def _order_effect(analysis: Analysis) -> Iterator[str]:
    tested = {
        m: effect for m, effect in analysis.order_effects.items() if effect.matters is not None
    }
    if tested:
        matters = sum(bool(effect.matters) for effect in tested.values())
        yield (
            f"The order's effect stands out from seed noise for {matters} of "
            f"{counted(len(tested), 'method')} (F test at 5%, for each on its own)."
        )
