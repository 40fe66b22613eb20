"""A user's file with one sample a row: what the CSV and .npz readers have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ...errors import InputError
from ...limits import check_classes
from ...progress import log
from ..manifest import Manifest, parse_manifest
from ..names import clean, in_label_order, loose, match_names
from ..source import TEST, TRAIN, Sample, Source
from .folders import TEST_NAMES, TRAIN_NAMES


@dataclass(frozen=True)
class LabelledFile:
    path: Path
    kind: Literal["paths", "images", "features"]
    labels: Sequence[str]
    splits: Sequence[str] | None  # as the file spells them
    values: Callable[[], Any]  # reads the rows' paths, images or features
    described: Mapping[str, Any] = field(default_factory=dict)  # manifest keys that it carries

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
        if len(set(map(loose, present))) < len(present):
            log.warning(
                "%s: labels that differ only in case or spacing are separate classes.", self.path
            )
        matched = match_names(manifest.classes, present, self.path)
        names = dict(zip(matched, manifest.classes, strict=True))
        splits = self._splits()
        return [
            (row, names[spellings[label]], split)
            for row, (label, split) in enumerate(zip(self.labels, splits, strict=True))
            if spellings[label] in names and split != ""
        ]

    def source(self, manifest: Manifest) -> Source:
        rows = self.rows(manifest)

        def samples() -> Iterator[Sample]:
            images = self.values()
            return (Sample(images[row], label, split) for row, label, split in rows)

        archives = [self.path] if self.kind == "images" else None
        return Source(self.path, samples, archives, count=len(rows))

    def _splits(self) -> Sequence[str | None]:
        """TRAIN or TEST for each row, "" for a validation row beside a test split, or None."""
        if self.splits is None:
            return [None] * len(self.labels)
        words = [word.strip().lower() for word in self.splits]
        for row, word in enumerate(words):
            if word not in TRAIN_NAMES + TEST_NAMES:
                raise InputError(
                    f"{self.path}: sample {row + 1} has the split {self.splits[row]!r}. "
                    "Use train, test or val."
                )
        found = set(words)
        held_out = [word for word in TEST_NAMES if word in found]
        if not held_out:
            return [None] * len(words)
        tested = {word for word in held_out if word.startswith("test")} or set(held_out)
        if len(tested) < len(held_out):
            log.info("%s: testing on the test rows; the validation rows are not used.", self.path)
        return [TRAIN if w in TRAIN_NAMES else TEST if w in tested else "" for w in words]
