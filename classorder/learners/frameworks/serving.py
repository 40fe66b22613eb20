"""The study's images as plain .npy files, which any interpreter can map."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...cache import cache_folder
from ...datasets.dataset import Dataset
from ...datasets.manifest import Manifest, builtin_manifest
from ...files import header, locked, write_json, written_whole
from ...hashing import digest

_BLOCK = 256  # images in memory at a time
_NUMBERED = re.compile(r"n?\d{3,}[._-](\D.*)")  # 001.Black_footed_Albatross, n02085620-Chihuahua
_ID = re.compile(r"(class|label|category|id|[a-z])?[ _-]?\d+(\.0)?", re.IGNORECASE)


def serve(data: Dataset, classes: Collection[str]) -> Path:
    """The folder in the cache with these classes' samples, written on first use."""
    wanted = [label for label, name in enumerate(data.classes) if name in classes]
    folder = cache_folder() / "served" / digest((data.fingerprint, wanted))
    with locked(folder.parent, name=f"{folder.name}.lock", waiting_for="serving these images"):
        if (folder / "classes.json").exists():  # it is written last
            with suppress(OSError):
                os.utime(folder)  # `classorder cache --prune` goes by this
            return folder
        for name, split in (("train", data.train), ("test", data.test)):
            rows = np.flatnonzero(np.isin(split.labels, wanted))
            layout = {"descr": "|u1", "fortran_order": False}
            shape = (len(rows), *map(int, split.inputs.shape[1:]))
            with written_whole(folder / f"{name}.npy") as scratch, scratch.open("wb") as file:
                np.lib.format.write_array_header_1_0(file, layout | {"shape": shape})
                for start in range(0, len(rows), _BLOCK):
                    file.write(split.read(rows[start : start + _BLOCK]).tobytes())
            with (
                written_whole(folder / f"{name}-labels.npy") as scratch,
                scratch.open("wb") as file,
            ):
                np.save(file, split.labels[rows])
        write_json(folder / "classes.json", header("served") | {"classes": data.classes})
    return folder


def class_words(manifest: Manifest) -> dict[str, str | None]:
    """What a text prompt calls each class; None if only an id is known."""
    titles = builtin_manifest("imagenet-1k").titles | manifest.titles

    def words(name: str) -> str | None:
        if name in titles:
            return titles[name]
        if numbered := _NUMBERED.fullmatch(name):
            return numbered[1].replace("_", " ").lower()
        if synset := re.fullmatch(r"(.+)\.n\.\d+", name):
            return synset[1].replace("_", " ")
        return None if _ID.fullmatch(name) and not manifest.reader else name  # the digits have one

    return {name: words(name) for name in manifest.classes}
