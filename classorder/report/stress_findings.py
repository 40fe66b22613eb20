"""What a stress test stored, as sentences and tables: for the page, the terminal and a paper."""

from collections.abc import Iterator

from ..measures import AVERAGE, MEASURES
from ..results.result_set import ResultSet
from ..results.verdict import Confirmed, GroupResult, Histogram, ModelCheck
from .markup import Table, counted, ends, in_cell, in_words, percent

OVER = {
    "seeds": "over seeds on this test set",
    "test images": "over test images",
    "seeds and test images": "over seeds and test images",
    "shuffles": "by the scatter of shuffles",
}
_SEARCHED = {"train": "the training samples", "val": "validation accuracy", "test": "test accuracy"}
_GROUPS = {"worst": "Search's worst", "best": "Search's best", "random": "Shuffles"}
_LOWEST = {"best": "the order that the search took for the best", "random": "the shuffles"}


def quantity(found: Confirmed, *, other: bool = False) -> str:
    measure = MEASURES[found.measure].other if other else MEASURES[found.measure]
    return f"gain in {measure.words}" if found.baseline else measure.words


def sign_of(found: Confirmed) -> str:
    return "+" if found.baseline else ""


def unit_of(found: Confirmed) -> str:
    return "%" if MEASURES[found.measure].is_accuracy and not found.baseline else " points"


def group_name(group: GroupResult) -> str:
    return _GROUPS.get(group.family, group.label)


def with_range(shuffles: Histogram, sign: str) -> str:
    mean, low, high = shuffles.mean, shuffles.lowest, shuffles.highest
    return f"{mean:{sign}z.2f} (from {low:{sign}z.2f} to {high:{sign}z.2f})"


def claims(found: Confirmed) -> list[str]:
    """The verdict and the worst case, which a paper needs."""
    if found.outdated:
        return [
            f"The verdict on {found.method} is withheld, since an earlier version judged it. Its "
            "command judges the finished runs again."
        ]
    if found.verdict is None:
        runs = counted(len(found.errors) or 1, "run")
        return [f"The verdict on {found.method} is withheld: {runs} of its confirmation failed."]
    return [_verdict(found), _worst_case(found)]


def stress_findings(found: Confirmed) -> Iterator[str]:
    """The claims, and all that changes how they should be read."""
    yield from (_plan(found, group) for group in found.groups if group.family == "given")
    yield from claims(found)
    if found.errors:
        yield f"The first was {found.errors[0]}"
        yield "The same command tries them again, and keeps the finished runs."
    if found.groups:
        yield _gain_left(found) if found.baseline else _other_measure(found)
    if replaced := sum(run.stands_in for run in found.search):
        yield (
            f"{replaced} of the search's {len(found.search)} runs failed, and shuffles took their "
            "place, so it may have missed worse and better orders. The folder's errors/ says why."
        )
    if found.searched_on == "test":
        yield (
            "The search saw test accuracy: in earlier runs, or for want of a {split}. Fresh seeds "
            "remove the seed's effect, but the orders may still suit these test images."
        )
    if found.worse_shuffles and found.shuffles:
        yield (
            f"{found.worse_shuffles:,} of the {found.shuffles.count:,} shuffles are worse than "
            "the worst order found, which was chosen without the test images."
        )
    if found.seedless and found.verdict not in (None, "identical"):
        yield _seedless(found)
    if found.look > 1:
        yield (
            f"This is look {found.look} at the same question, so the intervals are "
            f"{percent(found.level)}: all looks together claim falsely at most 5% of the time."
        )


def _plan(found: Confirmed, plan: GroupResult) -> str:
    value = f"{plan.interval.mean:{sign_of(found)}z.2f}{unit_of(found)}"
    text = f"On your plan ({plan.label}), the {_what(found)} is {value}."
    text += " It breaks the constraints, so it is not taken for the worst." * plan.breaks_rules
    for words, gap in (
        ("Against the shuffles, that is", plan.against_shuffles),
        ("The best order found gains on it by", plan.behind_best),
    ):
        text += f" {words} {in_words(gap, ' points', '+', found.level)}." if gap else ""
    return text


def _what(found: Confirmed) -> str:
    return f"{quantity(found)} of {found.method}" + f" over {found.baseline}" * bool(found.baseline)


