"""A stress test's findings as sentences."""

from ..experiments.stress.finding import Finding
from ..experiments.stress.insight import Insight
from ..measures import MEASURES
from ..results.record import Interval
from .stress_verdict import NO_INTERVAL, OVER, what_did_worst


def quantity(finding: Finding, measure: str | None = None) -> str:
    name = (measure or finding.question.measure).replace("_", " ")
    return f"gain in {name}" if finding.question.gain else name


def side_measure(finding: Finding) -> str:
    """The measure that is shown beside the one that was searched."""
    searched = finding.question.measure
    return "average_accuracy" if searched == "final_accuracy" else "final_accuracy"


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def number(value: float, *, signed: bool = False) -> str:
    """One decimal, or as many as it takes not to pass for zero."""
    text = f"{value:+.1f}" if abs(value) >= 0.1 else f"{value:+.1g}" if value else "0.0"
    return text if signed else text.removeprefix("+")


def bounds(interval: Interval, *, signed: bool = False) -> str | None:
    """None where there is no interval, or it has no width."""
    if interval.low is None or interval.high is None or interval.low == interval.high:
        return None
    return f"{number(interval.low, signed=signed)} to {number(interval.high, signed=signed)}"


def headline(finding: Finding) -> list[str]:
    """Three sentences: the verdict, the worst order, and what qualifies them."""
    label, spread = finding.subject.label, finding.spread
    if spread is None:
        count = len(finding.errors)
        return [
            f"The verdict on {label} is withheld, since {count} run{'s' * (count > 1)} of its "
            "confirmation failed.",
            f"The first was {finding.errors[0]}",
            "The same command tries them again, and keeps the finished runs.",
        ]
    over = f" over {finding.subject.baseline_label}" if finding.question.gain else ""
    subject, level = f"the {quantity(finding)} of {label}{over}", percent(finding.level)
    within = f"{level} interval {OVER[finding.over]} {bounds(spread)}" if finding.over else ""
    if finding.verdict == "identical":
        tried = "" if finding.searched.extremes.identical else " that was tried"
        verdict = f"{subject[0].upper()}{subject[1:]} is identical on every order{tried}."
    elif finding.verdict == "matters":
        verdict = (
            f"The order matters: {subject} differs by {number(spread.mean)} points between the "
            f"worst and the best order found ({within})."
        )
    elif finding.verdict == "reversed":
        verdict = (
            f"The orders differ, but the wrong way round: {subject} is {number(-spread.mean)} "
            f"points better on the search's worst order than on its best (the spread's "
            f"{within})."
        )
    else:
        verdict = (
            f"The order is not shown to matter for {subject}: the best order found beats the "
            f"worst by {number(spread.mean)} points ({within or NO_INTERVAL})."
        )
    return [verdict, _worst(finding), _gain_left(finding) or _beside(finding)]


def _worst(finding: Finding) -> str:
    worst, best, shuffles = (_value(finding, finding.interval(g)) for g in finding.groups[:3])
    count, signed = len(finding.values(finding.shuffles)), finding.question.gain
    if finding.verdict == "identical":
        return f"It is {worst} on both extremes of the search, and on {count:,} fresh shuffles."
    if computed := finding.computed:
        shuffles += f" (from {number(min(computed))} to {number(max(computed))})"
    if lowest := finding.lowest:
        ends = bounds(lowest.value, signed=signed)
        picked = f" ({ends}, allowing for having picked it)" if ends else ""
        return (
            f"The search failed: its worst order gives {worst}, its best {best}, and {count:,} "
            f"fresh shuffles average {shuffles}. The worst value confirmed is "
            f"{_value(finding, lowest.value)}{picked}, on {what_did_worst(lowest)}."
        )
    interval = finding.interval(finding.worst)
    within = interval and bounds(interval, signed=signed)
    return (
        f"The worst order is at least this bad: {worst}{f' ({within})' if within else ''}, where "
        f"{count:,} fresh shuffles average {shuffles} and the best order reaches {best}."
    )


def _value(finding: Finding, interval: Interval | None) -> str:
    assert interval is not None
    if finding.question.gain or not MEASURES[finding.question.measure].is_accuracy:
        return f"{number(interval.mean, signed=finding.question.gain)} points"
    return f"{number(interval.mean)}%"


def _gain_left(finding: Finding) -> str | None:
    gain = finding.lowest.value if finding.lowest else finding.interval(finding.worst)
    if not finding.question.gain or gain is None:
        return None
    label, baseline = finding.subject.label, finding.subject.baseline_label
    if finding.gain_left:
        return f"A gain is left there: at least {number(gain.low or 0)} points."
    if (gain.high or 0) < 0:
        return f"No gain is left: there {baseline} beats {label}."
    return f"It is not shown that a gain over {baseline} is left on every order that was confirmed."


