"""A user's own data: which kind a path is, its manifest, and where its samples are."""

from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from ...files import existing_file, read_json
from ..manifest import Manifest, parse_manifest
from ..reference import DatasetRef
from . import folders, npz
from .class_list import from_lines, read_class_list, with_synsets
from .labelled import LabelledFile
from .table import read_table

_TEXT_SUFFIXES = ("", ".txt", ".text", ".lst", ".list", ".names", ".labels")


@dataclass(frozen=True)
class Own:
    manifest: Manifest
    data: Path | LabelledFile | None  # a folder or a file of samples; None if nothing says where


def open_own(ref: DatasetRef) -> Own:
    path, root = Path(ref.name), Path(ref.root) if ref.root else None
    if path.is_dir():
        _require_no_other_root(path, root)
        fields = {"name": path.name, "classes": folders.class_names(path)}
        return Own(with_synsets(parse_manifest(fields, path)), path)
    content = read_file(path, root or path.parent)
    if isinstance(content, LabelledFile):
        if content.kind != "paths":
            _require_no_other_root(path, root)
        return Own(with_synsets(content.manifest()), content)
    if root is None and content.root is not None:
        root = (path.parent / Path(content.root).expanduser()).resolve()
    return Own(content, root)


def read_file(path: Path, image_root: Path) -> LabelledFile | Manifest:
    suffix = existing_file(path).suffix.lower()
    if suffix == ".npz":
        return npz.read_labelled(path)
    if suffix in (".csv", ".tsv"):
        content = read_table(path, image_root)
        if isinstance(content, list):
            return from_lines(path, [(row.line, row[0]) for row in content])
        return with_synsets(content) if isinstance(content, Manifest) else content
    if suffix == ".json":
        fields = read_json(path)
        if not isinstance(fields, dict):
            fields = {"classes": fields}
        return with_synsets(parse_manifest({"name": path.stem} | fields, path))
    if suffix in _TEXT_SUFFIXES:
        return read_class_list(path)
    raise InputError(
        f"{path}: a {suffix} file is not read as a data set. Give a folder (unpack an archive "
        "first), a .csv or .npz file, a .json manifest or a .txt list of classes."
    )


def _require_no_other_root(path: Path, root: Path | None) -> None:
    if root not in (None, path, path.parent):
        raise InputError(
            f"--dataset {path} holds the data itself, but --root names {root}. Leave --root out; "
            "if the data has moved, give its new place as --dataset."
        )
