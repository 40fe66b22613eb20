"""What a framework is given: a copy of its checkout's code, the images and the classes' words."""

import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from ...cache import using_entry
from ...datasets.dataset import Dataset
from ...datasets.manifest import Manifest, builtin_manifest
from ...errors import InputError
from ...files import header, locked, write_json, written_whole
from ...hashing import digest
from ..reads import code_paths, files_below

LAUNCHERS = Path(__file__).with_name("launchers")
PACKAGE = "classorder_launchers"  # their name inside the copy
_MAMMOTH_FILES = (("datasets/configs", ".yaml"), ("models/config", ".yaml"), ("models", ".txt.gz"))

_BLOCK = 256  # images in memory at a time
_NUMBERED = re.compile(r"n?\d{3,}[._-](\D.*)")  # 001.Black_footed_Albatross, n02085620-Chihuahua
_ID = re.compile(r"(class|label|category|id|[a-z])?[ _-]?\d+(\.0)?", re.IGNORECASE)


def code_files(checkout: Path, further: Sequence[str]) -> list[Path]:
    files = list(files_below(checkout, ".py"))
    for folder, suffix in _MAMMOTH_FILES:
        files += files_below(checkout / folder, suffix)
    for name in further:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"code: {name} must be a path inside the checkout, from its top.")
    for path in code_paths(further, checkout):
        files += [str(path)] if path.is_file() else files_below(path)
    return sorted(filter(Path.is_file, set(map(Path, files))))


@contextmanager
def copied(checkout: Path, files: Iterable[Path], copy: Path) -> Iterator[None]:
    """The checkout stays untouched. Afterwards `copy` holds only the framework's output."""
    shutil.rmtree(copy, ignore_errors=True)
    sources = {copy / file.relative_to(checkout): file for file in files}
    sources |= {copy / PACKAGE / file.name: file for file in LAUNCHERS.glob("*.py")}
    try:
        for target, source in sources.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        yield
    finally:
        for target in sources:
            target.unlink(missing_ok=True)
        for compiled in list(copy.rglob("__pycache__")):
            shutil.rmtree(compiled)
        for folder in sorted(copy.rglob("*/"), reverse=True):
            with suppress(OSError):  # it is not empty
                folder.rmdir()


def serve(data: Dataset, classes: Collection[str]) -> Path:
    """A folder in the cache with these classes' samples, as .npy files that any Python maps."""
    wanted = [label for label, name in enumerate(data.classes) if name in classes]
    key = digest((data.fingerprint, wanted))
    with (
        using_entry("served", key) as folder,
        locked(folder.parent, name=f"{key}.lock", waiting_for="serving these images"),
    ):
        if (folder / "classes.json").exists():  # it is written last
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
