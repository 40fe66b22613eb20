"""The cache of decoded images: one flat uint8 file a split, written once and then only read."""

import errno
import hashlib
import os
import shutil
import uuid
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from rich.filesize import decimal

from ..cache import using_entry
from ..errors import DiskFullError, InputError
from ..files import locked, write_text
from ..progress import log, progress_bar
from .dataset import Split, count_copies
from .manifest import Manifest
from .source import TEST, TRAIN, FixedSplit, RawImage, Source, decode, longer_side

_LARGEST_DEFAULT_SIDE = 64
_CHUNK = 32  # images that a thread decodes at a time
# These say nothing about the image, so the cache must not remember it as unreadable.
_PASSING_FAULTS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENFILE)

_VERSION = 1  # part of every key: raise it when the same files would decode to other bytes
_INDEX = "index.json"


class _Pixels(NamedTuple):
    stored: bytes
    fingerprinted: bytes


class Decoded(BaseModel):
    """A cache entry's index."""

    source: str  # for people who look through the cache
    side: int
    counts: dict[str, int]
    fingerprint: str
    split_made: bool
    unreadable: list[str]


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


def stored(
    source: Source, manifest: Manifest, *, side: int | None, skip_unreadable: bool
) -> tuple[Split, Split, str]:
    """The training split, the test split and their fingerprint, decoded unless they are cached."""
    key, count = _survey(source, manifest, side)
    with using_entry("images", key) as entry:
        found = _open(entry)
        if found is None:
            work = f"decoding {source.location}"
            entry.parent.mkdir(parents=True, exist_ok=True)
            with locked(entry.parent, name=f"{key}.lock", waiting_for=work) as alone:
                found = _open(entry) or _build(entry, source, manifest, count, side, alone=alone)
    decoded, train, test = found
    if decoded.unreadable and not skip_unreadable:
        raise _unreadable_error(source, decoded.unreadable)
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


def _decode_all(
    source: Source, classes: Sequence[str], entry: Path, *, count: int, side: int | None
) -> Decoded:
    """Write each split's pixels and labels into `entry`. Samples of other classes are left out."""
    ids = {name: position for position, name in enumerate(classes)}
    samples: Iterator[RawImage] = (sample for sample in source.samples() if sample.label in ids)
    first = list(islice(samples, 100))
    side = side or _typical_side(first)
    stored_side = source.stored_as[0] if source.stored_as else side
    _announce(source, entry, count, stored_side)

    labels = {split: array("q") for split in (TRAIN, TEST)}
    digests = {split: hashlib.sha256() for split in labels}
    fixed_split, split_made, unreadable = FixedSplit(), False, []
    with ExitStack() as stack:
        advance = stack.enter_context(progress_bar("Decoding images", count))
        files = {s: stack.enter_context((entry / f"{s}.pixels").open("wb")) for s in labels}
        for sample, pixels in _in_parallel(chain(first, samples), side, source):
            advance(1)
            if isinstance(pixels, str):
                unreadable.append(pixels)
                continue
            split = sample.split or fixed_split.assign(sample.label)
            split_made |= sample.split is None
            files[split].write(pixels.stored)
            digests[split].update(pixels.fingerprinted)
            labels[split].append(ids[sample.label])
        for split, file in files.items():
            file.flush()
            os.fsync(file.fileno())
            label_bytes = np.array(labels[split], "<i8").tobytes()
            (entry / f"{split}.labels").write_bytes(label_bytes)
            digests[split].update(label_bytes)

    content = repr((tuple(classes), side, [digest.hexdigest() for digest in digests.values()]))
    return Decoded(
        source=ascii(str(source.location)),
        side=stored_side,
        counts={split: len(labels[split]) for split in labels},
        fingerprint=hashlib.sha256(content.encode()).hexdigest()[:32],
        split_made=split_made,
        unreadable=unreadable,
    )


def _unreadable_error(source: Source, unreadable: Sequence[str]) -> InputError:
    more = f"\n  and {len(unreadable) - 10} more" if len(unreadable) > 10 else ""
    listed = "\n  ".join(unreadable[:10]) + more
    return InputError(
        f"{source.location}: some images cannot be read. Replace them, or pass --skip-unreadable "
        f"to go on without them:\n  {listed}"
    )


def _typical_side(samples: Iterable[RawImage]) -> int:
    sides = []
    for sample in samples:
        with suppress(Exception):  # decoding will name it
            sides.append(longer_side(sample))
    return min(median_low(sides or [_LARGEST_DEFAULT_SIDE]), _LARGEST_DEFAULT_SIDE)


def _announce(source: Source, entry: Path, count: int, side: int) -> None:
    needed, free = count * side * side * 3, shutil.disk_usage(entry).free
    if needed > free:
        raise DiskFullError(
            f"{source.location}: decoded at {side} pixels it takes {decimal(needed)}, and "
            f"{entry.parent} has {decimal(free)} free. Set CLASSORDER_CACHE to a folder with room."
        )
    log.info(
        "Decoding %s once, at %d pixels: about %s in %s.",
        source.location,
        side,
        decimal(needed),
        entry.parent,
    )


def _in_parallel(
    samples: Iterator[RawImage], side: int, source: Source
) -> Iterator[tuple[RawImage, _Pixels | str]]:
    """Each sample, in order, with its pixels or the reason why it has none.

    Threads do, because Pillow releases the interpreter lock while it decodes and resizes.
    """
    # On a cluster, the cores of this job are fewer than the machine's.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = cores or 1
    pending: deque[Future[list[tuple[RawImage, _Pixels | str]]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        while chunk := list(islice(samples, _CHUNK)):
            pending.append(pool.submit(_decode_chunk, chunk, side, source))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _decode_chunk(
    samples: list[RawImage], side: int, source: Source
) -> list[tuple[RawImage, _Pixels | str]]:
    results: list[tuple[RawImage, _Pixels | str]] = []
    for sample in samples:
        try:
            stored = plain = decode(sample, side, source.keep_aspect)
            if other := source.stored_as:
                stored = decode(sample, other[0], source.keep_aspect, other[1])
            results.append((sample, _Pixels(stored, plain)))
        except MemoryError:
            raise
        except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
            cause = getattr(error, "strerror", None) or str(error).partition(" file '")[0]
            if getattr(error, "errno", None) in _PASSING_FAULTS:
                raise InputError(f"{sample.image}: cannot be read ({cause}). Try again.") from error
            report = f"{sample.image} ({cause})".encode(errors="backslashreplace").decode()
            results.append((sample, report))
    return results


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
        decoded = _decode_all(source, manifest.classes, scratch, count=count, side=side)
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
