"""`classorder report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from . import options
from .output import command, print_json, print_table

if TYPE_CHECKING:
    from ..report.write import Chapter


@command
def report(
    sources: Annotated[
        list[Path],
        Argument(metavar="DIR|CSV...", help="Folders of studies or stress tests; results files."),
    ],
    baseline: Annotated[
        list[str] | None,
        Option(
            metavar="METHOD", help="Report every other method's gain over this one. Repeatable."
        ),
    ] = None,
    baseline_order: Annotated[
        str | None, Option(metavar="LABEL", help="Compare every other order with this one.")
    ] = None,
    measure: Annotated[
        str | None, Option(help="final_accuracy, average_accuracy or forgetting.")
    ] = None,
    paper: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also write one table, figure and paragraph, and the orders."),
    ] = None,
    out: Annotated[Path, Option(help="An .html, .md or .tex file.")] = Path("report.html"),
    as_json: options.Json = False,
) -> None:
    """Turn runs into findings, figures and tables."""
    from ..report.paper import FILES
    from ..report.write import write_chapters

    chapters = write_chapters(sources, out, baseline or [], baseline_order, measure, paper)
    if as_json:
        findings = {chapter.title: chapter.findings for chapter in chapters}
        numbers = [chapter.numbers for chapter in chapters]
        print_json({"out": str(out), "findings": findings, "numbers": numbers})
        return
    print_chapters(chapters)
    print(f"Wrote {out}, and in {paper}: {', '.join(FILES)}." if paper else f"Wrote {out}.")


def print_chapters(chapters: list["Chapter"]) -> None:
    """The findings, and the tables that the page does not fold away."""
    for chapter in chapters:
        print(chapter.title, *(f"- {sentence}" for sentence in chapter.findings), "", sep="\n")
        for section in chapter.sections:
            for table in section.tables if section.is_open else []:
                print(f"{table.title}. {table.note}")
                print_table(table.columns, table.rows)
                print()
