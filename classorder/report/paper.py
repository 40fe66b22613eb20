"""`report --paper`: one table, one figure, one paragraph, and the orders for the supplement."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..files import write_text, written_whole
from ..progress import log
from ..results.analysis import Analysis, Pair
from ..version import __version__
from .page import Picture
from .paragraph import paragraph
from .pictures import Pictures
from .table import LATEX_PACKAGES, Table, latex_file, latex_text

FILES = ("table.tex", "figure.pdf", "paragraph.tex", "orders.tex")
CREDIT = f"% Written by classorder {__version__}, for \\input."


def write_paper(
    folder: Path,
    table: Table,
    picture: Picture | None,
    analyses: Sequence[Analysis],
    held: Sequence[set[Pair]],
) -> None:
    if picture is None or not table.rows:
        raise InputError("--paper: no run has a result yet. Fill some in, or leave it out.")
    figure = picture.file("pdf")
    needs = f"Needs \\usepackage{{{LATEX_PACKAGES}}}."
    write_text(folder / "table.tex", f"{CREDIT} {needs}\n{table.latex()}\n")
    with written_whole(folder / "figure.pdf") as scratch:
        scratch.write_bytes(figure)
    write_text(folder / "paragraph.tex", latex_file(paragraph(analyses, held)))
    write_text(folder / "orders.tex", f"{CREDIT}\n{latex_file(_orders(analyses))}\n")
    log.info("A caption for %s: %s", folder / "figure.pdf", picture.caption)


def _orders(analyses: Sequence[Analysis]) -> str:
    blocks = []
    for analysis in analyses:
        evidence, known = analysis.evidence, Pictures(analysis).named_orders
        where = f": {evidence.title}" if evidence.dataset or evidence.protocol else ""
        blocks.append(rf"\subsection*{{{latex_text(f'Class orders{where}')}}}")
        blocks.append(r"\begingroup\small\raggedright")
        for label, phases in known.items():
            lines = [rf"\smallskip\noindent\textbf{{{latex_text(label)}.}}"]
            for number, phase in enumerate(phases, 1):
                names = "; ".join(latex_text(evidence.titles.get(name, name)) for name in phase)
                lines.append(rf"\textbf{{({number})}}~{names}.")
            blocks.append("\n".join(lines))
        if unknown := [label for label in evidence.labels if label not in known]:
            blocks.append(r"\noindent " + ",\n".join(map(latex_text, unknown)) + ".")
            log.warning(
                "orders.tex has only the labels of %d orders. Their classes are in a study's or a "
                "stress test's folder, and not in a file of results.",
                len(unknown),
            )
        blocks.append(r"\endgroup")
    return "\n\n".join(blocks)
