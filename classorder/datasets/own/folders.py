"""A folder for each class: in train/ and test/ (or val/), or with no split."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from ...errors import InputError, some, suggest
from ...limits import check_classes
from ...progress import log, warn_once
from ...tables import read_rows
from ..manifest import Manifest
from ..names import clean, loose, match_names
from ..source import SPLIT_NAMES, TEST, TRAIN, VAL, RawImage, Source, is_image_name
from .labelled import LabelledFile

_STRAY = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "lost+found")


def class_names(folder: Path) -> list[str]:
    """The classes of a user's folder, in torchvision's order."""
    splits = _splits(folder)
    train = splits.get(TRAIN) or splits[None]
    found = class_folders(train)
    names = list(found)
    if not can_be_classes(names, least=1 if TRAIN in splits else 2):
        raise InputError(
            f"{train}: has no class folders. Put the images in <class>/, or in train/<class>/ "
            "and test/<class>/; or give the table or list that labels them as --dataset."
        )
    check_classes(len(names), train)
    if empty := [name for name, path in found.items() if not _has_image(path)]:
        raise InputError(
            f"{train}: has no images in {some(empty)}, so its folders are not classes. Give the "
            "folder that holds one for each class; or remove these, or add their images."
        )
    _notice_recurring(folder, splits)
    if TEST in splits and not _annotations(splits[TEST]):
        match_names(class_folders(splits[TEST]), names, f"{splits[TEST]} (against {train.name}/)")
    return names


def can_be_classes(names: Sequence[str], least: int = 2) -> bool:
    """Whether these folders tell classes apart, and do not only hold all images or a split."""
    return all(names) and len(set(names)) >= least and bool(set(map(loose, names)) - {*SPLIT_NAMES})


def split_source(folder: Path, manifest: Manifest) -> Source | None:
    """A benchmark that was sorted into class folders, if this folder holds it and its split."""
    splits = _splits(folder)
    if TEST not in splits or splits[TRAIN].parent != folder:
        return None
    present = {loose(name) for name in class_folders(splits[TRAIN])}
    return None if present.isdisjoint(map(loose, manifest.classes)) else source(folder, manifest)


def source(folder: Path, manifest: Manifest) -> Source:
    splits = _splits(folder)
    if TRAIN in splits:
        beside = subfolders(splits[TRAIN].parent)
        if unused := [other.name for other in beside if other not in splits.values()]:
            read = ", ".join(f"{parent.name}/" for parent in splits.values())
            log.info("%s: reading %s, and not %s.", folder, read, some(unused))
        if TEST not in splits:
            splits = {None: splits[TRAIN]}
    val = splits.pop(VAL, None)

    def samples(parents: dict[str | None, Path]) -> Iterator[RawImage]:
        return chain.from_iterable(class_samples(p, manifest, s) for s, p in parents.items())

    own_val = Source(val, lambda: samples({TEST: val})) if val else None
    return Source(folder, lambda: samples(splits), val=own_val)


def listed(folder: Path, part: str) -> LabelledFile:
    """The images in part/<class>/ or, if there is no such part, in <class>/part/."""
    if (folder / part).is_dir():
        found = class_folders(folder / part)
    else:
        inner = {name: top / part for name, top in class_folders(folder).items()}
        found = {name: path for name, path in inner.items() if path.is_dir()}
    if not found:
        advice = suggest(part, (entry.name for entry in _entries(folder)))
        raise InputError(
            f"{folder / part}: is neither a file nor a folder of class folders.{advice} Correct "
            "the manifest's splits."
        )
    images = {image: name for name, path in found.items() for image in image_files(path)}
    described = {"classes": list(found)}
    return LabelledFile(
        folder / part, "paths", [*images.values()], None, lambda: [*images], described
    )


def class_samples(parent: Path, manifest: Manifest, split: str | None) -> Iterator[RawImage]:
    """The images of the manifest's classes, from their folders in `parent`."""
    if notes := _annotations(parent):
        yield from _annotated_samples(notes, manifest, split)
        return
    found = class_folders(parent)
    spellings = {loose(name) for name in found}
    if missing := [name for name in manifest.classes if loose(name) not in spellings]:
        raise InputError(
            f"{parent}: has no folder for {some(missing)}.{suggest(missing[0], found)} Every class "
            "needs images in each split: add them, or leave the class out."
        )
    matched = match_names(manifest.classes, found, parent)
    if len(set(matched)) < len(matched):
        shared = next(name for name in matched if matched.count(name) > 1)
        raise InputError(f"{found[shared]}: fits two classes. Give each class its own folder.")
    for name, spelling in zip(manifest.classes, matched, strict=True):
        for file in image_files(found[spelling]):
            yield RawImage(file, name, split)


