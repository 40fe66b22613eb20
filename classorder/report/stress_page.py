"""A stress test's report: three sentences and one figure for each learner, then why."""

from dataclasses import dataclass
from pathlib import Path

from ..datasets.manifest import Manifest
from ..experiments.stress.finding import Finding
from ..experiments.stress.insight import Insight, insight_into
from ..files import write_text
from ..orders.phases import describe_sizes
from . import stress_words as words
from .cautions import duplicates
from .page import Picture, render
from .stress_figure import stress_figure
from .stress_tables import confirmed_table, group_name, search_table, why_tables
from .table import Table


@dataclass(frozen=True)
class _Chapter:
    label: str
    headline: list[str]
    cautions: list[str]
    method: str
    orders: dict[str, tuple[tuple[str, ...], ...]]
    search: Table
    picture: Picture | None  # these two are None where the verdict is withheld
    confirmed: Table | None
    why: list[str]
    why_tables: list[Table]


def write_stress_report(findings: list[Finding], manifest: Manifest, out: Path) -> None:
    question = findings[0].question
    page = render(
        "stress.html",
        setting=f"{manifest.name}, {describe_sizes(question.sizes)}",
        rules=[str(rule) for rule in question.space.rules],
        titles=manifest.titles,
        chapters=[_chapter(finding, manifest) for finding in findings],
    )
    write_text(out, page)


def _chapter(finding: Finding, manifest: Manifest) -> _Chapter:
    insight = insight_into(finding, manifest)
    chosen = [finding.worst, finding.best, *finding.given]
    picture = Picture(_caption(finding, insight), lambda: stress_figure(finding, insight))
    why = []
    if ease := words.ease_clause(finding):
        why.append(
            f"{ease}. That is the spread which remains with each class held at its mean accuracy, "
            "as a learner that never forgets would show it."
        )
    # Where no spread is shown, or the worst order is not bad, there is nothing to explain.
    explained = insight if finding.verdict == "matters" and not finding.lowest else None
    if explained:
        why.append(
            "The tables come from a model of this learner, on which no confirmed figure depends. "
            + words.model_check(explained)
        )
    outcomes = [part.outcome for part in finding.tasks if part.outcome]
    return _Chapter(
        label=finding.subject.label,
        headline=words.headline(finding),
        cautions=[*words.cautions(finding), *duplicates(outcomes)],
        method=words.method(finding),
        orders={group_name(group): group.order.phases for group in chosen},
        search=search_table(finding),
        picture=picture if finding.verdict else None,
        confirmed=confirmed_table(finding) if finding.verdict else None,
        why=why,
        why_tables=why_tables(explained, manifest.titles) if explained else [],
    )


def _caption(finding: Finding, insight: Insight | None) -> str:
    caption = f"The {words.quantity(finding)} of {finding.subject.label} on the test split."
    if insight and insight.shuffles:
        known = ", and 95% intervals for one run of orders from the literature" * bool(
            insight.known
        )
        caption += f" Hollow shapes are predictions: the spread of untrained shuffles{known}."
    elif insight and not finding.deterministic:
        caption += " No predictions are drawn: the model is not shown to beat guessing the mean."
    if insight and insight.edge_source:
        caption += f" The EDGE-style orders are built on {insight.edge_source}."
    return caption