def _verdict(found: Confirmed) -> str:
    assert found.spread
    what = _what(found)
    if found.verdict == "identical":
        tried = "" if found.proved_identical else " that was tried"
        return f"The {what} is identical on every order{tried}."
    spread = in_words(found.spread, " points", "+", found.level, OVER.get(found.over or "", ""))
    if not found.over:
        spread += ", with no interval, since the seed changes next to nothing"
    start = {
        "matters": "The order matters for",
        "reversed": "The orders differ, but the wrong way round, in",
        "not-shown": "The order is not shown to matter for",
    }[found.verdict or ""]
    gap = "beats the worst by" if found.spread.mean > 0 else "minus the worst is"
    return f"{start} the {what}: the best order found {gap} {spread}."


def _worst_case(found: Confirmed) -> str:
    assert found.worst and found.best
    sign, unit, searched = sign_of(found), unit_of(found), _SEARCHED[found.searched_on]
    worst, best = (f"{part.mean:{sign}z.2f}" for part in (found.worst, found.best))
    shuffles = ""
    if found.computed:
        shuffles = f"{found.computed.count:,} shuffles average {with_range(found.computed, sign)}"
    elif group := found.shuffles:
        shuffles = f"{group.count:,} fresh shuffles average {group.interval.mean:{sign}z.2f}"
    others = f"the best order gives {best}" + f", and {shuffles}" * bool(shuffles)
    if found.verdict == "identical":
        return f"It is {worst}{unit} on both extremes of the search, and on the shuffles."
    if lowest := found.lowest:
        failed = f"The search failed to find the worst order from {searched}"
        failed = "The guide missed the worst order" if found.by_guide else failed
        picked = ", allowing for having picked it" * bool(lowest.value.ends)
        return (
            f"{failed}: its choice gives {worst} "
            f"on the test set, {others}. The worst value confirmed is on "
            f"{_LOWEST.get(lowest.family, f'the order {lowest.label}')}: "
            f"{in_words(lowest.value, unit, sign, found.level)}{picked}."
        )
    fresh = " with fresh seeds" * ("seeds" in (found.over or ""))
    how = "chosen by a guide with no search" if found.by_guide else f"searched for on {searched}"
    return (
        f"The worst order, {how} and run on the test set{fresh}, is at least "
        f"this bad: {in_words(found.worst, unit, sign, found.level)}; {others}."
    )


def _gain_left(found: Confirmed) -> str:
    gain = found.lowest.value if found.lowest else found.groups[0].interval
    if found.gain_left:
        assert gain.ends
        return f"A gain is left there: at least {ends(gain.ends, '')[0]} points."
    if gain.sign == -1:
        return f"No gain is left: there {found.baseline} beats {found.method}."
    return f"It is not shown that a gain over {found.baseline} is left on every confirmed order."


def _other_measure(found: Confirmed) -> str:
    worst, shuffles, best = (f"{group.other_measure:.2f}%" for group in found.groups[:3])
    text = f"{worst} on the worst order, {shuffles} on the shuffles and {best} on the best."
    if worst == best == shuffles:
        text = f"{worst} on both orders and on the shuffles."
    text = f"{quantity(found, other=True)} is {text}"
    return f"{ease}; {text}" if (ease := _ease(found)) else text.capitalize()


def _ease(found: Confirmed) -> str | None:
    explains = found.verdict == "matters" and found.measure == AVERAGE.name
    if not explains or found.ease is None or found.spread is None:
        return None
    easy = "the classes that gain most" if found.baseline else "its most accurate classes"
    if found.ease < 0.05:
        return f"None of the spread is from {easy} coming first"
    if found.ease >= found.spread.mean:
        return f"All of the spread could be from {easy} coming first ({found.ease:.2f} points)"
    return f"Of the spread, {found.ease:.2f} points are from {easy} coming first"


def _seedless(found: Confirmed) -> str:
    remedy = "So the spread is judged against what shuffles differ by: more --shuffles help"
    if not found.over:
        remedy = (
            "A verdict then needs shuffles that differ, and a search on other images than the "
            "test's ({split})"
        )
    return (
        "The seed changes next to nothing, and no image's result is known, so repeated runs "
        f"confirm nothing. {remedy}. If the learner has a seed, give it {{seed}}."
    )


