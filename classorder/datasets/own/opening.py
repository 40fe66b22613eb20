"""A user's own data: which kind a path is, its manifest, and lists of classes or images."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import ValidationError

from ...errors import InputError, invalid, some
from ...files import check_header, existing_file, read_json
from ...limits import MAX_TEXT_BYTES
from ...progress import warn_once
from ...tables import TABLE_SUFFIXES, TableRow, heading_key, parse_rows, table_text
from ..dataset import DatasetRef
from ..manifest import Choices, Columns, Manifest, builtin_manifest, parse_manifest
from ..names import require_names, unnumbered
from ..source import SPLIT_NAMES, SUFFIXES, TEST, TRAIN, VAL
from . import folders, npz
from .data_table import CLASS_HEADINGS, read_data_table
from .folders import subfolders
from .labelled import LabelledFile, joined

_TEXT_SUFFIXES = ("", ".txt", ".text", ".lst", ".list", ".names", ".labels")

_SYNSET_ID = re.compile(r"(n\d{8})(?:[\s,;:]+(.*))?", re.IGNORECASE)
_SYNSET_NAME = re.compile(r"\S+\.n\.\d\d")

_IMAGE_END = re.compile(
    rf"""({"|".join(map(re.escape, SUFFIXES))})"?(?= *[\t,;|]|$| )""", re.IGNORECASE
)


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
        return Own(_with_synsets(content), root)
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
    return Own(_with_synsets(parse_manifest(fields, path)), root)


def _manifest_of(samples: Path | LabelledFile) -> Manifest:
    if isinstance(samples, LabelledFile):
        return _with_synsets(samples.manifest())
    fields = {"name": samples.name, "classes": folders.class_names(samples)}
    return _with_synsets(parse_manifest(fields, samples))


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
    rows = _image_list(path, text, root or path.parent)
    if rows is None and suffix in _TEXT_SUFFIXES:
        existing_file(path, MAX_TEXT_BYTES)
        lines = enumerate(map(str.strip, text.split("\n")), 1)
        return _read_class_list(
            path, [TableRow([line], number) for number, line in lines if line], root
        )
    if rows is None:
        rows = parse_rows(text, path)
        if max(map(len, rows)) == 2 and unnumbered([" ".join(row) for row in rows]):
            rows = [TableRow([" ".join(row)], row.line) for row in rows]
    if max(map(len, rows)) == 1:
        return _read_class_list(path, rows, root)
    return read_data_table(path, rows, root or path.parent, columns, embeddings=embeddings)


def _require_no_other_root(path: Path, root: Path | None) -> None:
    if root not in (None, path, path.parent):
        raise InputError(
            f"--dataset {path} holds the data itself, but --root names {root}. Leave --root out; "
            "if the data has moved, give its new place as --dataset."
        )


def _read_class_list(path: Path, rows: Sequence[TableRow], root: Path | None) -> Manifest:
    """One class a row. A synset id may be followed by a title, as in ImageNet's own lists."""
    numbered = _without_title(path, [(r.line, r[0]) for r in rows if not r[0].startswith("#")])
    lines = [text for _, text in numbered]
    # A folder of that very name shows that the number belongs to it.
    if (names := unnumbered(lines)) and not (root and _has_folder(root, lines[0])):
        warn_once(
            f"{path}: its lines are numbered, so the first class is {names[0]!r}. To keep the "
            "numbers in the names, write a JSON list."
        )
        lines = names
    first: dict[str, int] = {}
    for (number, _), line in zip(numbered, lines, strict=True):
        if first.setdefault(line, number) != number:
            raise InputError(
                f"{path}: lists {line!r} more than once, on lines {first[line]} and {number}. "
                "Give each class a name of its own."
            )
    ids = [match for line in lines if (match := _SYNSET_ID.fullmatch(line))]
    titles = {match[1].lower(): match[2] for match in ids if match[2]}
    if len(ids) * 2 <= len(lines):
        if len(lines) == 1 and "," in lines[0]:
            raise InputError(f"{path}: needs one class on each line. Name a JSON list .json.")
        require_names(lines, path)
        return parse_manifest({"name": path.stem, "classes": lines}, path)
    if others := [line for line in lines if not _SYNSET_ID.fullmatch(line)]:
        raise InputError(
            f"{path}: lists synset ids, but also {some(others)}. An id is an n and eight digits; "
            "start a title or a comment with #."
        )
    classes = [match[1].lower() for match in ids]
    return parse_manifest({"name": path.stem, "classes": classes, "titles": titles}, path)