def _beside(finding: Finding) -> str:
    measure = side_measure(finding)
    worst, best, shuffles = (number(finding.mean(g, measure)) for g in finding.groups[:3])
    if worst == best == shuffles:
        beside = f"{quantity(finding, measure)} is {worst}% on both orders and on the shuffles."
    else:
        beside = (
            f"{quantity(finding, measure)} is {worst}% on the worst order, {shuffles}% on the "
            f"shuffles and {best}% on the best."
        )
    if (ease := ease_clause(finding)) is None:
        return beside.capitalize()
    return f"{ease}; {beside}"


def ease_clause(finding: Finding) -> str | None:
    ease, spread = finding.ease, finding.spread
    explains = finding.verdict == "matters" and finding.question.measure == "average_accuracy"
    if not explains or ease is None or spread is None:
        return None
    easy = "the classes that gain most" if finding.question.gain else "easy classes"
    if ease < 0.05:
        return f"None of the spread is only {easy} coming first"
    if ease >= spread.mean:
        return f"All of the spread could be only {easy} coming first ({number(ease)} points)"
    return f"Of the spread, {number(ease)} points are only {easy} coming first"


def cautions(finding: Finding) -> list[str]:
    """All that changes how the figures should be read."""
    notes = []
    if not finding.subject.has_val:
        notes.append(
            "The search saw test accuracy, since the command has no {split}. Fresh seeds remove "
            "the luck of a run, but the orders may still suit these test images."
        )
    if finding.verdict not in (None, "identical"):
        notes += _exact_cautions(finding) if finding.deterministic else _seedless_cautions(finding)
    if (look := finding.look or 1) > 1:
        notes.append(
            f"This is look {look} at the same question, so the intervals are "
            f"{percent(finding.level)}: all looks together claim falsely at most 5% of the time."
        )
    jobs = [task for run in [*finding.searched.runs, *finding.runs] for task in run.tasks]
    if outdated := [job.outdated for job in jobs if job.outdated]:
        notes.append(f"Some runs are outdated: {outdated[0]}. --retrain repeats them.")
    if kept := [job.kept for job in jobs if job.kept]:
        notes.append(f"Some runs are from before a change of {kept[0]}, and were kept on request.")
    return notes


def _seedless_cautions(finding: Finding) -> list[str]:
    if not finding.seedless:
        return []
    if finding.over:
        remedy = "So the spread is judged against what shuffles differ by: more --shuffles help"
    else:
        remedy = (
            "A verdict then needs shuffles that differ, and a search on other images than the "
            "test's ({split})"
        )
    return [
        "The seed changes next to nothing, and no image's result is known, so repeated runs "
        f"confirm nothing. {remedy}. If the learner has a seed, give it {{seed}}."
    ]


def _exact_cautions(finding: Finding) -> list[str]:
    sign, [worst] = finding.question.sign, finding.values(finding.worst)
    shuffles = finding.values(finding.shuffles)
    worse = sum(round(sign * (value - worst), 6) < 0 for value in shuffles)
    return [
        f"{worse:,} of the {len(shuffles):,} shuffles are worse than the worst order found, which "
        "was chosen without the test images."
    ] * bool(worse)


def method(finding: Finding) -> str:
    """How the figures came about."""
    if finding.deterministic:
        found, proved = finding.searched.extremes, ""
        if found.worst_optimal and found.best_optimal:
            proved = " Both orders are proved the extremes there."
        return f"{finding.searched.description}{proved} Every figure is from the test split."
    if finding.searched.description:
        search = finding.searched.description
    else:
        split = "validation" if finding.subject.has_val else "test"
        search = (
            f"The search trained {len(finding.searched.runs)} orders, measured them on the {split} "
            "split, and fitted a model of the learner to them after each round."
        )
    paired = ", each beside the baseline's on the same order and seed" * finding.question.gain
    return (
        f"{search} Then came {len(finding.runs)} runs on the test split{paired}, "
        "each with a seed that no other run had. Every claim comes from those runs alone. A longer "
        "search may find a worse order, or a better one."
    )


def model_check(insight: Insight) -> str:
    check = insight.check
    if check.error is None or check.mean_error is None:
        return "Too few shuffles were trained to check the model, so take what follows as a guess."
    figures = (
        f"On {check.runs} shuffles left out of its fit, the model is off by {check.error:.2f} "
        f"points on average, and guessing their mean by {check.mean_error:.2f}"
        + ("." if check.r is None else f" (r = {check.r:.2f}).")
    )
    if check.earned:
        return figures
    return (
        f"{figures} So it is not shown to predict better than the mean: take what follows as a "
        "guess."
    )
