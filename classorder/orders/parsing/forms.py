"""The forms of order files (text, spreadsheets, YAML, .npy), and which of several is meant."""

import csv
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ...datasets.names import loose, unnumbered
from ...errors import InputError, some
from ...files import PathLike, existing_file, read_text
from ...progress import log
from ...tables import TABLE_SUFFIXES, heading_key, parse_rows, table_text
from .lists import (
    EXPORT_NOTE,
    MAX_BYTES,
    Listing,
    are_orders,
    as_listing,
    parse_listing,
    unquoted,
    whole_number,
)

MAX_YAML_BYTES = 1 << 20  # its parser is a hundred times slower than JSON's
_CONVERT = (
    "import json, pickle, sys, numpy; print(json.dumps({}, default=lambda array: array.tolist()))"
)

# Headings of the class column. Where there are several, names win over label ids.
_CLASS = ("classname", "class", "name", "synset", "wnid", "classid", "labelid", "label", "id")
_PHASE = tuple(
    word + ending
    for word in ("phase", "task", "session", "experience")
    for ending in ("", "id", "index", "no", "number")
)
_POSITION = ("position", "order", "rank")
# The heading of a list, which has only one column.
_HEADING = re.compile(r"(?=..)(class|label|synset|category)?(es|s|names?|ids?|order|index)?|wnids?")
_TOP = 6  # the lines among which a title or a header is looked for


def split_pick(path: PathLike) -> tuple[Path, str | None, int | None]:
    """FILE, FILE#N, FILE#KEY or FILE#KEY#N as the file, the key and the number."""
    path = Path(path)
    match = re.fullmatch(r"(.+?)(?:#(?!\d+$)([^#.][^#]*))?(?:#(\d{1,9}))?", path.name)
    if match is None or path.exists() or not path.with_name(match[1]).is_file():
        return path, None, None
    return path.with_name(match[1]), match[2], None if match[3] is None else int(match[3])


def read_listing(path: Path, key: str | None, known: Sequence[str]) -> Listing:
    """What the file lists: under `key`, if that is given. The `known` classes may be none."""
    suffix = existing_file(path, MAX_BYTES).suffix.lower()
    try:
        with path.open("rb") as file:
            start = file.read(6)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}).") from error
    if suffix in (".pkl", ".pickle") or re.match(rb"\x80[\x02-\x05]", start):
        raise _pickled(path, "pickle.load(open(sys.argv[1], 'rb'))")
    if start == np.lib.format.MAGIC_PREFIX:
        return as_listing(_array(path), key, foreign=True)
    text = table_text(path)
    is_yaml = suffix in (".yaml", ".yml") and not text.startswith((EXPORT_NOTE[:20], "{", "["))
    if is_yaml and isinstance(content := _yaml(path), dict | list):
        return replace(as_listing(content, key, foreign=True), typed=False)
    listing, classes = parse_listing(text, key), set(map(loose, known))
    if not listing.lines:
        return listing
    if any(_is_header(line, classes) for line in text.strip().split("\n", _TOP)[:-1]):
        return _read_table(path, text)
    return _read_lines(listing, classes, path)


def picked(items: list[Any], number: int | None, file: PathLike) -> list[Any]:
    orders = items if are_orders(items) else [items]
    if number is None and len(orders) == 1:
        return items
    if number is None or not 1 <= number <= len(orders):
        count = "one order" if len(orders) == 1 else f"{len(orders)} orders of the same classes"
        choices = f"{file}#1" + (f" to {file}#{len(orders)}" if len(orders) > 1 else "")
        raise InputError(f"holds {count}. Pick one by its number: {choices}.")
    return list(orders[number - 1])


def _read_lines(listing: Listing, classes: set[str], path: Path) -> Listing:
    """Text without a header: numbered classes, rows of classes, or one class a line.

    A line that is a class's name stays whole, whatever commas it holds.
    """
    lines = listing.lines
    separator = next((mark for mark in "\t;," if any(mark in line for line in lines)), ",")
    rows = [[line] if loose(line) in classes else _cells(line, separator) for line in lines]
    if len(rows) == 1:  # a list on one line
        lines, rows = rows[0], [[cell] for cell in rows[0]]
    if top := _title_length(rows, classes):
        log.warning(f"{path}: skipped the heading {some(map(unquoted, lines[:top]))}.")
        lines, rows = lines[top:], rows[top:]

    cells = [cell for row in rows for cell in row]
    wide = [loose(cell) for row in rows if len(row) > 1 for cell in row]
    is_sheet = path.suffix.lower() in TABLE_SUFFIXES
    if numeric := all(whole_number(cell) is not None for cell in cells):
        # A list that is wrapped has a comma at the end of each line.
        is_rows = is_sheet or any(line[-1] != "," for line in lines[:-1])
    elif classes:
        is_rows = not classes.isdisjoint(wide)
    else:
        is_rows = is_sheet or (separator != "," and len(wide) == len(cells))
    if len(wide) == len(cells) and (read := _beside_a_count(rows, numeric=numeric)):
        return replace(listing, items=read.items, phases=read.phases or listing.phases)
    if wide and is_rows:
        return replace(listing, items=rows if len(rows) > 1 else cells)
    names = cells if numeric else list(map(unquoted, lines))
    bare = None if loose(names[0]) in classes else unnumbered(names)
    return replace(listing, items=bare or names)


