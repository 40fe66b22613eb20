"""`classorder plot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options
from .output import command, print_json


@command
def plot(
    subjects: Annotated[
        list[Path],
        Argument(
            metavar="DIR|ORDER|DISTANCES...",
            help="Folders of studies, stress tests or runs; an order; or a matrix.",
        ),
    ],
    dataset: options.DatasetName = None,
    out: Annotated[
        Path | None, Option(help="A .png, .svg or .pdf file.", show_default="NAME.png")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Draw a report's figure, an order, a distance matrix or the curves of runs."""
    from ..report.single_figure import plot as draw

    whole = subjects[0].resolve()
    name = "runs" if len(subjects) > 1 else whole.name if whole.is_dir() else whole.stem
    out = out or Path(f"{name}.png")
    draw(subjects, dataset=dataset, out=out)
    if as_json:
        print_json({"out": str(out)})
    else:
        print(f"Wrote {out}.")
