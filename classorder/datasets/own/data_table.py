"""A user's table: image paths with labels, embeddings with labels, or a table of classes."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, some, suggest
from ...progress import warn_once
from ...tables import TableRow, heading_key, parse_numbers, require_whole
from ..manifest import Columns, Manifest, parse_manifest
from ..names import clean
from ..source import SPLIT_NAMES, is_image_name
from .labelled import LabelledFile

# What people call each column, in order of preference, without spaces or underscores.
CLASS_HEADINGS = ("label", "labels", "class", "classes", "classname", "classnames", "name", "names")
_LABEL = (*CLASS_HEADINGS[:-2], "target", "category", "y", "name", "names")
_PATH = ("path", "filepath", "imagepath", "file", "filename", "image", "img")
_SPLIT = ("split", "set", "subset", "partition")
_ID = ("id", "index", "labelid", "classid", "sampleid", "imageid", "unnamed:0", "")
_FOLD = ("fold", "kfold")
_NO_LABEL = (*(key for key in _ID if key not in ("labelid", "classid")), *_FOLD)
_WIDE = 16  # numbered columns that are too many for boxes
_FRACTION = r"-?\d*[.,]\d*[1-9].*"
_ABOUT_CLASS = {
    "titles": ("title",),
    "superclasses": ("superclass", "group"),
    "synsets": ("synset", "wnid"),
}


class _DataTable:
    def __init__(self, path: Path, rows: Sequence[TableRow]) -> None:
        self.path = path
        self.has_header = not any(map(is_image_name, rows[0]))
        numbers = TableRow(map(str, range(1, len(rows[0]) + 1)), 0)
        self.header, *self.body = rows if self.has_header else [numbers, *rows]
        self.keys = [heading_key(cell) for cell in self.header]
        if not self.body:
            raise InputError(f"{path}: has no rows below its header.")
        require_whole(self.body, numbers, path)  # an unnamed column counts too

    def named(self, heading: str) -> int:
        if (column := self.find([heading_key(heading)])) is None:
            raise InputError(
                f"{self.path}: has no column {heading!r}.{suggest(heading, self.header)} Its "
                f"columns are {some(self.header, 8)}."
            )
        return column

    def mostly(self, test: Callable[[str], bool]) -> list[int]:
        """The columns in which most of the first cells pass the test."""
        top = self.body[:20]
        return [i for i in range(len(self.keys)) if sum(test(r[i]) for r in top) * 2 > len(top)]

    def find(self, headings: Sequence[str], but: Sequence[int] = ()) -> int | None:
        keys = [key for i, key in enumerate(self.keys) if i not in but]
        key = next((heading for heading in headings if heading in keys), None)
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


def read_data_table(
    path: Path, rows: Sequence[TableRow], image_root: Path, columns: Columns, *, embeddings: bool
) -> LabelledFile | Manifest:
    """Images if a column names them; else embeddings if others hold numbers; else classes."""
    table = _DataTable(path, rows)
    pictured = table.mostly(is_image_name)
    split = table.named(columns.split) if columns.split else table.find(_SPLIT)
    if split is None and not table.has_header:
        split = next(iter(table.mostly(lambda cell: cell.lower() in SPLIT_NAMES)), None)
    about = {key: table.find(headings) for key, headings in _ABOUT_CLASS.items()}
    taken = {split, table.find(_PATH), *pictured, *about.values()}
    label = table.named(columns.label) if columns.label else _label_column(table, pictured, taken)
    labels = [clean(cell) for cell in table.cells(label)]
    splits = None if split is None else table.cells(split)
    described: dict[str, Any] = {
        key: _by_class(table, labels, i, may_vary=bool(pictured))
        for key, i in about.items()
        if i is not None and i not in (label, *pictured)
    }
    others = [i for i, key in enumerate(table.keys) if i not in {*taken, label} and key not in _ID]
    # A second column of labels, taken for a feature, would give the answer away.
    second_labels = [i for i in others if table.keys[i] in _LABEL and table.keys[i] != "y"]
    plain = [i for i in others if i not in second_labels and table.keys[i] not in _FOLD]
    series = _numbered_series(table, plain) if table.has_header else []
    one_row_each = len(set(labels)) == len(labels)

    if one_row_each and table.has_header:
        pictured = [i for i in pictured if table.keys[i] in _PATH]  # others are a class's picture
    features = [table.named(name) for name in columns.features or ()] or series
    if not features and any(re.search(r"\d", table.body[0][i]) for i in plain):
        features = plain if table.has_header and table.find(_PATH) is None else []
    if pictured and not (columns.path or columns.features or embeddings):
        first = image_root / table.body[0][pictured[0]]
        features = series if series and _are_embeddings(table, series, first) else []
    images = (
        [] if features and not columns.path else _images(table, pictured, columns.path, image_root)
    )
    if images:
        _require_distinct(table, images)
        return LabelledFile(path, "paths", labels, splits, lambda: images, described)
    if features:
        if one_row_each:  # so the rows give the label ids
            described["classes"] = _in_id_order(table, labels) or labels
        headings = [table.header[i] for i in features]

        def values() -> NDArray[np.float64]:
            if not (columns.features or series):
                other = _manifest_for(path, "features" if embeddings else "path")
                warn_once(
                    f"{path}: is read as embeddings, with the features {some(headings, 20)}. For "
                    f"another reading, {other}"
                )
            unused = [table.header[i] for i in sorted(set(others) - set(features))]
            if unused and not columns.features:
                warn_once(f"{path}: the columns {some(unused)} are not read as features.")
            return table.numbers(features)

        return LabelledFile(path, "features", labels, splits, values, described, headings)
    if not one_row_each:
        raise InputError(
            f"{path}: repeats classes, but has no column of image files or of features. For "
            f"images, {_manifest_for(path, 'path')}"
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


def _label_column(table: _DataTable, pictured: Sequence[int], taken: set[int | None]) -> int:
    label = table.find(_LABEL, but=pictured)
    if label is not None and not (table.keys[label] == "y" and table.holds(label, _FRACTION)):
        return label  # a y with fractions is a coordinate
    if table.keys[0] == "" and 0 not in pictured and not table.body[0][0].isdecimal():
        return 0  # a data frame with class names as its index
    rest = [i for i, key in enumerate(table.keys) if i not in taken and key not in _NO_LABEL]
    if not pictured or not rest or (table.has_header and len(rest) > 1):
        raise InputError(
            f"{table.path}: has no 'label' column; its header is {some(table.header, 8)}. Rename "
            f"the column of classes, or {_manifest_for(table.path, 'label')}"
        )
    label = next((i for i in rest if i > pictured[0]), rest[-1])  # the nearest to the images
    if len(rest) > 1 or table.has_header:
        warn_once(
            f"{table.path}: the labels are read from column {table.header[label]!r}. For another, "
            f"{_manifest_for(table.path, 'label')}"
        )
    return label


def _are_embeddings(table: _DataTable, series: Sequence[int], first_image: Path) -> bool:
    """Embeddings often come with their files' names, and images with a few boxes."""
    found = os.path.exists(first_image)  # noqa: PTH110 (a cell may be too long for a name)
    are = len(series) >= _WIDE or (table.holds(series[0], _FRACTION) and not found)
    taken_as, key = ("embeddings", "path") if are else ("images", "features")
    warn_once(
        f"{table.path}: has both image files and {len(series)} numbered columns, and is read as "
        f"{taken_as}. For the other reading, {_manifest_for(table.path, key)}"
    )
    return are