def _array(path: Path) -> Any:
    try:
        array = np.load(path, allow_pickle=False)
    except Exception as error:  # a damaged header can raise many kinds
        if "allow_pickle" in str(error):
            raise _pickled(path, "numpy.load(sys.argv[1], allow_pickle=True)") from error
        raise InputError(f"cannot be read as .npy ({error}). Write it with numpy.save.") from error
    if not (array.ndim and 0 < array.size <= MAX_BYTES and array.dtype.kind in "iufU"):
        raise InputError(f"holds {array.dtype} of shape {array.shape}. Save names or label ids.")
    return array.tolist()


def _yaml(path: Path) -> Any:
    import yaml  # slow to import

    try:
        # Every value stays text, so that the class 'no' is not false, nor 010 the number 8.
        return yaml.load(read_text(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except (RecursionError, yaml.YAMLError) as error:
        raise InputError(f"is not valid YAML ({' '.join(str(error).split())}).") from error


def _pickled(path: Path, loading: str) -> InputError:
    files = f"{shlex.quote(str(path))} > {shlex.quote(str(path.with_suffix('.json')))}"
    return InputError(
        "is a pickle, which can run code, so it is not opened. If you trust it, convert it:\n"
        f'  python -c "{_CONVERT.format(loading)}" {files}'
    )


def _is_header(line: str, classes: set[str]) -> bool:
    """Whether the line has several headings, one of them for classes, and is no row of classes."""
    cells = [cell for cell in re.split(r"[,;\t|]", line) if heading_key(cell)]
    if len(cells) < 2 or "=" in line or classes.issuperset(loose(unquoted(c)) for c in cells):
        return False
    return any(heading_key(cell) in _CLASS for cell in cells)


def _title_length(rows: list[list[str]], classes: set[str]) -> int:
    """How many lines are a title: those that every class follows, or those down to a heading.

    So a misspelt first class never passes for one.
    """
    names = [{loose(unquoted(cell)) for cell in row} for row in rows]
    ids = [set(map(whole_number, row)) - {None} for row in rows]
    most = min(_TOP if classes else 1, len(rows) - 1)
    above = next((i for i in range(most) if ids[i] or names[i] & classes), most)
    all_named = classes <= set().union(*names[above:])
    if classes and (all_named or set(range(len(classes))) <= set().union(*ids[above:])):
        return above
    headings = (i + 1 for i in range(above) if _HEADING.fullmatch(heading_key(",".join(names[i]))))
    return max(headings, default=0)


def _read_table(path: Path, text: str) -> Listing:
    """The classes from top to bottom, in phases if a column gives them."""
    rows = parse_rows(text, path)
    top = next((i for i, row in enumerate(rows) if set(map(heading_key, row)) & set(_CLASS)), 0)
    header, *rows = rows[top:]
    headings = [heading_key(cell) for cell in header]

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
    unread = [cell for cell in header if heading_key(cell) not in ("", *_CLASS, *_POSITION)]
    if unread and not phases:
        log.warning(f"{path}: {some(unread)} is not read. A column of phases is headed 'phase'.")
    return Listing(classes, phases=_sizes(phases))


def _beside_a_count(rows: list[list[str]], *, numeric: bool) -> Listing | None:
    """The classes, if the first or last column counts rows or phases."""
    cells = [whole_number(cell) for row in rows for cell in row]
    for edge in (0, -1):
        column = [whole_number(row[edge]) for row in rows]
        steps = _steps(column)
        rest = [row[1:] if edge == 0 else row[:-1] for row in rows]
        single = [row[0] for row in rest] if len(cells) == 2 * len(rows) else None
        if steps == {0, 1} and single:
            return Listing(single, phases=_sizes(column))
        if steps == {1} and not numeric:
            return Listing(single or rest)
        # Numbers that are all the label ids, or the same in each row, leave no room for doubt.
        plain = set(cells) == set(range(len(cells))) or are_orders(rows)
        if steps == {1} and not plain:
            raise InputError(
                f"its {'last' if edge else 'first'} column could be row numbers or classes. For "
                "row numbers, add a header such as 'position,class', or save the classes alone; "
                "for classes, write the phases as [[...], [...]]."
            )
    return None


def _cells(line: str, separator: str) -> list[str]:
    words = re.findall(r"[^\s,;\"']+", line)
    if words and all(whole_number(word) is not None for word in words):
        return words
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # longer than any cell
        cells = [line]
    return [cell.strip() for cell in cells if cell.strip()] or [line]


def _steps(column: Sequence[int | None]) -> set[int]:
    """The differences between neighbours, in a column of numbers that starts at 0 or 1."""
    numbers = [number for number in column if number is not None]
    counts = len(numbers) == len(column) and numbers[0] in (0, 1)
    return {after - before for before, after in pairwise(numbers)} if counts else set()


def _sizes(phases: Sequence[object]) -> str | None:
    return ",".join(map(str, Counter(phases).values())) or None