def _with_synsets(manifest: Manifest) -> Manifest:
    """Classes named by synset are their own synsets. ImageNet's come with their hypernyms."""
    names = manifest.classes
    if manifest.synsets or manifest.hypernyms:
        return manifest
    if not all(re.fullmatch(r"n\d{8}", name) or _SYNSET_NAME.fullmatch(name) for name in names):
        return manifest
    imagenet = builtin_manifest("imagenet-1k")
    if not imagenet.synsets.keys() >= set(names):
        return manifest.model_copy(update={"synsets": {name: name for name in names}})
    known = {
        "titles": {name: imagenet.titles[name] for name in names} | manifest.titles,
        "synsets": {name: imagenet.synsets[name] for name in names},
        "hypernyms": imagenet.hypernyms,
    }
    return manifest.model_copy(update=known)


def _image_list(path: Path, text: str, base: Path) -> list[TableRow] | None:
    """The rows, if most of the first lines name an image."""
    top = [line for line in text.split("\n", 50)[:50] if line.strip(' \t,;|"')]
    if sum(bool(_IMAGE_END.search(line)) for line in top) * 2 <= len(top):
        return None
    if sum(bool(re.search(r"[\t,;|]", line)) for line in top) * 2 > len(top):
        return parse_rows(text, path)

    rows: list[TableRow] = []
    by_folder: list[str] = []
    started = False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        end = _IMAGE_END.search(line)
        if not line or line.startswith("# "):
            continue
        if end is None and not started:  # a title, or the header
            is_header = any(heading_key(word) in CLASS_HEADINGS for word in line.split())
            rows = [TableRow(line.split(), number)] if is_header else []
            continue
        started = True
        if end is None:
            raise InputError(f"{path}, line {number}: needs an image file, a space and its label.")
        image, words = line[: end.end()].strip('"'), line[end.end() :].split()
        if not words and (" " not in image or os.path.exists(base / image)):  # noqa: PTH110
            by_folder.append(PureWindowsPath(image).parent.name)  # it takes either slash
            rows.append(TableRow([image, by_folder[-1]], number))
        elif not words:  # the label comes first
            rows.append(TableRow(image.split(maxsplit=1), number))
        elif words[0].isdecimal() or words[-1].lower() in SPLIT_NAMES:
            rows.append(TableRow([image, *words], number))
        else:  # a name may hold spaces
            rows.append(TableRow([image, " ".join(words).strip('"')], number))
    if by_folder:
        if len(by_folder) < len(rows) or not folders.can_be_classes(by_folder):
            raise InputError(f"{path}: every line needs an image file, a space and its label.")
        warn_once(f"{path}: has no labels, so each image's folder names its class.")
    return rows


def _has_folder(root: Path, name: str) -> bool:
    return root.is_dir() and any(os.path.isdir(place / name) for place in (root, *subfolders(root)))  # noqa: PTH112 (a line may be too long for a name)


def _without_title(path: Path, lines: Sequence[tuple[int, str]]) -> Sequence[tuple[int, str]]:
    """Taking a title for a class, or a class for a title, would shift every label id."""
    texts = [text for _, text in lines]
    gaps = [place for place in range(1, len(lines)) if lines[place][0] > lines[place - 1][0] + 1]
    for place, text in enumerate(texts[:5]):
        if heading_key(text) in CLASS_HEADINGS or text.endswith(":"):
            is_below_a_title = place == 1 and 1 in gaps and 2 not in gaps  # set apart from it alone
            if place == 0 or is_below_a_title:
                return lines[place + 1 :]
            raise InputError(
                f"{path}: {some(texts[: place + 1])} may be classes, or a title and a heading. "
                "Start a title with #, or give the classes as a .json list."
            )
    if len(gaps) == 1 and gaps[0] <= 2 < len(lines) - gaps[0]:
        raise InputError(
            f"{path}: {texts[0]!r} stands apart from the other lines. If it is a title, start it "
            "with #; if it is a class, remove the empty line below."
        )
    return lines
