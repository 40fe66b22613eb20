"""An order kept in a spreadsheet: a column of classes, beside phases or remarks."""

import re
from itertools import pairwise

from ...errors import InputError, some
from ...files import PathLike
from ...progress import log
from ...tables import read_rows
from .lists import Listing, whole_number

# Headings of the class column. Where there are several, names win over label ids.
_CLASS = ("class name", "class", "name", "synset", "wnid", "class id", "label id", "label", "id")
_PHASE = tuple(
    word + ending
    for word in ("phase", "task", "session", "experience")
    for ending in ("", " id", " index", " no", " number")
)
_POSITION = ("position", "order", "rank")


def is_table(text: str) -> bool:
    """Whether a line near the top has several headings, one of them for classes."""
    if re.search(r"^\s*[\[{]|(?<!^sep)=", text[:1000], re.MULTILINE):
        return False
    for line in text.strip().split("\n", 6)[:-1]:
        cells = [heading for cell in re.split(r"[,;\t|]", line) if (heading := _heading(cell))]
        if len(cells) > 1 and set(cells) & set(_CLASS):
            return True
    return False


def read_table(path: PathLike) -> Listing:
    """The classes from top to bottom, in phases if a column gives them."""
    rows = read_rows(path)
    top = next((i for i, row in enumerate(rows) if set(map(_heading, row)) & set(_CLASS)), 0)
    header, *rows = rows[top:]
    headings = [_heading(cell) for cell in header]

    def column(choices: tuple[str, ...]) -> list[str]:
        at = next((headings.index(choice) for choice in choices if choice in headings), None)
        if at is None:
            return []
        if empty := [row.line for row in rows if not any(row[at : at + 1])]:
            raise InputError(f"line {empty[0]} has no {header[at]!r}. Fill it in.")
        return [row[at] for row in rows]

    def rising(choices: tuple[str, ...]) -> list[int]:
        cells = column(choices)
        numbers = [number for cell in cells if (number := whole_number(cell)) is not None]
        if len(numbers) < len(cells) or any(one > other for one, other in pairwise(numbers)):
            raise InputError(
                f"its {choices[0]} column must hold whole numbers that never fall from one row to "
                "the next. Sort the rows into the order of arrival."
            )
        return numbers

    classes, phases = column(_CLASS), rising(_PHASE)
    rising(_POSITION)
    unread = [cell for cell in header if _heading(cell) not in ("", *_CLASS, *_POSITION)]
    if unread and not phases:
        log.warning(f"{path}: {some(unread)} is not read. A column of phases is headed 'phase'.")
    sizes = ",".join(str(phases.count(phase)) for phase in dict.fromkeys(phases))
    return Listing(classes, phases=sizes or None)


def _heading(cell: str) -> str:
    return re.sub(r"[_-]", " ", cell.strip(' ".').lower())
