"""The cache of decoded images: one flat uint8 file a split, written once and then only read."""

import hashlib
import os
import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from ..errors import InputError
from ..files import locked, unwritable, write_text
from ..progress import log
from .dataset import Split
from .decoding import Decoded, decode_all, unreadable_error
from .duplicates import count_copies
from .manifest import Manifest
from .source import TEST, TRAIN, FixedSplit, Source

_VERSION = 1  # part of every key: raise it when the same files would decode to other bytes
_INDEX = "index.json"


@dataclass(frozen=True)
class StoredSplit(Split):
    file: Path

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        # Pages touched through the memory map would stay in this process's resident memory.
        batch = np.empty((len(rows), *self.inputs.shape[1:]), self.inputs.dtype)
        with self.file.open("rb", buffering=0) as file:
            for image, row in zip(batch, rows.tolist(), strict=True):
                file.seek(range(len(self.labels))[row] * image.nbytes)
                if file.readinto(image.data) != image.nbytes:
                    raise OSError(f"{self.file} was cut short while in use.")
        return batch


def cache_folder() -> Path:
    chosen = os.environ.get("CLASSORDER_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("classorder")


def stored(
    source: Source, manifest: Manifest, *, side: int | None, skip_unreadable: bool
) -> tuple[Split, Split, str]:
    """The training split, the test split and their fingerprint, decoded unless they are cached."""
    key, count = _survey(source, manifest, side)
    entry = cache_folder() / "images" / key
    try:
        found = _open(entry)
        if found is None:
            work = f"decoding {source.location}"
            entry.parent.mkdir(parents=True, exist_ok=True)
            with locked(entry.parent, name=f"{key}.lock", waiting_for=work) as alone:
                found = _open(entry) or _build(entry, source, manifest, count, side, alone=alone)
    except OSError as error:
        remedy = "Set CLASSORDER_CACHE to a folder that has room."
        raise unwritable(entry.parent, error, remedy) from error

    with suppress(OSError):
        os.utime(entry)  # the cache is pruned by last use
    decoded, train, test = found
    if decoded.unreadable and not skip_unreadable:
        raise unreadable_error(source, decoded.unreadable)
    if decoded.unreadable:
        listed = "\n  ".join(decoded.unreadable)
        log.warning("Going on without %d unreadable images:\n  %s", len(decoded.unreadable), listed)
    if decoded.split_made:
        log.warning(FixedSplit.NOTICE, source.location)
    return train, test, decoded.fingerprint


def stored_copies(train: Split, test: Split) -> int:
    """`count_copies` of a cache entry's splits. The entry keeps it, so they are read only once."""
    assert isinstance(test, StoredSplit)
    file = test.file.with_name("copies.txt")
    with suppress(OSError, ValueError):
        return int(file.read_text(encoding="utf-8"))
    copies = count_copies(test, train)
    with suppress(InputError):  # the cache may be someone else's, and read-only
        write_text(file, str(copies))
    return copies


def _survey(source: Source, manifest: Manifest, side: int | None) -> tuple[str, int]:
    """A key that changes with any source file, and the number of images."""
    digest = hashlib.sha256(repr((_VERSION, str(source.location), manifest.classes, side)).encode())
    if source.keep_aspect:
        digest.update(b"keep_aspect")
    if source.stored_as:
        digest.update(repr(source.stored_as).encode())
    if source.archives is not None:
        digest.update(repr([_stamp(str(file)) for file in source.archives]).encode())
        digest.update(source.reading.encode())
        return digest.hexdigest()[:32], source.count
    count = 0
    wanted = set(manifest.classes)
    for sample in source.samples():
        if sample.label in wanted:
            digest.update(repr((_stamp(sample.image), *sample[1:])).encode())
            count += 1
    return digest.hexdigest()[:32], count


def _stamp(file: str) -> tuple[object, ...]:
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path for each of a million files is slow)
    except (OSError, ValueError):
        return (file,)  # decoding will name it
    return file, status.st_size, status.st_mtime_ns, status.st_mode


def _build(
    entry: Path, source: Source, manifest: Manifest, count: int, side: int | None, *, alone: bool
) -> tuple[Decoded, Split, Split]:
    """Decode beside the entry and then rename, since some file systems cannot keep others out."""
    for left in entry.parent.glob(f"{entry.name}.*.partial") if alone else ():
        shutil.rmtree(left, ignore_errors=True)  # by a killed process
    scratch = entry.with_suffix(f".{uuid.uuid4().hex[:8]}.partial")
    scratch.mkdir()
    try:
        decoded = decode_all(source, manifest.classes, scratch, count=count, side=side)
        (scratch / _INDEX).write_text(decoded.model_dump_json(indent=1), encoding="utf-8")
        if entry.exists() and _open(entry) is None:
            log.warning("%s was damaged, and is now rebuilt.", entry)
            shutil.rmtree(entry, ignore_errors=True)
        with suppress(OSError):  # another process was first, with the same bytes
            scratch.rename(entry)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return decoded, _split(entry, TRAIN, decoded), _split(entry, TEST, decoded)


def _open(entry: Path) -> tuple[Decoded, Split, Split] | None:
    """The entry, or None if it is absent or damaged."""
    try:
        decoded = Decoded.model_validate_json((entry / _INDEX).read_bytes())
        return decoded, _split(entry, TRAIN, decoded), _split(entry, TEST, decoded)
    except (OSError, ValueError):
        return None


def _split(entry: Path, name: str, decoded: Decoded) -> Split:
    shape = (decoded.counts[name], decoded.side, decoded.side, 3)
    labels = np.fromfile(entry / f"{name}.labels", "<i8").reshape(shape[0]).astype(np.int64)
    if not len(labels):
        return Split(np.empty(shape, np.uint8), labels)
    file = entry / f"{name}.pixels"
    return StoredSplit(np.memmap(file, np.uint8, "r", shape=shape), labels, file)
