"""A stress test's tables."""

from collections.abc import Mapping

from ..experiments.stress.finding import Finding, Group
from ..experiments.stress.insight import Insight
from ..results.record import Interval
from .stress_verdict import OVER
from .stress_words import bounds, number, percent, quantity, side_measure
from .table import Table

_NAMES = {"worst": "Search's worst", "best": "Search's best", "random": "Shuffles"}


def group_name(group: Group) -> str:
    return _NAMES.get(group.family, group.label)


def in_turn(finding: Finding) -> list[Group]:
    return [finding.worst, finding.shuffles, finding.best, *finding.given]


def confirmed_table(finding: Finding) -> Table:
    gain, side = finding.question.gain, side_measure(finding)

    def cell(interval: Interval | None, signed: bool) -> str:
        assert interval is not None
        within = bounds(interval, signed=signed)
        return number(interval.mean, signed=signed) + (f" ({within})" if within else "")

    rows = [
        [
            group_name(group),
            f"{len(finding.values(group)):,}",
            cell(finding.interval(group), gain),
            "-"
            if group is finding.shuffles
            else cell(finding.advantage(group, finding.shuffles), True),
            number(finding.mean(group, side), signed=gain),
        ]
        for group in in_turn(finding)
    ]
    note, counted = "Means.", "orders" if finding.deterministic else "runs"
    if finding.over:
        note = f"Means, with {percent(finding.level)} intervals {OVER[finding.over]}."
    if finding.deterministic:
        note += f" The last column has {len(finding.shuffles.runs)} shuffles."
    return Table(
        "Confirmed on the test split",
        f"{note} Against shuffles, positive is better.",
        ["order", counted, quantity(finding), "against shuffles", quantity(finding, side)],
        rows,
    )


def why_tables(insight: Insight, titles: Mapping[str, str]) -> list[Table]:
    def title(name: str) -> str:
        return titles.get(name, name)

    classes = Table(
        "Classes that come at a bad time",
        "The points that the worst order loses because the class comes in this phase, and not in a "
        "random one. They overlap, so they do not add up.",
        ["class", "phase", "points"],
        [[title(c.name), str(c.phase), f"{c.points:.2f}"] for c in insight.why.classes],
    )
    pairs = Table(
        "Pairs that do harm",
        "The points lost on a class because its rival comes in this phase, not in a random one.",
        ["class", "rival", "points"],
        [
            [
                f"{title(pair.harmed)} (phase {pair.harmed_phase})",
                f"{title(pair.rival)} (phase {pair.rival_phase})",
                f"{pair.points:.2f}",
            ]
            for pair in insight.why.pairs
        ],
        names=2,
    )
    return [table for table in (classes, pairs) if table.rows]


def search_table(finding: Finding) -> Table:
    question = finding.question
    return Table(
        "The search's runs",
        "They chose the orders, so no claim rests on them.",
        ["run", "order", "seed", quantity(finding)],
        [
            [
                str(place),
                "shuffle" if run.shuffle else "chosen",
                str(run.trial.seed),
                number(run.observed.value(question.measure), signed=question.gain),
            ]
            for place, run in enumerate(finding.searched.runs, 1)
        ],
        names=2,
    )
