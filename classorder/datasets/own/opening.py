"""A user's own data: which kind a path is, its manifest, and where its samples are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ...errors import InputError, invalid, some
from ...files import check_header, existing_file, read_json
from ...limits import MAX_TEXT_BYTES
from ...progress import warn_once
from ...tables import TABLE_SUFFIXES, TableRow, parse_rows, table_text
from ..dataset import DatasetRef
from ..manifest import Choices, Columns, Manifest, parse_manifest
from ..names import unnumbered
from ..source import SPLIT_NAMES, TEST, TRAIN, VAL
from . import folders, npz
from .data_table import read_data_table
from .labelled import LabelledFile, joined
from .text_lists import image_list, read_class_list, with_synsets

_TEXT_SUFFIXES = ("", ".txt", ".text", ".lst", ".list", ".names", ".labels")


@dataclass(frozen=True)
class Own:
    manifest: Manifest
    data: Path | LabelledFile | None  # a folder or a file of samples; None if nothing says where


def open_own(ref: DatasetRef, *, embeddings: bool = False) -> Own:
    """`embeddings` prefers a table's numbered columns to its images, where it has both."""
    path, root = Path(ref.name), Path(ref.root) if ref.root else None
    if path.suffix.lower() == ".json" and not path.is_dir():
        return _open_manifest(path, root, embeddings)
    content = _open(path, root, Choices(), embeddings)
    if isinstance(content, Manifest):
        return Own(with_synsets(content), root)
    if isinstance(content, Path) or content.kind != "paths":
        _require_no_other_root(path, root)
    return Own(_manifest_of(content), content)


def open_samples(path: Path, choices: Choices, *, embeddings: bool = False) -> Path | LabelledFile:
    """What a root holds: a folder of class folders, or labelled rows."""
    content = None if path.suffix == ".json" else _open(path, None, choices, embeddings)
    if not isinstance(content, Path | LabelledFile):
        raise InputError(f"{path}: lists classes, where a root needs samples.")
    return content


def _open_manifest(path: Path, root: Path | None, embeddings: bool) -> Own:
    content = read_json(path)
    fields = {"name": path.stem} | (content if isinstance(content, dict) else {"classes": content})
    if root is None and isinstance(given := fields.get("root"), str) and "\0" not in given:
        root = (path.parent / Path(given).expanduser()).resolve()
    if root is not None and not fields.keys() & {"classes", "reader"}:
        check_header(path, fields, "manifest")
        try:
            choices = Choices(**{key: fields[key] for key in Choices.model_fields if key in fields})
            samples = open_samples(root, choices, embeddings=embeddings)
        except ValidationError as error:
            raise invalid(path, error) from error
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        fields = _manifest_of(samples).model_dump(exclude_defaults=True) | fields
    return Own(with_synsets(parse_manifest(fields, path)), root)


def _manifest_of(samples: Path | LabelledFile) -> Manifest:
    if isinstance(samples, LabelledFile):
        return with_synsets(samples.manifest())
    fields = {"name": samples.name, "classes": folders.class_names(samples)}
    return with_synsets(parse_manifest(fields, samples))


def _open(
    path: Path, root: Path | None, choices: Choices, embeddings: bool
) -> Path | LabelledFile | Manifest:
    def read(file: Path) -> LabelledFile | Manifest:
        return _read_file(file, root, choices.columns, embeddings)

    def join(folder: Path, splits: Mapping[Any, Sequence[str]]) -> LabelledFile:
        if TRAIN not in splits:
            raise InputError(f"{folder}: the manifest's splits need a 'train' too. Add it.")
        parts = []
        for split, name in ((s, name) for s in (TRAIN, TEST, VAL) for name in splits.get(s, ())):
            place = folder / name
            part = read(place) if place.is_file() else folders.listed(folder, name)
            if isinstance(part, Manifest):
                raise InputError(f"{place}: lists classes, where a split needs samples.")
            parts.append((split, part))
        return joined(path, parts)

    if path.is_dir():
        if choices.splits:
            return join(path, choices.splits)
        if choices.columns != Columns():
            raise InputError(f"{path}: is a folder, and has no columns. Make the table the root.")
        return path
    content = read(path)
    if isinstance(content, Manifest):
        return content
    if choices.splits:
        return content.with_splits(choices.splits)
    if content.splits is None and (lists := _lists_beside(path)):
        return join(path.parent, lists)
    return content


def _lists_beside(path: Path) -> dict[str, list[str]]:
    """A list named like train.txt goes with its test.txt and val.txt, as in FACIL and PODNet."""
    lists = {TRAIN: [path.name]}
    if path.suffix.lower() in _TEXT_SUFFIXES and TRAIN in path.name:
        for word, split in SPLIT_NAMES.items():
            if path.with_name(name := path.name.replace(TRAIN, word)).is_file():
                lists.setdefault(split, [name])
    if len(lists) == 1:
        return {}
    warn_once(f"{path}: read together with {some(name for (name,) in [*lists.values()][1:])}.")
    return lists


def _read_file(
    path: Path, root: Path | None, columns: Columns, embeddings: bool
) -> LabelledFile | Manifest:
    suffix = existing_file(path).suffix.lower()
    if suffix == ".npz":
        if columns != Columns():
            raise InputError(f"{path}: has arrays, not columns. Leave 'columns' out.")
        return npz.read_labelled(path)
    if suffix not in TABLE_SUFFIXES + _TEXT_SUFFIXES:
        raise InputError(
            f"{path}: a {suffix} file is not read as a data set. Give a folder (unpack an archive "
            "first), a .csv, .xlsx or .npz file, a .json manifest or a .txt list."
        )
    text = table_text(path)
    rows = image_list(path, text)
    if rows is None and suffix in _TEXT_SUFFIXES:
        existing_file(path, MAX_TEXT_BYTES)
        lines = enumerate(map(str.strip, text.split("\n")), 1)
        return read_class_list(
            path, [TableRow([line], number) for number, line in lines if line], root
        )
    if rows is None:
        rows = parse_rows(text, path)
        if max(map(len, rows)) == 2 and unnumbered([" ".join(row) for row in rows]):
            rows = [TableRow([" ".join(row)], row.line) for row in rows]
    if max(map(len, rows)) == 1:
        return read_class_list(path, rows, root)
    return read_data_table(path, rows, root or path.parent, columns, embeddings=embeddings)


def _require_no_other_root(path: Path, root: Path | None) -> None:
    if root not in (None, path, path.parent):
        raise InputError(
            f"--dataset {path} holds the data itself, but --root names {root}. Leave --root out; "
            "if the data has moved, give its new place as --dataset."
        )
