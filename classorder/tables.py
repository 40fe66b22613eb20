"""Tables as people save them, and CSV files that spreadsheets can safely open."""

import csv
import io
import math
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from .errors import InputError, some
from .files import PathLike, existing_file, read_text, write_text
from .limits import MAX_TABLE_BYTES
from .progress import log

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
# A tie goes to the first: commas also turn up inside numbers and names.
_SEPARATORS = "\t;,|"
_FORMULA = re.compile(r"'*[=+\-@]")
_REPR = re.compile(r"^(?:(?:np|numpy)\.\w+|tensor|array)\(([^,()]+)(?:, \w+=.*)?\)$")
_GROUPED = r"[+-]?(?:[1-9]\d{{0,2}}(?:[{group} '\u2019\u00a0\u202f]\d{{3}})+|\d*)"
_NUMBER = {
    mark: re.compile(_GROUPED.format(group=group) + rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}


class TableRow(list[str]):
    """The cells of one row, and the line of the file on which it ends."""

    def __init__(self, cells: Iterable[str], line: int) -> None:
        super().__init__(cells)
        self.line = line


def read_rows(path: PathLike) -> list[TableRow]:
    """The rows of a CSV or .xlsx file, header first, with trimmed cells. They may differ in length.

    The separator is a comma, semicolon, tab or bar. Empty rows, empty columns at either side and
    title rows above the header are left out. There is always at least one row.
    """
    return parse_rows(table_text(path), path)


def table_text(path: PathLike) -> str:
    """A text file's content, or the sheet of an .xlsx file as CSV."""
    _check_size(path, existing_file(path).stat().st_size)
    if Path(path).suffix.lower() == ".xlsx":
        return _csv_text(_sheet(path))
    return re.sub(r"\Asep=.\n", "\n", read_text(path, MAX_TABLE_BYTES))  # Excel's hint


def parse_rows(text: str, path: PathLike) -> list[TableRow]:
    try:
        separator = max(_SEPARATORS, key=lambda separator: _regular_rows(text, separator))
        reader = csv.reader(
            io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=False
        )
        rows = [TableRow(map(_unescape, cells), reader.line_num) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}: is not a CSV file ({error}). Check its quotes.") from error
    rows = _without_titles([row for row in rows if any(row)], path)
    if not rows:
        raise InputError(f"{path}: is empty.")
    first = min(next(i for i, cell in enumerate(row) if cell) for row in rows)
    last = max(len(row) - next(i for i, cell in enumerate(row[::-1]) if cell) for row in rows)
    return [TableRow(row[first:last], row.line) for row in rows]


def require_whole(rows: Sequence[TableRow], head: Sequence[str], path: PathLike) -> None:
    """A cell too many or too few would put the others in the wrong columns."""
    width = max(place for place, title in enumerate(head, 1) if title)
    for row in rows:
        if any(row[len(head) :]) or len(row) < width:
            raise InputError(
                f"{path}, line {row.line}: has {len(row)} cells where the first row has {width}. "
                "Give every cell, even an empty one, and quote any that holds the separator."
            )


def heading_key(cell: str) -> str:
    return re.sub(r"[\s_-]", "", cell.strip(' ".')).lower()


def parse_numbers(cells: Sequence[str], where: Callable[[int], str]) -> list[float]:
    """The numbers in `cells`, with decimal points or decimal commas. An empty cell is NaN.

    Pass all of a file's numbers at once: 1,234 is read the way the others are written, and is
    refused if they do not tell. `where(i)` names the file and place of cell i, for messages.
    """
    if not any("_" in cell for cell in cells):  # float() would take 1_0 for 10
        with suppress(ValueError):
            return [float(cell) if cell else math.nan for cell in cells]
    cells = [_REPR.sub(r"\1", cell).replace("\u2212", "-") for cell in cells]
    readings = {mark: [_number(cell, mark) for cell in cells] for mark in _NUMBER}
    point, comma = readings["."], readings[","]
    for i, cell in enumerate(cells):
        if point[i] is None and comma[i] is None:
            raise InputError(f"{where(i)}: {cell!r} is not a number.")
    if None in point and None in comma:
        i, other = point.index(None), cells[comma.index(None)]
        raise InputError(
            f"{where(i)}: {cells[i]!r} has a decimal comma, but {other!r} has a decimal point. "
            "Write all numbers one way."
        )
    if None not in point and None not in comma:
        for i, cell in enumerate(cells):
            if "," in cell:
                raise InputError(
                    f"{where(i)}: {cell!r} could be {point[i]:g} or {comma[i]:g}. Save the file "
                    "with decimal points and no thousands separators."
                )
    return [value for value in (comma if None in point else point) if value is not None]


def write_rows(path: PathLike, rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file that `read_rows` reads back the same. None is an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, so pass numbers as
    numbers.
    """
    write_text(path, _csv_text(rows))


def _csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    quoted = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = [f"'{c}" if isinstance(c, str) and _FORMULA.match(c.strip()) else c for c in row]
        # Quoted, so that no spreadsheet splits a name at another separator.
        risky = any(isinstance(c, str) and re.search(r"[\t;|]", c) for c in cells)
        (quoted if risky else plain).writerow(cells)
    return text.getvalue()


def _sheet(path: PathLike) -> list[list[str]]:
    """The cells of the one filled sheet, with a formula's last result. Numbers keep every digit."""
    from openpyxl import load_workbook  # slow to import

    filled = {}
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # about styles that it does not know
            closing(load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # some programs record them wrongly
                rows, width = [], 0
                for cells in sheet.iter_rows(values_only=True):
                    rows.append(["" if cell is None else str(cell) for cell in cells])
                    width = max(width, len(cells))
                    _check_size(path, 8 * len(rows) * width)
                if any(map(any, rows)):
                    filled[sheet.title] = [row + [""] * (width - len(row)) for row in rows]
    except InputError:
        raise
    except Exception as error:  # zip, XML and openpyxl each have their own kinds
        raise InputError(f"{path}: cannot be read as .xlsx ({error}). Save it as CSV.") from error
    if len(filled) > 1:
        raise InputError(
            f"{path}: has the sheets {some(filled)}. Hide all but the one to read, or save it "
            "as CSV."
        )
    return next(iter(filled.values()), [])


def _check_size(path: PathLike, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(
            f"{path}: is larger than {MAX_TABLE_BYTES >> 20} MB, the limit for a table. "
            "Save large arrays as .npz."
        )


def _unescape(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _regular_rows(text: str, separator: str) -> int:
    """How many of the first rows this separator cuts into the same number of cells."""
    reader = csv.reader(io.StringIO(text[: 1 << 22]), delimiter=separator, strict=True)
    widths: Counter[int] = Counter()
    try:
        for cells in islice(reader, 50):
            if len(cells) > 1:
                widths[len(cells)] += 1
    except csv.Error:
        pass  # quotes that only make sense with another separator
    # A single column counts as comma-separated, which is how its quotes were written.
    return max(widths.values(), default=0) * 2 + (separator == "," and not widths)


def _without_titles(rows: list[TableRow], path: PathLike) -> list[TableRow]:
    filled = [sum(map(bool, row)) for row in rows[:50]]
    width = max(filled, default=0)
    # A matrix's header has an empty corner, so it may be one cell short.
    least = 1 if width < 2 else max(2, min(width - 1, width // 2 + 1))
    start = next((i for i, count in enumerate(filled) if count >= least), 0)
    if start:
        log.info("%s: reading from line %d; what is above is a title.", path, rows[start].line)
    return rows[start:]


def _number(cell: str, mark: str) -> float | None:
    if _NUMBER[mark].fullmatch(cell):
        cell = re.sub(rf"[^\deE+\-{mark}]", "", cell).replace(mark, ".")
    elif not cell.lstrip("+-").isalpha():  # nan and inf
        return None
    try:
        return float(cell) if cell else math.nan
    except ValueError:
        return None
