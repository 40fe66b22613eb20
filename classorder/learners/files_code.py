"""The files that name the runs of a user's program."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from ..errors import InputError
from ..hashing import file_sha256

MAX_FILES = 20_000
# A folder that holds one of these is an environment, or the output of a study or a run.
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_OUTPUT_MARKS = {"journal.json", "study.json", "run.json"}
_NOT_CODE = {"__pycache__", "node_modules", "site-packages"}


def hash_files(paths: Iterable[Path], base: Path) -> dict[str, str]:
    """Each file's hash, by its path from `base`, so that a project may move."""
    hashes: dict[str, str] = {}
    for path in paths:
        if len(hashes) >= MAX_FILES:
            raise InputError(
                f"More than {MAX_FILES:,} files would name the run. List the program's own files "
                "and folders under `code`."
            )
        try:
            status = path.stat()
            stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            sha256 = _of_large(path, stamp) if status.st_size > 1 << 22 else file_sha256(path)
        except OSError as error:
            raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
        hashes[Path(os.path.relpath(path, base)).as_posix()] = sha256[:16]
    return dict(sorted(hashes.items()))


@lru_cache
def _of_large(path: Path, stamp: object) -> str:
    return file_sha256(path)


def files_below(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Without hidden files, environments and the folders that classorder writes."""
    visited = set()
    for place, folders, files in os.walk(folder, followlinks=True):
        here = Path(place)
        marked = (_ENVIRONMENT_MARKS | _OUTPUT_MARKS) & {*folders, *files}
        if (marked and here != folder) or here.resolve() in visited:
            folders.clear()
            continue
        visited.add(here.resolve())
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_CODE)
        found = (here / name for name in files if name.endswith(suffix) and name[0] != ".")
        yield from filter(Path.is_file, found)


def is_installed_program(path: Path) -> bool:
    """An interpreter or a tool, as opposed to the user's own script."""
    on_path = str(path.parent) in os.get_exec_path()
    in_environment = any((path.parent.parent / mark).exists() for mark in _ENVIRONMENT_MARKS)
    return (on_path or in_environment or path.name.startswith("python")) and path.suffix != ".py"
