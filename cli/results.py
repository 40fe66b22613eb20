"""`classorder report`, `plot` and `predict`: what finished runs show."""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .common import DatasetName, Json, command, print_json, print_table

if TYPE_CHECKING:
    from ..report.write import Chapter

Classifier = Annotated[
    list[str] | None,
    Option(
        metavar="[METHOD=]cnn|nme",
        help="Which accuracy to take from logs that have both. Repeatable.",
        show_default="cnn",
    ),
]


@command
def report(
    sources: Annotated[
        list[Path],
        Argument(
            metavar="DIR|FILE...",
            help="Folders of studies, stress tests or runs; frameworks' logs; results files.",
        ),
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
        str | None,
        Option(
            help="final_accuracy, average_accuracy, forgetting, backward_transfer or "
            "worst_class_accuracy."
        ),
    ] = None,
    classifier: Classifier = None,
    paper: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also write one table, figure and paragraph, and the orders."),
    ] = None,
    out: Annotated[Path, Option(help="An .html, .md or .tex file.")] = Path("report.html"),
    as_json: Json = False,
) -> None:
    """Turn logs or finished runs into findings, tables and figures."""
    from ..report.paper import FILES
    from ..report.write import write_chapters

    chapters = write_chapters(
        sources, out, baseline or [], baseline_order, measure, paper, classifier=classifier or ()
    )
    if as_json:
        findings = {chapter.title: chapter.findings for chapter in chapters}
        numbers = [chapter.numbers for chapter in chapters]
        print_json({"out": str(out), "findings": findings, "numbers": numbers})
        return
    print(f"Wrote {out}, and in {paper}: {', '.join(FILES)}." if paper else f"Wrote {out}.")
    print_chapters(chapters)


def print_chapters(chapters: list["Chapter"]) -> None:
    """The findings, then the tables that the page leads with, so that those stay on the screen."""
    from ..report.main_table import main_table

    for chapter in chapters:
        print(f"\n{chapter.title}")
        *findings, last = chapter.findings or [""]
        for sentence in findings if chapter.command else chapter.findings:
            _print_wrapped(f"- {sentence}", indent="  ")
        for table in (table for own in chapter.sections if own.is_open for table in own.tables):
            _print_wrapped(f"{table.title}. {table.note}", before="\n")
            print_table(table.columns, table.rows)
        table = main_table([chapter.analysis], bold=False)
        if table.rows and not chapter.analysis.is_stress_test:
            _print_wrapped(f"{table.title}. {table.note}", before="\n")
            print(table.text())
        if chapter.command:  # the last finding leads to it
            _print_wrapped(last, before="\n")
            print(chapter.command)


def _print_wrapped(text: str, before: str = "", indent: str = "") -> None:
    if sys.stdout.isatty():  # a log keeps each sentence on one line
        width = min(100, shutil.get_terminal_size().columns)
        text = textwrap.fill(text, width, subsequent_indent=indent, break_on_hyphens=False)
    print(before + text)


@command
def plot(
    subjects: Annotated[
        list[Path],
        Argument(
            metavar="DIR|ORDER|DISTANCES...",
            help="Folders of studies, stress tests or runs; logs; an order; or a matrix.",
        ),
    ],
    dataset: DatasetName = None,
    classifier: Classifier = None,
    out: Annotated[
        Path | None, Option(help="A .png, .svg or .pdf file.", show_default="NAME.png")
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw a report's figure, an order, distances or accuracy curves."""
    from ..report.single_figure import plot as draw

    whole = subjects[0].resolve()
    name = "runs" if len(subjects) > 1 else whole.name if whole.is_dir() else whole.stem
    out = out or Path(f"{name}.png")
    draw(subjects, dataset=dataset, classifier=classifier or (), out=out)
    if as_json:
        print_json({"out": str(out)})
    else:
        print(f"Wrote {out}.")


@command
def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="A study, a stress test, or logs.")],
    orders: Annotated[list[Path], Argument(metavar="ORDER...", help="Order files or flat lists.")],
    method: Annotated[
        str | None, Option(metavar="LABEL", help="Which learner, if the folder has several.")
    ] = None,
    measure: Annotated[
        str | None,
        Option(
            help="average_accuracy, final_accuracy or forgetting.",
            show_default="the stress test's, or average_accuracy",
        ),
    ] = None,
    classifier: Classifier = None,
    as_json: Json = False,
) -> None:
    """Predict accuracy on other orders from finished runs."""
    from ..predicting import predictions

    found = predictions(folder, orders, method, measure, classifier or ())
    if as_json:
        print_json(found.summary())
        return
    title = "gain in " * bool(found.baseline) + found.measure.replace("_", " ")
    print_table(
        ["order", title, "95% interval for one new test run"],
        ([name, f"{p.mean:.1f}", f"{p.low:.1f} to {p.high:.1f}"] for name, p in found.orders),
    )
    if (check := found.check).error is None:
        print("Too few shuffles were trained to check the model.")
    else:
        print(
            f"On {check.runs} runs left out of its fit, the model is off by {check.error:.2f} "
            f"points, and guessing their mean by {check.mean_error:.2f}"
            + ("." if check.r is None else f"; r = {check.r:.2f}.")
        )
