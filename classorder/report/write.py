"""The report: one table and one figure, the findings, then the rest, as HTML, Markdown or LaTeX."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..errors import InputError
from ..experiments.task import tell_pending
from ..files import PathLike, check_outputs, write_text
from ..results.analysis import Analysis, analyse
from ..results.baseline_order import differences, find_order
from ..results.intervals import Interval
from ..results.reading.gather import gather
from ..version import __version__
from . import summary_tables
from .accuracy_figures import family_marks, only_stress_test
from .drawing import Mark, Picture
from .findings import against_an_order, findings
from .logs import about_the_logs, logs_section, logs_summary, next_step
from .main_table import main_table
from .markup import Table, latex_file, latex_text, markdown_text
from .paper import CREDIT, FILES, NEEDS, write_paper
from .sections import Section, stress_sections, study_sections
from .single_figure import lead_picture

CAVEAT = (
    "A stress test's own intervals say what they are over. All others are 95%, and cover other "
    "orders like those that were run and, with two seeds or more, other seeds. They do not cover "
    "another test set. Only bold type allows for the number of comparisons: about 1 interval in 20 "
    "excludes zero by chance. Data sets and protocols are never pooled."
)


@dataclass(frozen=True)
class Chapter:
    """The report on one data set and protocol."""

    analysis: Analysis
    findings: list[str]
    numbers: dict[str, Any]  # for --json
    sections: list[Section]
    command: str = ""  # for a shell: the lines that add the standard orders

    @property
    def title(self) -> str:
        return self.analysis.results.title


def write_report(
    sources: PathLike | Sequence[PathLike],
    *,
    baseline: str | Sequence[str] | None = None,
    baseline_order: str | None = None,
    measure: str | None = None,
    classifier: str | Sequence[str] = (),
    out: PathLike = "report.html",
    paper: PathLike | None = None,
) -> dict[str, list[str]]:
    """Write the report on studies, stress tests, logs or results files, and return its findings.

    Args:
        sources: one or more folders, frameworks' logs, or files with a row for each run.
        baseline: the method, or methods, over which every other one's gain is reported.
        baseline_order: the label of the order with which every other one is compared.
        measure: "final_accuracy", "average_accuracy", "forgetting", "backward_transfer" or
            "worst_class_accuracy". By default a stress test's own, or that of the study's
            published figures, or else the first that is filled in.
        classifier: "nme" or "METHOD=nme", for logs that have both CNN and NME accuracies.
        out: an .html, .md or .tex file. Only the first has figures.
        paper: a folder for table.tex, figure.pdf, paragraph.tex, references.bib and orders.tex.

    Returns:
        The findings as sentences, under a title for each data set and protocol.
    """
    paths = [sources] if isinstance(sources, str | os.PathLike) else sources
    chapters = write_chapters(
        [Path(path) for path in paths],
        Path(out),
        [baseline] if isinstance(baseline, str) else baseline or [],
        baseline_order,
        measure,
        None if paper is None else Path(paper),
        classifier=[classifier] if isinstance(classifier, str) else classifier,
    )
    return {chapter.title: chapter.findings for chapter in chapters}


def write_chapters(
    sources: Sequence[Path],
    out: Path,
    baselines: Sequence[str] = (),
    baseline_order: str | None = None,
    measure: str | None = None,
    paper: Path | None = None,
    *,
    classifier: Sequence[str] = (),
) -> list[Chapter]:
    kind = out.suffix.lower()
    if kind not in (".html", ".md", ".tex"):
        raise InputError(f"{out}: a report's name must end in .html, .md or .tex.")
    check_outputs([out, *(paper / name for name in FILES if paper)], sources)
    for source in sources:
        tell_pending(source)
    gathered = gather(sources, measure, classifier=classifier)
    analyses, orders = analyse(gathered, baselines), find_order(gathered, baseline_order)
    looks, drawn = family_marks(analyses), bool(only_stress_test(analyses))
    chapters = [_chapter(*pair, looks, drawn) for pair in zip(analyses, orders, strict=True)]
    chapters = [_with_logs(chapter, sources) for chapter in chapters]
    table, picture = main_table(analyses), lead_picture(analyses)
    if paper is not None:
        write_paper(paper, table, picture, analyses)
    if kind == ".html":
        write_text(out, _html(table, picture, chapters))
    else:
        write_text(out, (_markdown if kind == ".md" else _latex)(table, chapters))
    return chapters


def _chapter(analysis: Analysis, order: int | None, looks: dict[str, Mark], drawn: bool) -> Chapter:
    """`order` is the one that every other is set against."""
    results, said, sections = analysis.results, list(findings(analysis)), []
    numbers = {
        "dataset": results.dataset,
        "protocol": results.protocol,
        "measure": analysis.measure.name,
        "gains": [_numbers(gain, method=m, baseline=b) for (m, b), gain in analysis.gains.items()],
        "even_minus_group": [
            _numbers(own, method=m) for m, own in analysis.even_minus_group.items()
        ],
        "means": [
            _numbers(mean[0], method=m) | {"runs": mean[1]}
            for m in results.methods
            if (mean := analysis.over_shuffles(m))
        ],
        "by_order": [
            {"method": m, "order": results.labels[k], "value": value} | _against(analysis, k, m)
            for m, own in analysis.on_every_order.items()
            for k, value in zip(own.orders.tolist(), own.per_order.tolist(), strict=True)
        ],
    }
    if order is not None:
        found, labels = differences(analysis, order), results.labels
        said = against_an_order(analysis, order, found) + said
        tables = summary_tables.differences(results, order, found)
        sections.append(Section("One order against the others", tables))
        numbers["orders"] = [
            _numbers(
                own.estimate, method=own.method, order=labels[own.order], baseline=labels[order]
            )
            | {"over": own.over}
            for own in found
        ]
    sections += stress_sections(results, drawn=drawn)
    sections += study_sections(analysis, looks)
    return Chapter(analysis, said, numbers, list(filter(None, sections)))


def _with_logs(chapter: Chapter, sources: Sequence[Path]) -> Chapter:
    results = chapter.analysis.results
    if not (section := logs_section(results)):
        return chapter
    step, command = next_step(results, sources)
    return replace(
        chapter,
        findings=[*chapter.findings, *about_the_logs(results), *filter(None, [step])],
        numbers=chapter.numbers | {"logs": logs_summary(results) | {"command": command or None}},
        sections=[*chapter.sections, section],
        command=command,
    )


def _numbers(found: Interval, **names: str) -> dict[str, Any]:
    return names | {"mean": found.mean, "low": found.low, "high": found.high}


def _against(analysis: Analysis, order: int, method: str) -> dict[str, float | None]:
    found = analysis.against_mean(order, method)
    figures = (found.mean, found.low, found.high) if found else (None, None, None)
    return dict(zip(("against_mean", "low", "high"), figures, strict=True))


def _html(table: Table, picture: Picture | None, chapters: Sequence[Chapter]) -> str:
    """One offline file with no script, whose figures can each be saved."""
    environment = Environment(
        loader=PackageLoader("classorder.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        table=table, picture=picture, chapters=chapters, caveat=CAVEAT, version=__version__
    )


def _markdown(main: Table, chapters: Sequence[Chapter]) -> str:
    def written(table: Table) -> list[str]:
        return [f"### {markdown_text(table.title)}", markdown_text(table.note), table.markdown()]

    blocks = ["# Class order report", *(written(main) if main.rows else [])]
    for chapter in chapters:
        blocks.append(f"## {markdown_text(chapter.title)}")
        blocks.append("\n".join(f"- {markdown_text(finding)}" for finding in chapter.findings))
        blocks += [f"```sh\n{chapter.command}\n```"] if chapter.command else []
        for section in chapter.sections:
            blocks += map(markdown_text, section.paragraphs)
            blocks += [block for table in section.tables for block in written(table)]
    return "\n\n".join([*blocks, f"{CAVEAT} Written by classorder {__version__}.\n"])


def _latex(main: Table, chapters: Sequence[Chapter]) -> str:
    blocks = [replace(main, label="").latex()]
    for chapter in chapters:
        items = [f"  \\item {latex_text(finding)}" for finding in chapter.findings]
        blocks.append(f"\\subsection*{{{latex_text(chapter.title)}}}")
        blocks.append("\n".join([r"\begin{itemize}", *items, r"\end{itemize}"]))
        blocks += [rf"\texttt{{{latex_text(line)}}}" for line in chapter.command.splitlines()]
        for section in chapter.sections:
            blocks += map(latex_text, section.paragraphs)
            for table in section.tables:
                blocks.append(replace(table, title=f"{table.title} ({chapter.title})").latex())
        blocks.append(r"\clearpage")  # LaTeX holds only so many tables that wait for a page
    text = latex_file("\n\n".join([*blocks, latex_text(CAVEAT)]))
    return f"{CREDIT} {NEEDS}\n\n{text}\n"