def _images(
    table: _DataTable, pictured: Sequence[int], chosen: str | None, root: Path
) -> list[str]:
    """Each row's image file; none if no column names them."""
    if chosen is None:
        others = [i for i in range(len(table.keys)) if pictured and i not in pictured]
        by_heading = table.find(_PATH, but=others)
        if by_heading is None and len(pictured) > 1:
            raise InputError(
                f"{table.path}: the columns {some(table.header[i] for i in pictured)} all name "
                f"images. To choose, {_manifest_for(table.path, 'path')}"
            )
        column = next(iter(pictured), None) if by_heading is None else by_heading
        cells = [] if column is None else table.cells(column)
    else:
        # Text and headings take turns.
        pieces = re.split(r"\{(.*?)\}", chosen if "{" in chosen else f"{{{chosen}}}")
        filled = [table.cells(table.named(p)) if i % 2 else repeat(p) for i, p in enumerate(pieces)]
        cells = ["".join(row) for _, *row in zip(table.body, *filled, strict=False)]
    return [str(root / cell.replace("\\", "/")) for cell in cells]


def _manifest_for(path: Path, key: str) -> str:
    example = {"path": "images/{HEADING}.jpg", "label": "HEADING", "features": ["HEADING"]}[key]
    manifest = json.dumps({"root": path.name, "columns": {key: example}}, ensure_ascii=False)
    return f"save {manifest} as a .json file beside it, and give that as --dataset."


def _numbered_series(table: _DataTable, columns: Sequence[int]) -> list[int]:
    """The columns named like f0, f1, f2..., if there are any."""
    stems = {i: table.keys[i].rstrip("0123456789") for i in columns if table.keys[i][-1].isdigit()}
    counts = Counter(stems.values())
    return [i for i, stem in stems.items() if counts[stem] >= 3]


def _by_class(
    table: _DataTable, labels: Sequence[str], column: int, *, may_vary: bool
) -> dict[str, Any]:
    """Each class's value. With `may_vary`, as an image's group or title may, there can be none."""
    values: dict[str, str] = {}
    for row, label in zip(table.body, labels, strict=True):
        if row[column] and values.setdefault(label, row[column]) != row[column]:
            conflict = (
                f"{table.path}, line {row.line}: gives {label!r} the {table.header[column]} "
                f"{row[column]!r}, but an earlier line gives it {values[label]!r}."
            )
            if not may_vary:
                raise InputError(conflict)
            warn_once(f"{conflict} So that column is not read.")
            return {}
    return values


def _require_distinct(table: _DataTable, images: Sequence[str]) -> None:
    lines: dict[str, int] = {}
    for row, image in zip(table.body, images, strict=True):
        if lines.setdefault(image, row.line) != row.line:
            raise InputError(
                f"{table.path}: lines {lines[image]} and {row.line} name the same image, which "
                "could then be both trained and tested on. List each image once."
            )


def _in_id_order(table: _DataTable, names: list[str]) -> list[str] | None:
    """None if there is a column of ids, but they are not 0, 1, 2..."""
    column = table.find(("id", "labelid", "classid", "index"))
    if column is None:
        return names
    by_id = dict(zip((cell.removesuffix(".0") for cell in table.cells(column)), names, strict=True))
    ids = [str(i) for i in range(len(names))]
    return [by_id[i] for i in ids] if by_id.keys() == set(ids) else None
