"""The cache of embeddings: one flat float32 file a split, which grows block by block."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..datasets.dataset import Split
from ..datasets.store import StoredSplit, cache_folder
from ..errors import InputError
from ..files import header, locked, read_json, unwritable, write_json
from ..progress import log, progress_bar, warn_once

BLOCK = 256  # images: what an interruption can lose
_INDEX = "index.json"

Embed = Callable[[NDArray[Any]], NDArray[np.float32]]


def stored_embeddings(
    split: Split, key: str, about: Mapping[str, Any], start: Callable[[], tuple[Embed, int]]
) -> Split:
    """The split's embeddings, computed as far as they are not cached under `key`.

    `start` gives the function that embeds, and its width. It is called only if there is work.
    """
    entry, count = cache_folder() / "embeddings" / key, len(split.labels)
    try:
        width, done = _progress(entry)
        if not width or done < count:
            with locked(entry.parent, name=f"{key}.lock", waiting_for="embedding these images"):
                width, done = _progress(entry)
                if not width or done < count:
                    embed, width = start()
                    index = header("embedding-cache") | {**about, "count": count, "width": width}
                    _extend(entry, index, split, embed, done)
    except OSError as error:
        remedy = "Set CLASSORDER_CACHE to a folder that has room."
        raise unwritable(entry.parent, error, remedy) from error
    with suppress(OSError):  # `classorder cache` shows when it was last used
        os.utime(entry)
    if about.get("device") == "cuda" and may_be_tf32(read_json(entry / _INDEX)):
        warn_once(
            f"An earlier classorder made the cached embeddings by {about['backbone']}, in TF32 if "
            "it used a card. 'classorder cache --prune embeddings' has them made again in float32."
        )
    if not count:
        return Split(np.empty((0, width), np.float32), split.labels)
    file = entry / "vectors"
    return StoredSplit(np.memmap(file, "<f4", "r", shape=(count, width)), split.labels, file)


def may_be_tf32(index: Mapping[str, Any]) -> bool:
    """Entries name their device since float32 on CUDA is no longer rounded to TF32."""
    return "device" not in index and index.get("precision") != "bfloat16"


def _progress(entry: Path) -> tuple[int, int]:
    """The width and the number of whole rows; zeros if the entry is absent or damaged."""
    try:
        width = int(read_json(entry / _INDEX)["width"])
        return width, (entry / "vectors").stat().st_size // (4 * width)
    except (OSError, ValueError, LookupError, TypeError, ZeroDivisionError):
        return 0, 0


def _extend(entry: Path, index: dict[str, Any], split: Split, embed: Embed, done: int) -> None:
    count, done = index["count"], done - done % BLOCK  # the same batches as in one go
    what = f"{count:,} {index['split']} images with {index['backbone']}"
    log.info("Embedding %s%s.", what, f", resuming after {done:,}" if done else "")
    entry.mkdir(exist_ok=True)
    (entry / "vectors").touch()
    if not done:  # rows of unknown making must not be vouched for
        write_json(entry / _INDEX, index)
    # Written in place and in order: without locks, two processes write the same bytes.
    with (entry / "vectors").open("r+b") as file, progress_bar("Embedding", count) as advance:
        file.seek(4 * index["width"] * done)
        advance(done)
        for first in range(done, count, BLOCK):
            vectors = embed(split.read(np.arange(first, min(first + BLOCK, count))))
            if not np.isfinite(vectors).all():
                raise InputError(f"{index['backbone']}: gives NaN or infinity. Check its weights.")
            file.write(vectors.astype("<f4").tobytes())
            file.flush()
            os.fsync(file.fileno())
            advance(len(vectors))
