"""The report: findings first, then figures and tables, as one HTML, Markdown or LaTeX file."""

import base64
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..errors import InputError, unknown
from ..files import PathLike, write_text
from ..results.analysis import analyse
from ..results.evidence import Evidence, gather
from ..version import __version__
from . import figures
from .findings import findings
from .sections import Picture, Section, sections
from .table import LATEX_PACKAGES, latex_text, markdown_text

CAVEAT = (
    "Intervals are 95% and are taken over orders, with each order's seeds averaged first. They "
    "describe orders like those that were run, and are not widened for the number of comparisons: "
    "about 1 in 20 excludes zero by chance. Data sets and protocols are never pooled."
)


@dataclass(frozen=True)
class _Chapter:
    title: str
    findings: list[str]
    sections: list[Section]
    titles: dict[str, str]  # of the classes


def write_report(
    sources: PathLike | Sequence[PathLike],
    *,
    baseline: str | None = None,
    measure: str | None = None,
    out: PathLike = "report.html",
) -> dict[str, list[str]]:
    """Write the report on study folders or results files, and return its findings.

    Args:
        sources: one or more study folders or CSV files with a row for each run.
        baseline: the method over which every other one's gain is reported.
        measure: "final_accuracy" or "average_accuracy". By default, the one that the study's
            published figures use, or else the first that is filled in.
        out: an .html, .md or .tex file. Only the first has figures.

    Returns:
        The findings as sentences, under a title for each data set and protocol.
    """
    out = Path(out)
    writers = {".html": _html, ".md": _markdown, ".tex": _latex}
    if out.suffix.lower() not in writers:
        raise InputError(f"{out}: a report's name must end in .html, .md or .tex.")
    paths = [sources] if isinstance(sources, str | os.PathLike) else sources
    gathered = gather([Path(path) for path in paths], measure)
    if baseline is not None:
        baseline = _known_method(baseline, gathered)
    chapters = []
    for evidence in gathered:
        analysis = analyse(evidence, baseline)
        chapters.append(
            _Chapter(evidence.title, findings(analysis), sections(analysis), evidence.titles)
        )
    write_text(out, writers[out.suffix.lower()](chapters))
    return {chapter.title: chapter.findings for chapter in chapters}


def _known_method(name: str, gathered: Sequence[Evidence]) -> str:
    methods = {str(m).casefold(): str(m) for evidence in gathered for m in evidence.rows["method"]}
    if name.casefold() not in methods:
        raise unknown("baseline method", name, methods.values())
    return methods[name.casefold()]


def _html(chapters: Sequence[_Chapter]) -> str:
    def data_url(picture: Picture) -> str:
        svg = figures.encoded(picture.draw(), "svg")
        return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"

    environment = Environment(
        loader=PackageLoader("classorder.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        chapters=chapters, data_url=data_url, caveat=CAVEAT, version=__version__
    )


def _markdown(chapters: Sequence[_Chapter]) -> str:
    blocks = ["# Class order report"]
    for chapter in chapters:
        blocks.append(f"## {markdown_text(chapter.title)}")
        blocks.append("\n".join(f"- {markdown_text(finding)}" for finding in chapter.findings))
        for table in (table for section in chapter.sections for table in section.tables):
            title, note = markdown_text(table.title), markdown_text(table.note)
            blocks += [f"### {title}", note, table.markdown()]
    return "\n\n".join([*blocks, f"{CAVEAT} Written by classorder {__version__}.\n"])


def _latex(chapters: Sequence[_Chapter]) -> str:
    blocks = [
        f"% Written by classorder {__version__}, for \\input. "
        f"Needs \\usepackage{{{LATEX_PACKAGES}}}."
    ]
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
    return "\n\n".join([*blocks, latex_text(CAVEAT) + "\n"])
