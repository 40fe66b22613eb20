"""mini-ImageNet as few-shot class-incremental papers split it: 500 and 100 images a class."""

import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from ...errors import InputError, some
from ...tables import read_rows
from ..manifest import Manifest
from ..own import folders
from ..source import TEST, TRAIN, Sample, Source
from .annotations import as_downloaded


def full(folder: Path, manifest: Manifest) -> Source | None:
    lists = {split: folder / "split" / f"{split}.csv" for split in (TRAIN, TEST)}
    if not lists[TRAIN].is_file():
        source = folders.split_source(folder, manifest)
        # ImageNet itself has folders of the same names, with other images in them.
        first = next(iter(source.samples()), None) if source else None
        return source if first and not re.match(r"n\d{8}_", Path(first.image).name) else None
    samples = []
    for split, path in lists.items():
        with as_downloaded(path):
            rows = read_rows(path)[1:]
            samples += [Sample(str(folder / "images" / file), wnid, split) for file, wnid in rows]
    return Source(folder, lambda: samples)


def few_shot(folder: Path, manifest: Manifest) -> Source | None:
    """The last 40 classes keep only the five training images that Tao et al. 2020 fixed."""
    source = full(folder, manifest)
    if source is None:
        return None
    listed = (files("classorder.manifests") / "mini-imagenet-shots.txt").read_text().split()
    shots = {name for name in listed if name[:9] in manifest.classes}
    novel = {name[:9] for name in shots}

    def samples() -> Iterator[Sample]:
        missing = set(shots)
        for sample in source.samples():
            if sample.split == TRAIN and sample.label in novel:
                if Path(sample.image).name not in shots:
                    continue
                missing.discard(Path(sample.image).name)
            yield sample
        if missing:
            raise InputError(
                f"{folder}: the training split lacks the few-shot images {some(sorted(missing))}. "
                "Use a copy with the original file names, or the data set mini-imagenet-full."
            )

    return replace(source, samples=samples)
