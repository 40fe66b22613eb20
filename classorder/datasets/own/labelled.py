"""A user's file with one sample a row: what tables and .npz files have in common."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...errors import InputError, some
from ...hashing import digest
from ...limits import check_classes
from ...progress import log
from ..manifest import Manifest, parse_manifest
from ..names import clean, in_label_order, lookalikes, loose, match_names
from ..source import SPLIT_NAMES, TEST, TRAIN, VAL, RawImage, Source

_UNUSED = "-"


@dataclass(frozen=True)
class LabelledFile:
    path: Path
    kind: Literal["paths", "images", "features"]
    labels: Sequence[str]
    splits: Sequence[str] | None  # as the file spells them
    values: Callable[[], Any]  # reads the rows' paths, images or features
    described: Mapping[str, Any] = field(default_factory=dict)  # manifest keys that it carries
    columns: Sequence[str] = ()  # the headings of a table's features
    parts: Sequence[Path] = ()  # the files that were joined into it
    saw_labels: bool = False  # embedded by a network that was trained on all the labels

    def manifest(self) -> Manifest:
        names = in_label_order(map(clean, set(self.labels)))
        check_classes(len(names), self.path)
        return parse_manifest(
            {"name": self.path.stem, "classes": names, **self.described}, self.path
        )

    def rows(self, manifest: Manifest) -> list[tuple[int, str, str | None]]:
        """The number, class and split of each row that belongs to the manifest's classes."""
        spellings = {label: clean(label) for label in set(self.labels)}
        present = sorted(set(spellings.values()))
        if alike := lookalikes(present):
            log.warning("%s: the labels %s are separate classes.", self.path, some(alike))
        matched = match_names(manifest.classes, present, self.path)
        names = dict(zip(matched, manifest.classes, strict=True))
        splits = self._splits()
        return [
            (row, names[spellings[label]], split)
            for row, (label, split) in enumerate(zip(self.labels, splits, strict=True))
            if spellings[label] in names and split != _UNUSED
        ]

    def source(self, manifest: Manifest) -> Source:
        def of(rows: list[tuple[int, str, str | None]]) -> Source:
            def samples() -> Iterator[RawImage]:
                images = self.values()
                return (RawImage(images[row], label, split) for row, label, split in rows)

            if self.kind == "paths":
                return Source(self.path, samples)
            archives = self.parts or [self.path]
            return Source(self.path, samples, archives, len(rows), reading=digest(repr(rows)))

        rows = self.rows(manifest)
        val: list[tuple[int, str, str | None]] = [
            (row, label, TEST) for row, label, split in rows if split == VAL
        ]
        return replace(of([row for row in rows if row[2] != VAL]), val=of(val) if val else None)

    def with_splits(self, chosen: Mapping[Any, Sequence[str]]) -> "LabelledFile":
        """With the split column's values assigned as a manifest says.

        The other rows are the training rows or, if those are named too, left out.
        """
        if self.splits is None:
            raise InputError(
                f"{self.path}: has no split column for the manifest's splits to choose from. Name "
                'it: "columns": {"split": HEADING}.'
            )
        split_of = {loose(value): split for split, values in chosen.items() for value in values}
        present = {value: loose(value) for value in self.splits}
        if absent := split_of.keys() - present.values():
            raise InputError(
                f"{self.path}: no row has the split {some(sorted(absent))}; they have "
                f"{some(present)}. Correct the manifest's splits."
            )
        rest = _UNUSED if TRAIN in chosen else TRAIN
        return replace(self, splits=[split_of.get(present[value], rest) for value in self.splits])

    def _splits(self) -> Sequence[str | None]:
        """Each row's split, or None where nothing is held out. Without test rows, val rows are."""
        if self.splits is None:
            return [None] * len(self.labels)
        known = SPLIT_NAMES | {_UNUSED: _UNUSED}
        splits = [known.get(word.strip().lower()) for word in self.splits]
        if None in splits:
            row = splits.index(None)
            raise InputError(
                f"{self.path}: sample {row + 1} has the split {self.splits[row]!r}. Use train, "
                'test or val, or assign the values in a manifest: "splits": {"test": VALUE}.'
            )
        stand_in: dict[str | None, str | None] = {}
        if TEST not in splits:
            stand_in = {VAL: TEST} if VAL in splits else {TRAIN: None}
        return [stand_in.get(split, split) for split in splits]


def joined(path: Path, parts: Sequence[tuple[str, LabelledFile]]) -> LabelledFile:
    """Several files as one. Each comes with the split that its rows belong to."""
    files = [file for _, file in parts]
    first = files[0]
    for file in files:
        if (file.kind, file.columns) != (first.kind, first.columns):
            raise InputError(
                f"{file.path}: has other columns or another kind of samples than {first.path}. "
                "Save every split the same way."
            )

    def values() -> Any:
        read = [file.values() for file in files]
        if first.kind == "paths":
            images = [image for part in read for image in part]
            if twice := [image for image, count in Counter(images).items() if count > 1]:
                raise InputError(
                    f"{path}: {some(twice, 1)} is in two of its parts, and could be both trained "
                    "and tested on. List each image once."
                )
            return images
        if len({part.shape[1:] for part in read}) > 1:
            raise InputError(f"{path}: its files hold samples of different shapes. Use one shape.")
        return np.concatenate(read)

    labels = [label for file in files for label in file.labels]
    splits = [split for split, file in parts for _ in file.labels]
    # What the first file says of the classes holds only if it knows them all.
    described = first.described if set(labels) == set(first.labels) else {}
    paths, kind, saw_labels = [file.path for file in files], first.kind, first.saw_labels
    return LabelledFile(path, kind, labels, splits, values, described, (), paths, saw_labels)