def class_folders(parent: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for folder in subfolders(parent):
        if found.setdefault(clean(folder.name), folder) != folder:
            raise InputError(f"{parent}: has two folders for {clean(folder.name)!r}. Merge them.")
    return found


def image_files(folder: Path | str) -> Iterator[str]:
    """Every image in and below a folder, in an order that no file system changes."""
    for entry in sorted(_entries(folder), key=lambda entry: clean(entry.name)):
        if entry.is_dir():
            yield from image_files(entry.path)
        elif is_image_name(entry.name):
            yield entry.path


def _has_image(folder: Path | str) -> bool:
    """It stops at the first, where `image_files` would list them all to sort them."""
    entries = _entries(folder)
    return any(_has_image(e.path) if e.is_dir() else is_image_name(e.name) for e in entries)


def _splits(folder: Path) -> dict[str | None, Path]:
    inside = {child.name.lower(): child for child in subfolders(folder)}
    named = [(split, inside[name]) for name, split in SPLIT_NAMES.items() if name in inside]
    train = next((path for split, path in named if split == TRAIN), None)
    # 'train' is also a class of CIFAR-100. As a split, it holds folders.
    if train is None or not subfolders(train):
        # Unpacking an archive often adds a folder around the data.
        wrapped = [child for child in inside.values() if len(inside) == 1 and subfolders(child)]
        return _splits(wrapped[0]) if wrapped else {None: folder}
    splits: dict[str | None, Path] = {TRAIN: train}
    for split, path in named:
        # One folder that is no class, such as test/images/, holds images without labels.
        below = [loose(child.name) for child in subfolders(path)]
        unlabelled = len(below) == 1 and below[0] not in map(loose, class_folders(train))
        if (below and not unlabelled) or _annotations(path):
            splits.setdefault(split, path)
    if VAL in splits and TEST not in splits:
        splits[TEST] = splits.pop(VAL)
    return splits


def _annotations(parent: Path) -> Path | None:
    """Tiny ImageNet's val/ has one folder of images, and a file that labels them."""
    notes = parent / f"{parent.name}_annotations.txt"
    is_flat = [child.name for child in subfolders(parent)] == ["images"]
    return notes if is_flat and notes.is_file() and _has_image(parent) else None


def _annotated_samples(notes: Path, manifest: Manifest, split: str | None) -> Iterator[RawImage]:
    classes = {loose(name): name for name in manifest.classes}
    for row in read_rows(notes):
        if len(row) < 2:
            raise InputError(f"{notes}, line {row.line}: needs an image, a tab and its class.")
        if name := classes.get(loose(row[1])):
            yield RawImage(str(notes.parent / "images" / row[0]), name, split)


def _notice_recurring(folder: Path, splits: dict[str | None, Path]) -> None:
    """Folders that all hold the same subfolders may be domains or splits, and not classes."""
    parent = splits.get(TRAIN) or splits[None]
    tops, shared = subfolders(parent), set[str]()
    for top in tops:
        names = {clean(child.name) for child in subfolders(top)}
        shared = names if top == tops[0] else shared & names
        if min(len(shared), len(tops)) < 2:
            return

    # Offer the manifest that the names suggest.
    def split_in(name: str) -> str:
        words = (SPLIT_NAMES.get(word) for word in re.split(r"[\W_]", name.lower()))
        return next(filter(None, words), TRAIN)

    if are_splits := all(name.lower() in SPLIT_NAMES for name in shared):
        folder, parts = parent, [(split_in(name), name) for name in sorted(shared)]
    else:
        parts = [
            (split or split_in(top.name), top.relative_to(folder).as_posix())
            for split, place in splits.items()
            for top in subfolders(place)
        ]
    chosen = {split: [part for other, part in parts if other == split] for split, _ in parts}
    manifest = json.dumps({"root": str(folder), "splits": chosen}, ensure_ascii=False)
    warn_once(
        f"{parent}: the {len(shared)} subfolders {some(sorted(shared))} recur under "
        f"{some(top.name for top in tops)}. Those {len(tops)} top folders are read as the classes. "
        f"To take the subfolders as the {'splits' if are_splits else 'classes'}, save {manifest} "
        "as a .json file, and give that as --dataset."
    )


def subfolders(parent: Path) -> list[Path]:
    return [parent / name for name in sorted(e.name for e in _entries(parent) if e.is_dir())]


def _entries(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from (e for e in entries if e.name[0] != "." and e.name.lower() not in _STRAY)
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed ({error.strerror}).") from error
