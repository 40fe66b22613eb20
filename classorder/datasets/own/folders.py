"""A folder for each class: in train/ and test/ (or val/), or with no split."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError, some, suggest
from ...limits import check_classes
from ...progress import log
from ..images import SUFFIXES
from ..manifest import Manifest
from ..names import clean, loose, match_names
from ..source import TEST, TRAIN, Sample, Source

# In order of preference. He et al.'s copies of ImageNet and iNaturalist end in _classified.
TRAIN_NAMES = ("train", "training", "train_classified", "train_mini")
TEST_NAMES = ("test", "testing", "val", "valid", "validation", "val_classified")
_STRAY = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "lost+found")


def class_names(folder: Path) -> list[str]:
    """The classes of a user's folder, in torchvision's order."""
    splits = _splits(folder)
    train = splits.get(TRAIN) or splits[None]
    names = list(class_folders(train))
    if all(name.lower() in TRAIN_NAMES + TEST_NAMES for name in names):
        raise InputError(
            f"{train}: has no class folders. Put the images in <class>/, or in train/<class>/ "
            "and test/<class>/."
        )
    check_classes(len(names), train)
    if TEST in splits:
        match_names(class_folders(splits[TEST]), names, f"{splits[TEST]} (against {train.name}/)")
    return names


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
            read = " and ".join(f"{parent.name}/" for parent in splits.values())
            log.info("%s: reading %s, and not %s.", folder, read, some(unused))
        if TEST not in splits:
            splits = {None: splits[TRAIN]}

    def samples() -> Iterator[Sample]:
        for split, parent in splits.items():
            yield from class_samples(parent, manifest, split)

    return Source(folder, samples)


def class_samples(parent: Path, manifest: Manifest, split: str | None) -> Iterator[Sample]:
    """The images of the manifest's classes, from their folders in `parent`."""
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
            yield Sample(file, name, split)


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
        elif entry.name.lower().endswith(SUFFIXES):
            yield entry.path


def _splits(folder: Path) -> dict[str | None, Path]:
    inside = {child.name.lower(): child for child in subfolders(folder)}
    train = next((inside[name] for name in TRAIN_NAMES if name in inside), None)
    # 'train' is also a class of CIFAR-100. As a split, it holds folders.
    if train is None or not subfolders(train):
        # Unpacking an archive often adds a folder around the data.
        wrapped = [child for child in inside.values() if len(inside) == 1 and subfolders(child)]
        return _splits(wrapped[0]) if wrapped else {None: folder}
    tests = [inside[name] for name in TEST_NAMES if name in inside]
    test = next((test for test in tests if subfolders(test)), None)
    return {TRAIN: train} if test is None else {TRAIN: train, TEST: test}


def subfolders(parent: Path) -> list[Path]:
    return [parent / name for name in sorted(e.name for e in _entries(parent) if e.is_dir())]


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [e for e in entries if e.name[0] != "." and e.name.lower() not in _STRAY]
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed ({error.strerror}).") from error
