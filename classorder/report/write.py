"""The report: one table and one figure, the findings, then the rest, as HTML, Markdown or LaTeX."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import InputError, some, suggest, unknown
from ..experiments.task import tell_pending
from ..files import PathLike, check_outputs, write_text
from ..results.analysis import Analysis, Pair, supported
from ..results.estimates import Estimate
from ..results.evidence import Evidence
from ..results.gathering import gather
from ..results.plans import Difference, differences, find_order
from ..version import __version__
from .findings import against_an_order, findings
from .headline import headline_table
from .page import render
from .paper import CREDIT, FILES, write_paper
from .pictures import headline_picture
from .plan_tables import plan_tables
from .sections import Section, sections
from .table import LATEX_PACKAGES, Table, latex_file, latex_text, markdown_text

CAVEAT = (
    "Intervals are 95%, and cover other orders like those that were run and, with two seeds or "
    "more, other seeds. They do not cover another test set. Only bold type allows for the number "
    "of comparisons: about 1 interval in 20 excludes zero by chance. Data sets and protocols are "
    "never pooled."
)


@dataclass(frozen=True)
class Chapter:
    """The report on one data set and protocol."""

    title: str
    findings: list[str]
    numbers: dict[str, Any]  # for --json
    sections: list[Section]
    titles: dict[str, str]  # of the classes


def write_report(
    sources: PathLike | Sequence[PathLike],
    *,
    baseline: str | Sequence[str] | None = None,
    baseline_order: str | None = None,
    measure: str | None = None,
    out: PathLike = "report.html",
    paper: PathLike | None = None,
) -> dict[str, list[str]]:
    """Write the report on studies, stress tests or results files, and return its findings.

    Args:
        sources: one or more folders, or files with a row for each run.
        baseline: the method, or methods, over which every other one's gain is reported.
        baseline_order: the label of the order with which every other one is compared.
        measure: "final_accuracy", "average_accuracy" or "forgetting". By default a stress test's
            own, or that of the study's published figures, or else the first that is filled in.
        out: an .html, .md or .tex file. Only the first has figures.
        paper: a folder for table.tex, figure.pdf, paragraph.tex and orders.tex.

    Returns:
        The findings as sentences, under a title for each data set and protocol.
    """
    paths = [sources] if isinstance(sources, str | os.PathLike) else sources
    chapters = write_chapters(
        [Path(path) for path in paths],
        [baseline] if isinstance(baseline, str) else baseline or [],
        baseline_order,
        measure,
        Path(out),
        None if paper is None else Path(paper),
    )
    return {chapter.title: chapter.findings for chapter in chapters}


def write_chapters(
    sources: Sequence[Path],
    baselines: Sequence[str],
    baseline_order: str | None,
    measure: str | None,
    out: Path,
    paper: Path | None,
) -> list[Chapter]:
    kind = out.suffix.lower()
    if kind not in (".html", ".md", ".tex"):
        raise InputError(f"{out}: a report's name must end in .html, .md or .tex.")
    check_outputs([out, *(paper / name for name in FILES if paper)], sources)
    analyses = analyse(sources, baselines, measure)
    orders = _known_order(baseline_order, [analysis.evidence for analysis in analyses])
    held = supported(analyses)
    chapters = [_chapter(*parts) for parts in zip(analyses, held, orders, strict=True)]
    table, picture = headline_table(analyses, held), headline_picture(analyses)
    if paper is not None:
        write_paper(paper, table, picture, analyses, held)
    if kind == ".html":
        page = render("report.html", table=table, picture=picture, chapters=chapters, caveat=CAVEAT)
        write_text(out, page)
    else:
        write_text(out, (_markdown if kind == ".md" else _latex)(table, chapters))
    return chapters


def analyse(
    sources: Sequence[Path], baselines: Sequence[str] = (), measure: str | None = None
) -> list[Analysis]:
    for source in sources:
        tell_pending(source)
    gathered = gather(sources, measure)
    stressed = [found.baseline for own in gathered for found in own.confirmed if found.baseline]
    baselines = list(dict.fromkeys(_known_method(b, gathered) for b in baselines or stressed))
    return [Analysis(evidence, baselines) for evidence in gathered]


def _known_method(name: str, gathered: Sequence[Evidence]) -> str:
    methods = {m.casefold(): str(m) for own in gathered for m in own.rows["method"].unique()}
    if name.casefold() not in methods:
        raise unknown("baseline method", name, methods.values())
    return methods[name.casefold()]


def _known_order(label: str | None, gathered: Sequence[Evidence]) -> list[int | None]:
    found = [None if label is None else find_order(evidence, label) for evidence in gathered]
    if label is not None and all(order is None for order in found):
        labels = dict.fromkeys(name for own in gathered for name in own.labelled_orders["order"])
        raise InputError(
            f"--baseline-order: no order is labelled {label!r}.{suggest(label, labels)} "
            f"The labels are {some(labels, 12)}."
        )
    return found


def _chapter(analysis: Analysis, held: set[Pair], order: int | None) -> Chapter:
    evidence, numbers = analysis.evidence, _numbers(analysis)
    sentences, tables = [], []
    if order is not None:
        found = differences(analysis, order)
        sentences = against_an_order(analysis, order, found)
        tables = plan_tables(evidence, order, found)
        numbers["orders"] = list(_order_numbers(evidence, order, found))
    said = findings(analysis, held, sentences)
    return Chapter(evidence.title, said, numbers, sections(analysis, tables), evidence.titles)


def _numbers(analysis: Analysis) -> dict[str, Any]:
    return {
        "dataset": analysis.evidence.dataset,
        "protocol": analysis.evidence.protocol,
        "measure": analysis.measure,
        "gains": [
            {"method": method, "baseline": baseline, **_ends(gain.mean)}
            for (method, baseline), gain in analysis.gains.items()
        ],
        "even_minus_group": [
            {"method": method, **_ends(found)}
            for method, found in analysis.even_minus_group.items()
        ],
    }


def _order_numbers(
    evidence: Evidence, baseline: int, found: Sequence[Difference]
) -> Iterator[dict[str, Any]]:
    for own in found:
        names = {"order": evidence.labels[own.order], "baseline": evidence.labels[baseline]}
        yield {"method": own.method, **names, **_ends(own.estimate), "over": own.over}


def _ends(estimate: Estimate) -> dict[str, float | None]:
    low, high = estimate.interval or (None, None)
    return {"mean": estimate.value, "low": low, "high": high}


def _markdown(headline: Table, chapters: Sequence[Chapter]) -> str:
    def written(table: Table) -> list[str]:
        return [f"### {markdown_text(table.title)}", markdown_text(table.note), table.markdown()]

    blocks = ["# Class order report", *(written(headline) if headline.rows else [])]
    for chapter in chapters:
        blocks.append(f"## {markdown_text(chapter.title)}")
        blocks.append("\n".join(f"- {markdown_text(finding)}" for finding in chapter.findings))
        for section in chapter.sections:
            blocks += [block for table in section.tables for block in written(table)]
    return "\n\n".join([*blocks, f"{CAVEAT} Written by classorder {__version__}.\n"])


def _latex(headline: Table, chapters: Sequence[Chapter]) -> str:
    blocks = [replace(headline, label="").latex()]
    for chapter in chapters:
        items = [f"  \\item {latex_text(finding)}" for finding in chapter.findings]
        blocks.append(f"\\subsection*{{{latex_text(chapter.title)}}}")
        blocks.append("\n".join([r"\begin{itemize}", *items, r"\end{itemize}"]))
        blocks += [
            replace(table, title=f"{table.title} ({chapter.title})").latex()
            for section in chapter.sections
            for table in section.tables
        ]
        blocks.append(r"\clearpage")  # LaTeX holds only so many tables that wait for a page
    text = latex_file("\n\n".join([*blocks, latex_text(CAVEAT)]))
    return f"{CREDIT} Needs \\usepackage{{{LATEX_PACKAGES}}}.\n\n{text}\n"
