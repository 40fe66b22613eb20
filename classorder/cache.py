"""The cache folder: where it is, what it holds, and the removal of entries from it."""

import os
import shutil
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from .errors import InputError, unknown
from .files import locked, read_json, unwritable
from .progress import log

# The cache's folders. All but `python` are rebuilt when they are next needed.
KINDS = ("images", "embeddings", "served", "python")


@dataclass(frozen=True)
class Entry:
    kind: str
    path: Path
    bytes: int
    idle_days: float
    about: str

    @property
    def key(self) -> str:
        return self.path.name.partition(".")[0]


def cache_folder() -> Path:
    chosen = os.environ.get("CLASSORDER_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("classorder")


@contextmanager
def using_entry(kind: str, key: str) -> Iterator[Path]:
    """Its folder, to read or to build. The cache is pruned by last use, which is noted."""
    entry = cache_folder() / kind / key
    try:
        yield entry
    except OSError as error:
        remedy = "Set CLASSORDER_CACHE to a folder that has room."
        raise unwritable(entry.parent, error, remedy) from error
    with suppress(OSError):
        os.utime(entry)


def cache_entries(chosen: Collection[str] = ()) -> list[Entry]:
    """The latest used first. `chosen` narrows them to kinds, or to keys by their beginnings."""
    entries = []
    for kind in KINDS:
        for path in (cache_folder() / kind).glob("[0-9a-f]" * 32 + "*"):
            with suppress(OSError):  # another process has just removed it
                if path.suffix != ".lock":
                    entries.append(_entry(kind, path))
    for word in chosen:
        if word not in KINDS and not any(_is_meant(entry, word) for entry in entries):
            raise unknown("cache entry", word, [*KINDS, "a key that 'classorder cache' shows"])
    wanted = [e for e in entries if not chosen or any(_is_meant(e, word) for word in chosen)]
    return sorted(wanted, key=lambda entry: entry.idle_days)


def remove(entry: Entry) -> bool:
    """False if it is being written, or cannot be removed."""
    try:
        with locked(entry.path.parent, name=f"{entry.key}.lock"):
            if entry.path.is_dir() and not entry.path.is_symlink():
                shutil.rmtree(entry.path)
            else:
                entry.path.unlink()
    except (InputError, OSError) as error:
        log.warning("Keeping %s (%s)", entry.path, error)
        return False
    return True


def may_be_tf32(index: Mapping[str, Any]) -> bool:
    """Entries name their device since float32 on CUDA is no longer rounded to TF32."""
    return "device" not in index and index.get("precision") != "bfloat16"


def _is_meant(entry: Entry, word: str) -> bool:
    return word == entry.kind or (len(word) >= 4 and entry.key.startswith(word))


def _entry(kind: str, path: Path) -> Entry:
    size = sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
    idle = max(0.0, time.time() - path.stat().st_mtime) / 86_400
    try:
        about = _about(kind, path)
    except (InputError, OSError, LookupError, TypeError, AttributeError, ZeroDivisionError):
        about = "unfinished or damaged"
    return Entry(kind, path, size, idle, about)


def _about(kind: str, path: Path) -> str:
    if kind in ("served", "python"):
        return "data for a framework" if kind == "served" else "a copy of a torch Dataset"
    index = read_json(path / "index.json")
    if kind == "images":
        source = index["source"].strip("'\"")
        return f"{sum(index['counts'].values()):,} images of {source} at {index['side']} pixels"
    done, count = (path / "vectors").stat().st_size // (4 * index["width"]), index["count"]
    part = f"{done:,} of " if done < count else ""
    rounded = " in bfloat16" if index.get("precision") == "bfloat16" else ""
    rounded += ", in TF32 if made on CUDA" if may_be_tf32(index) else ""
    return (
        f"{part}{count:,} {index['split']} images of "
        f"{index['dataset']}, by {index['backbone']} at {index['pixels']} pixels{rounded}"
    )
