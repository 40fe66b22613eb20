"""`classorder report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options
from .output import command, print_json


@command
def report(
    sources: Annotated[
        list[Path], Argument(metavar="DIR|CSV...", help="Study folders, or files of results.")
    ],
    baseline: Annotated[
        str | None, Option(metavar="METHOD", help="Report every other method's gain over this one.")
    ] = None,
    measure: Annotated[str | None, Option(help="final_accuracy or average_accuracy.")] = None,
    out: Annotated[Path, Option(help="An .html, .md or .tex file.")] = Path("report.html"),
    as_json: options.Json = False,
) -> None:
    """Turn a study's runs into findings, figures and tables."""
    from ..report.write import write_report

    findings = write_report(sources, baseline=baseline, measure=measure, out=out)
    if as_json:
        print_json({"out": str(out), "findings": findings})
        return
    for title, sentences in findings.items():
        print(title, *(f"- {sentence}" for sentence in sentences), "", sep="\n")
    print(f"Wrote {out}.")
