"""Decoding a whole source into one cache entry, on all cores and in bounded memory."""

import errno
import hashlib
import os
import shutil
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from ..errors import DiskFullError, InputError, some
from ..progress import log, progress_bar
from .dataset import Split
from .images import decode, longer_side
from .source import TEST, TRAIN, FixedSplit, Sample, Source

_LARGEST_DEFAULT_SIDE = 64
_CHUNK = 32  # images that a thread decodes at a time
# These say nothing about the image, so the cache must not remember it as unreadable.
_PASSING_FAULTS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENFILE)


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


def decode_all(
    source: Source, classes: Sequence[str], entry: Path, *, count: int, side: int | None
) -> Decoded:
    """Write each split's pixels and labels into `entry`. Samples of other classes are left out."""
    ids = {name: position for position, name in enumerate(classes)}
    samples: Iterator[Sample] = (sample for sample in source.samples() if sample.label in ids)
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


def unreadable_error(source: Source, unreadable: Sequence[str]) -> InputError:
    more = f"\n  and {len(unreadable) - 10} more" if len(unreadable) > 10 else ""
    listed = "\n  ".join(unreadable[:10]) + more
    return InputError(
        f"{source.location}: some images cannot be read. Replace them, or pass --skip-unreadable "
        f"to go on without them:\n  {listed}"
    )


def require_every_class(source: object, classes: Sequence[str], **splits: Split) -> None:
    for word, split in splits.items():
        labels = split.labels
        absent = np.flatnonzero(np.bincount(labels, minlength=len(classes)) == 0).tolist()
        if absent:
            raise InputError(
                f"{source}: no {word} sample of {some(classes[i] for i in absent)}. Every class "
                "needs at least one sample in each split: add some, or leave the class out."
            )


def _typical_side(samples: Iterable[Sample]) -> int:
    sides = []
    for sample in samples:
        with suppress(Exception):  # decoding will name it
            sides.append(longer_side(sample))
    return min(median_low(sides or [_LARGEST_DEFAULT_SIDE]), _LARGEST_DEFAULT_SIDE)


def _announce(source: Source, entry: Path, count: int, side: int) -> None:
    needed, free = count * side * side * 3, shutil.disk_usage(entry).free
    if needed > free:
        raise DiskFullError(
            f"{source.location}: decoded at {side} pixels it takes {_size(needed)}, and "
            f"{entry.parent} has {_size(free)} free. Set CLASSORDER_CACHE to a folder with room."
        )
    log.info(
        "Decoding %s once, at %d pixels: about %s in %s.",
        source.location,
        side,
        _size(needed),
        entry.parent,
    )


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def _in_parallel(
    samples: Iterator[Sample], side: int, source: Source
) -> Iterator[tuple[Sample, _Pixels | str]]:
    """Each sample, in order, with its pixels or the reason why it has none.

    Threads do, because Pillow releases the interpreter lock while it decodes and resizes.
    """
    # On a cluster, the cores of this job are fewer than the machine's.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = cores or 1
    pending: deque[Future[list[tuple[Sample, _Pixels | str]]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        while chunk := list(islice(samples, _CHUNK)):
            pending.append(pool.submit(_decode_chunk, chunk, side, source))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _decode_chunk(
    samples: list[Sample], side: int, source: Source
) -> list[tuple[Sample, _Pixels | str]]:
    results: list[tuple[Sample, _Pixels | str]] = []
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
