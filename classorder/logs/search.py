"""Which files are logs, in folders too, and every start that they hold."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..files import existing_file
from . import avalanche, facil, mammoth, pycil
from .start import Start

Reader = Callable[[Path], Iterable[Start]]

_TEXT = re.compile(r".*\.(log(\.\d+)?|out|txt|csv|o\d+)", re.IGNORECASE)  # PBS writes job.o123
_PLAIN = {".log": pycil.read}  # so that one without a start is listed too
_LAUNCHED = "a run of classorder: give the folder of its study instead"
_HEAD = 1 << 20  # bytes in which a file shows what it is


def is_log(path: Path) -> bool:
    return path.is_file() and _reader(path) is not None


def find_starts(paths: Iterable[Path]) -> list[Start]:
    files: dict[Path, tuple[Path, Reader]] = {}
    for path in paths:
        below = _below(path) if path.is_dir() else [existing_file(path)]
        readers = {file: _reader(file) or _PLAIN.get(file.suffix) for file in below}
        found = [(file, read) for file, read in readers.items() if read]
        if not found:
            raise InputError(
                f"{path}: holds no log of PyCIL, PILOT, FACIL, Mammoth or Avalanche in UTF-8. "
                "Check the path. A study's folder, or a results file by its name, goes to 'report'."
            )
        for file, read in found:
            file = facil.arguments_file(file) if read is facil.read else file
            files.setdefault(file.resolve(), (file, read))
    return [
        start
        for file, read in files.values()
        for start in ([_left_out(file, _LAUNCHED)] if _is_launched(file) else _starts(file, read))
    ]


def launched_start(run: Path) -> Start | None:
    """What the framework logged in the folder of a run of ours."""
    files = [file for file in _below(run / "out") if not file.name.startswith("acc_tag")]
    found = (start for file in files if (read := _reader(file)) for start in _starts(file, read))
    return next((start for start in found if start.settings), None)


def _is_launched(path: Path) -> bool:
    """In a run of ours a framework sees served label ids, so it logs the wrong order."""
    return any((folder / "out" / "job.json").exists() for folder in path.resolve().parents)


def _below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if "study.json" in names:
            folders.clear()
        for name in sorted(names):
            path = Path(parent, name)
            if (name == mammoth.NAME or _TEXT.fullmatch(name)) and path.is_file():
                yield path


def _reader(path: Path) -> Reader | None:
    if path.suffix == ".pyd":
        return mammoth.read
    if facil.NAME.fullmatch(path.name):
        return facil.read
    head = b""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_HEAD)
    if all(column.encode() in head[:1000] for column in avalanche.COLUMNS):
        return avalanche.read
    return pycil.read if pycil.MARK.encode() in head else None


def _starts(file: Path, read: Reader) -> list[Start]:
    """One damaged file among a thousand is left out, with its cause."""
    try:
        starts = list(read(file))
        cause = (
            "it holds no start of PyCIL or PILOT in UTF-8" if read is pycil.read else "it is empty"
        )
    except (TypeError, ValueError) as error:
        starts, cause = [], str(error).removeprefix(f"{file}: ").partition("\n")[0]
    for start in starts:
        rows = [row for own in start.scores.values() for row in [own.curve, *(own.matrix or [])]]
        if not start.problem and not all(0 <= value <= 100.001 for row in rows for value in row):
            start.problem = "diverged: an accuracy is NaN, or no percentage"
        if start.ids and sorted(start.ids) != list(range(len(start.ids))):
            start.ids, start.problem = None, "unreadable: its order is not each label id once"
    return starts or [_left_out(file, f"unreadable: {cause}")]


def _left_out(file: Path, problem: str) -> Start:
    return Start(source=str(file), framework="", problem=problem)