def confirmed_table(found: Confirmed) -> Table:
    note, sign = "Means.", sign_of(found)
    if found.over:
        note = f"Means, with {percent(found.level)} intervals {OVER[found.over]}."
    if found.computed and found.shuffles:
        note += f" The last column has {found.shuffles.runs} shuffles."
    counts = "Orders" if found.exact else "Runs"
    measure, other = (quantity(found, other=other).capitalize() for other in (False, True))
    return Table(
        f"{found.method}, confirmed on the test split",
        f"{note} Against shuffles, positive is better.",
        ["Order", counts, measure, "Against shuffles", other],
        [
            [
                group_name(group),
                f"{group.count:,}",
                in_cell(group.interval, sign),
                in_cell(group.against_shuffles),
                f"{group.other_measure:{sign}z.2f}",
            ]
            for group in found.groups
        ],
    )


def explanation(found: Confirmed, results: ResultSet) -> tuple[list[str], list[Table]]:
    """Where no spread is shown, or the worst order is not bad, there is nothing to explain."""
    paragraphs, insight, title = [], found.insight, results.class_title
    if ease := _ease(found):
        paragraphs.append(
            f"{ease}. That is the spread which remains with each class held at its mean accuracy. "
            "That may be low because the class is hard to learn, or because it is soon forgotten."
        )
    if insight is None or found.verdict != "matters" or found.lowest:
        return paragraphs, []
    paragraphs.append(
        "The tables come from a model of this learner, on which no confirmed figure depends. "
        + _model_check(insight.check)
    )
    classes = Table(
        "Classes that come at a bad time",
        "The points that the worst order loses because the class comes in this phase, and not in a "
        "random one. They overlap, so they do not add up.",
        ["Class", "Phase", "Points"],
        [[title(name), str(phase), f"{points:.2f}"] for name, phase, points in insight.classes],
    )
    pairs = Table(
        "Pairs that do harm",
        "The points lost on a class because its rival comes in this phase, not in a random one.",
        ["Class", "Rival", "Points"],
        [
            [f"{title(name)} (phase {phase})", f"{title(rival)} (phase {its})", f"{points:.2f}"]
            for name, phase, rival, its, points in insight.pairs
        ],
        names=2,
    )
    return paragraphs, [classes, pairs]


def _model_check(check: ModelCheck) -> str:
    if check.error is None or check.mean_error is None:
        return "Too few shuffles were trained to check the model, so take what follows as a guess."
    guess = " So it is not shown to predict better than the mean: take what follows as a guess."
    return (
        f"On {check.runs} shuffles left out of its fit, the model is off by {check.error:.2f} "
        f"points on average, and guessing their mean by {check.mean_error:.2f}"
        + ("." if check.r is None else f" (r = {check.r:.2f}).")
        + guess * (not check.earned)
    )


def procedure(found: Confirmed) -> tuple[list[str], list[Table]]:
    """How the figures came about."""
    if not (found.description or found.search):
        return [], []
    search = found.description or (
        f"The search trained {found.search_runs} orders, measured their "
        f"{_SEARCHED[found.searched_on]}, and fitted a model to them after each round."
    )
    if found.exact:
        search += " Both orders are proved the extremes there." * found.optimal
        search += " Every figure is from the test split."
    elif found.groups:
        paired = ", each beside the baseline's on the same order and seed" * bool(found.baseline)
        search += (
            f" Then came {sum(group.runs for group in found.groups)} runs on the test "
            f"split{paired}, each with a seed that no other run had. Every claim comes from those "
            "runs alone. A longer search may find a worse order, or a better one."
        )
    runs = Table(
        "The search's runs",
        "They chose the orders, so no claim rests on them.",
        ["Run", "Order", "Seed", quantity(found).capitalize()],
        [
            [
                str(number),
                "shuffle" if run.shuffle else "chosen",
                str(run.seed),
                f"{run.value:{sign_of(found)}z.2f}",
            ]
            for number, run in enumerate(found.search, 1)
        ],
        names=2,
    )
    rules = Table(
        "The constraints",
        "The search and the shuffles were held to these.",
        ["Rule"],
        [[rule] for rule in found.rules],
    )
    return [search], [runs, rules]
