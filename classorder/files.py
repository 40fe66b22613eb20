"""Reading and writing files: whole or not at all, versioned, and never running code."""

import _thread
import errno
import json
import math
import os
import re
import time
import tomllib
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .errors import DiskFullError, HeldError, InputError, Model, validated
from .limits import MAX_ARRAY_BYTES, MAX_NESTING, MAX_TEXT_BYTES, MAX_TOML_BYTES
from .progress import log
from .version import __version__

PathLike = str | os.PathLike[str]
Wait = Literal["yes", "if dead", "no"]

LEASE_SECONDS = 120  # NFS may hide another host's renewal for a minute
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(f"(?:{_KEY_PART}){{{MAX_NESTING}}}")


@contextmanager
def written_whole(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes."""
    path = Path(path)
    scratch = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            _sync(scratch)
            scratch.replace(path)
        except Exception as error:
            # torch and numpy report a full disk without its errno. Writing on shows the cause.
            if not isinstance(error, InputError) and not getattr(error, "errno", None):
                _sync(scratch, more=os.urandom(1 << 20))
            raise
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from error


def _sync(path: Path, more: bytes = b"") -> None:
    with path.open("ab" if more else "rb+") as file:
        file.write(more)
        file.flush()
        os.fsync(file.fileno())


def unwritable(path: PathLike, error: OSError, remedy: str = "") -> InputError:
    """The error for a failed write: a DiskFullError where the disk or the quota is full."""
    message = f"{path}: cannot be written ({error.strerror or error})."
    if error.errno in _NO_ROOM:
        return DiskFullError(f"{message} {remedy or 'Free some space, and run the command again.'}")
    return InputError(f"{message} {remedy}".strip())


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work, an output file that cannot be written or would replace an input."""
    taken = [Path(path).resolve() for path in inputs if isinstance(path, str | os.PathLike)]
    taken += [path.parent / path.name.partition("#")[0] for path in taken]  # FILE#2 reads FILE
    for path in (Path(path) for path in outputs if path is not None):
        place = path.resolve()
        # samefile sees through a file system that ignores letter case.
        same = place.exists() and any(other.exists() and other.samefile(place) for other in taken)
        if same or place in taken:
            raise InputError(
                f"{path}: would replace an input or another output of this command. Choose another "
                "name."
            )
        if path.is_dir():
            raise InputError(f"{path}: is a folder, so it cannot be written. Give a file name.")
        folder = next(parent for parent in place.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"{path}: cannot be written. Choose another place.")
        taken.append(place)


def set_aside(path: Path, why: str = "is damaged") -> None:
    """Rename a file that cannot be used, so that it is rebuilt and nothing is lost, and say so."""
    names = (f"{path.name}.damaged" + (f"-{number}" if number > 1 else "") for number in count(1))
    aside = next(path.with_name(name) for name in names if not path.with_name(name).exists())
    try:
        path.rename(aside)
        log.warning("%s %s. It is set aside as %s, and will be rebuilt.", path, why, aside.name)
    except FileNotFoundError:
        pass  # another process was first
    except OSError as error:
        raise unwritable(aside, error) from error


@contextmanager
def locked(folder: Path, *, name: str = ".lock", waiting_for: str | None = None) -> Iterator[bool]:
    """Make the folder, and keep other processes out of it. The lock ends with its process.

    A held lock is refused, unless `waiting_for` names the work to wait for. Yields whether there is
    a lock: a file system without flock has none, so whatever is written inside is written whole.
    It only spares work: what must hold between hosts uses `held`.
    """
    from filelock import lock_descriptor, unlock_descriptor  # slow to import

    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context((folder / name).open("ab")).fileno()
        except OSError as error:
            raise unwritable(folder, error) from error
        try:
            for _ in range(20):  # a process that was just killed takes a moment to end
                if lock_descriptor(file, blocking=False):
                    break
                time.sleep(0.05)
            else:
                if waiting_for is None:
                    raise HeldError(f"{folder}: another process is running in it.")
                log.info("Waiting for another process that is %s.", waiting_for)
                lock_descriptor(file)
            stack.callback(unlock_descriptor, file)
            is_locked = True
        except OSError:
            is_locked = False
        yield is_locked


@contextmanager
def held(folder: Path, wait: Wait = "if dead") -> Iterator[None]:
    """Make the folder, and keep the processes of all hosts out of it, without flock.

    The holder renews a lease. A dead one's is taken over: at once on its own host, and elsewhere
    when it has run out. `wait`: for whoever holds it, only for a dead holder, or not at all.
    """
    from filelock import SoftFileLease, Timeout  # slow to import

    def renewed() -> int | None:
        with suppress(FileNotFoundError):
            return marker.stat().st_mtime_ns
        return None

    marker = folder / ".lease"
    lease = SoftFileLease(
        marker,
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=1,
        on_compromise=lambda _: _thread.interrupt_main(),  # it was suspended, and replaced
    )
    first = renewed()
    for turn in count():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lease.acquire(timeout=0.1, poll_interval=0.02)
            break
        except Timeout:
            if wait == "no" or (wait == "if dead" and renewed() != first):
                raise HeldError(f"{folder}: another process is running in it.") from None
            if turn == 30:
                log.info("Waiting for the process that holds %s.", folder)
        except OSError as error:
            raise unwritable(folder, error) from error
    try:
        yield
    finally:
        lease.release()


def write_text(path: PathLike, text: str) -> None:
    with written_whole(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: PathLike, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_npz(path: PathLike, arrays: Mapping[str, Any], meta: Mapping[str, Any]) -> None:
    with written_whole(path) as scratch, scratch.open("wb") as file:
        np.savez(file, meta=np.array(json.dumps(meta, allow_nan=False)), **arrays)


def existing_file(path: PathLike, max_bytes: int | None = None) -> Path:
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder, where a file is needed.")
    if not path.exists():
        raise InputError(f"{path}: no such file. Check the path and the current folder.")
    if max_bytes is not None and path.stat().st_size > max_bytes:
        raise InputError(
            f"{path}: is larger than {max_bytes >> 20:,} MB, the limit for this kind of file. "
            "Check that it is the file you meant."
        )
    return path


def read_text(path: PathLike, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """UTF-8 text, with \\n for every kind of line end."""
    try:
        return existing_file(path, max_bytes).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    except UnicodeError as error:
        raise InputError(
            f"{path}: is not UTF-8 text. Save it as UTF-8 (in Excel, as 'CSV UTF-8' or .xlsx)."
        ) from error


def read_toml(path: PathLike) -> dict[str, Any]:
    text = read_text(path, MAX_TOML_BYTES)
    too_deep = InputError(f"{path}: nests keys or lists over {MAX_NESTING} deep. Flatten it.")
    if _LONG_KEY.search(text):  # tomllib's memory grows with the square of a dotted key's parts
        raise too_deep
    try:
        content = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(
            f"{path}: is not valid TOML ({error}). Text needs straight quotes, and a Windows path "
            "single ones: root = 'C:\\data'."
        ) from error
    level: list[Any] = [content]
    for _ in range(MAX_NESTING + 1):
        nests = (nest for nest in level if isinstance(nest, dict | list))
        level = [item for n in nests for item in (n.values() if isinstance(n, dict) else n)]
    if level:
        raise too_deep
    return content


def read_json(path: PathLike) -> Any:
    text = read_text(path)
    try:
        return json.loads(text, object_pairs_hook=_distinct_keys)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON ({error}).") from error


def read_model(path: PathLike, model: type[Model], kind: str) -> Model:
    """A JSON file of ours, checked."""
    content = read_json(path)
    if isinstance(content, dict):
        check_header(path, content, kind)
    return validated(path, model, content)


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """json would keep the last value of a repeated key, and say nothing."""
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content and content[key] != value:
            raise ValueError(f"the key {key!r} has two values; give it once")
        content[key] = value
    return content


class Npz:
    """An .npz file's shapes and `meta` object (empty if it has none). Arrays are read by key."""

    def __init__(self, path: PathLike) -> None:
        self.path = existing_file(path)
        self.shapes: dict[str, tuple[int, ...]] = {}
        size, npy = 0, np.lib.format
        with self._reading(), zipfile.ZipFile(self.path) as archive:
            for name in (name for name in archive.namelist() if name.endswith(".npy")):
                with archive.open(name) as member:
                    is_old = npy.read_magic(member) == (1, 0)
                    read = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
                    shape, _, kind = read(member)
                self.shapes[name.removesuffix(".npy")] = shape
                size += math.prod(shape) * max(kind.itemsize, 1)
        if size > MAX_ARRAY_BYTES:
            raise InputError(
                f"{path}: unpacks to {size >> 30:,} GB, and the limit is {MAX_ARRAY_BYTES >> 30} "
                "GB. Use a subset, or put images in class folders, which are streamed."
            )
        text = str(self["meta"]) if self.shapes.pop("meta", None) is not None else "{}"
        try:
            self.meta: dict[str, Any] = {**json.loads(text)}
        except (RecursionError, TypeError, ValueError) as error:
            raise InputError(f"{path}: 'meta' must be a JSON object, or be left out.") from error

    def __getitem__(self, key: str) -> NDArray[Any]:
        with self._reading(), np.load(self.path, allow_pickle=False) as stored:
            return np.asarray(stored[key])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # zip, zlib and numpy each have their own kinds
            raise InputError(
                f"{self.path}: cannot be read as an .npz file ({error}). Write it with "
                "numpy.savez, from arrays of numbers or text; for names, use "
                "numpy.array(names, dtype=str)."
            ) from error


def read_npz(path: PathLike) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """All the arrays of an .npz file, and its `meta` object."""
    file = Npz(path)
    return {key: file[key] for key in file.shapes}, file.meta


def header(kind: str, version: int = 1) -> dict[str, Any]:
    """The keys that open every file we write."""
    return {
        "format": f"classorder-{kind}",
        "version": version,
        "written_by": f"classorder {__version__}",
    }


def check_header(source: object, content: Mapping[str, Any], kind: str, newest: int = 1) -> None:
    """Refuse another kind of file or a newer version. Users' own files may have neither key."""
    expected = f"classorder-{kind}"
    found, version = content.get("format", expected), content.get("version", 1)
    if found != expected:
        raise InputError(f"{source}: is a {found!r} file, where a {expected!r} file is needed.")
    if type(version) is not int or version < 1:
        raise InputError(f"{source}: 'version' must be a whole number from 1, not {version!r}.")
    if version > newest:
        raise InputError(
            f"{source}: has format version {version}, and this classorder reads up to {newest}. "
            "Upgrade classorder."
        )
