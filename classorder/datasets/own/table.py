"""A user's CSV file: image paths with labels, embeddings with labels, or a table of classes."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, some
from ...progress import log
from ...tables import Row, parse_numbers, read_rows
from ..manifest import Manifest, parse_manifest
from ..names import clean
from .labelled import LabelledFile

# What people call each column, in order of preference, without spaces or underscores.
CLASS_HEADINGS = ("label", "labels", "class", "classes", "classname", "classnames", "name", "names")
_LABEL = (*CLASS_HEADINGS[:-2], "target", "category", "y", "name", "names")
_PATH = ("path", "filepath", "imagepath", "file", "filename", "image", "img")
_SPLIT = ("split", "set", "subset", "partition")
_ID = ("id", "index", "labelid", "classid", "sampleid", "imageid", "unnamed:0", "")
_FRACTION = r"-?\d*[.,]\d*[1-9].*"
_ABOUT_CLASS = {
    "titles": ("title",),
    "superclasses": ("superclass", "group"),
    "synsets": ("synset", "wnid"),
}


class _Table:
    def __init__(self, path: Path, rows: Sequence[Row]) -> None:
        self.path = path
        self.header, *self.body = rows
        self.keys = [heading_key(cell) for cell in self.header]
        if not self.body:
            raise InputError(f"{path}: has no rows below its header.")
        for row in self.body:
            if any(row[len(self.keys) :]) or len(row) < len(self.keys):
                raise InputError(
                    f"{path}, line {row.line}: has {len(row)} cells, but the header has "
                    f"{len(self.keys)}. Fill in the row, and quote text that holds the separator."
                )

    def find(self, headings: Sequence[str]) -> int | None:
        key = next((heading for heading in headings if heading in self.keys), None)
        if key and self.keys.count(key) > 1:
            raise InputError(f"{self.path}: has two columns named {key!r}. Rename one.")
        return None if key is None else self.keys.index(key)

    def holds(self, column: int, pattern: str) -> bool:
        return any(re.fullmatch(pattern, row[column]) for row in self.body)

    def cells(self, column: int) -> list[str]:
        for row in self.body:
            if not row[column]:
                raise InputError(
                    f"{self.path}, line {row.line}: {self.header[column]!r} is empty. Fill it in, "
                    "or remove the row."
                )
        return [row[column] for row in self.body]

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        def where(cell: int) -> str:
            row, column = divmod(cell, len(columns))
            return (
                f"{self.path}, line {self.body[row].line}, column {self.header[columns[column]]!r}"
            )

        cells = [row[column] for row in self.body for column in columns]
        if "" in cells:
            raise InputError(f"{where(cells.index(''))}: is empty, where a number is needed.")
        return np.array(parse_numbers(cells, where)).reshape(-1, len(columns))


def read_table(path: Path, image_root: Path) -> LabelledFile | Manifest | list[Row]:
    """Whichever the header shows the file to be; a single column comes back as it is."""
    rows = read_rows(path)
    if max(map(len, rows)) == 1:
        return rows
    table = _Table(path, rows)
    label, files, split = table.find(_LABEL), table.find(_PATH), table.find(_SPLIT)
    if label is not None and table.keys[label] == "y" and table.holds(label, _FRACTION):
        label = None  # a coordinate
    if label is None and table.keys[0] == "" and not table.body[0][0].isdecimal():
        label = 0  # a data frame with class names as its index
    if label is None:
        raise InputError(
            f"{path}: has no 'label' column; its header is {some(table.header, 8)}. Give the "
            "columns path and label for images, or label and one for each feature for embeddings."
        )
    about = {key: table.find(headings) for key, headings in _ABOUT_CLASS.items()}
    taken = {label, files, split, *about.values()}
    others = [i for i, key in enumerate(table.keys) if i not in taken and key not in _ID]
    # A second column of labels, taken for a feature, would give the answer away.
    second_labels = [i for i in others if table.keys[i] in _LABEL and table.keys[i] != "y"]
    plain = [i for i in others if i not in second_labels]
    series = _numbered_series(table, plain)
    labels = [clean(cell) for cell in table.cells(label)]
    splits = None if split is None else table.cells(split)
    described: dict[str, Any] = {
        k: _by_class(table, labels, i) for k, i in about.items() if i is not None
    }

    if files is not None and not series:
        images = [str(image_root / cell.replace("\\", "/")) for cell in table.cells(files)]
        _require_distinct(table, images)
        return LabelledFile(path, "paths", labels, splits, lambda: images, described)
    if series or any(re.search(r"\d", table.body[0][i]) for i in plain):
        columns = series or plain
        if not series:
            log.info("%s: the features are %s.", path, some((table.header[i] for i in plain), 20))
        if len(set(labels)) == len(labels):  # one row a class, so the rows give the label ids
            described["classes"] = _in_id_order(table, labels) or labels
        if unused := [table.header[i] for i in others if i not in columns]:
            log.warning("%s: the columns %s are not read as features.", path, some(unused))
        return LabelledFile(
            path, "features", labels, splits, lambda: table.numbers(columns), described
        )
    if second_labels and all(name.isdecimal() for name in labels):
        numbers, names = table.header[label], table.header[second_labels[0]]
        raise InputError(
            f"{path}: either {numbers!r} or {names!r} could name the classes. Rename {numbers!r} "
            f"to 'id' if it holds label ids, or else {names!r} to 'title'."
        )
    classes = _in_id_order(table, labels)
    if classes is None:
        raise InputError(
            f"{path}: the id column must hold each of 0 to {len(labels) - 1} once: label ids count "
            "from 0. Without that column, the rows' order gives the ids."
        )
    return parse_manifest({"name": path.stem, "classes": classes, **described}, path)


def heading_key(cell: str) -> str:
    return re.sub(r"[\s_-]", "", cell).lower()


def _numbered_series(table: _Table, columns: Sequence[int]) -> list[int]:
    """The columns named like f0, f1, f2..., if there are any."""
    stems = {i: table.keys[i].rstrip("0123456789") for i in columns if table.keys[i][-1].isdigit()}
    counts = Counter(stems.values())
    return [i for i, stem in stems.items() if counts[stem] >= 3]


def _by_class(table: _Table, labels: Sequence[str], column: int) -> dict[str, Any]:
    values: dict[str, str] = {}
    for row, label in zip(table.body, labels, strict=True):
        if row[column] and values.setdefault(label, row[column]) != row[column]:
            raise InputError(
                f"{table.path}, line {row.line}: gives {label!r} the {table.header[column]} "
                f"{row[column]!r}, but an earlier line gives it {values[label]!r}."
            )
    return values


def _require_distinct(table: _Table, images: Sequence[str]) -> None:
    lines: dict[str, int] = {}
    for row, image in zip(table.body, images, strict=True):
        if lines.setdefault(image, row.line) != row.line:
            raise InputError(
                f"{table.path}: lines {lines[image]} and {row.line} name the same image, which "
                "could then be both trained and tested on. List each image once."
            )


def _in_id_order(table: _Table, names: list[str]) -> list[str] | None:
    """None if there is a column of ids, but they are not 0, 1, 2..."""
    column = table.find(("id", "labelid", "classid", "index"))
    if column is None:
        return names
    by_id = dict(zip(table.cells(column), names, strict=True))
    ids = [str(i) for i in range(len(names))]
    return [by_id[i] for i in ids] if by_id.keys() == set(ids) else None
