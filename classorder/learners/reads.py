"""What a run read. A finished run stands while all of that is unchanged.

recording.py finds it out, and keeps it as reads.json.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from ..errors import InputError
from ..files import read_model
from .recorder.sitecustomize import MANY, file_state, hashed

READS, LOG = "reads.json", "reads.log"
UNSTEADY = "it changed during the run"  # a state that nothing has
# A folder that holds one of these is an environment, or the output of a study or a run.
_MARKS = {"pyvenv.cfg", "conda-meta", "journal.json", "study.json", "run.json"}
_NOT_CODE = {"__pycache__", "node_modules", "site-packages"}

# What is compared. file: its content. files: the sizes and times of FOLDER/*.jpg. names: which of
# those there are. folders: which there are in a folder. code, data: all that is below a folder,
# with or without its Python files. variable: its value.
Kind = Literal["file", "files", "names", "folders", "code", "data", "variable"]
Input = tuple[Kind, str]

# Variables that the user's code has set in this process: its value, and the one that it replaced.
set_by_code: dict[str, tuple[str, str | None]] = {}


def given_environment() -> dict[str, str]:
    """Without what learners have set in this process, such as their defaults."""
    given: dict[str, str | None] = dict(os.environ)
    given |= {name: old for name, (new, old) in set_by_code.items() if given.get(name) == new}
    return {name: value for name, value in given.items() if value is not None}


def state_of(kind: Kind, name: str) -> str:
    if kind == "variable":
        return hashed([name, given_environment().get(name)])
    return look_at(kind, name)[0]


def look_at(kind: Kind, name: str) -> tuple[str, list[os.stat_result]]:
    """The state, and the status of each file that it rests on."""
    if kind == "file":
        return file_state(name), _statuses([name])
    paths, top = members(kind, name), len(_folder_of(kind, name))
    names = [path[top:] for path in paths]
    if kind in ("names", "folders"):
        return hashed(names), []
    statuses = _statuses(paths)
    if kind != "files" and len(paths) <= MANY:
        return hashed([names, list(map(file_state, paths))]), statuses
    return hashed([names, [(one.st_size, one.st_mtime_ns) for one in statuses]]), statuses


class Reads(BaseModel):
    """reads.json. Variables are stored as hashes, since they may be secrets."""

    base: str  # where the project was
    code: list[str] = []  # what the user had listed under `code`
    states: dict[Kind, dict[str, str]] = {}  # paths start from `base`, so that a project may move

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        return read_model(folder / READS, cls, "reads") if (folder / READS).exists() else None

    def inputs(self, base: Path) -> Iterator[tuple[str, Input, str]]:
        """Each one's name for the user, where it is now, and the state that the run saw."""
        for kind, states in self.states.items():
            for name, state in states.items():
                if kind == "variable":
                    yield f"${name}", (kind, name), state
                    continue
                moved, stayed = (os.path.normpath(Path(top, name)) for top in (base, self.base))
                is_inside = not name.startswith(os.pardir)
                path = moved if is_inside or os.path.exists(moved.partition("*")[0]) else stayed
                yield name if is_inside else path, (kind, path), state

    def changes(self, base: Path, known: dict[Input, str]) -> dict[str, str]:
        """What is not as the run saw it, with its state now. `known` spares a second look."""
        found = {}
        for name, place, state in self.inputs(base):
            if place not in known:
                known[place] = state_of(*place)
            if known[place] != state:
                found[name] = known[place]
        return found


def disagreement(folder: Path, known: dict[Input, str], base: Path | None = None) -> str | None:
    """Why this run cannot stand beside those that saw `known`. If it can, it adds to that."""
    if (reads := Reads.find(folder)) is None:
        return None
    inputs = list(reads.inputs(base or Path(reads.base)))
    for name, place, state in inputs:
        if state == UNSTEADY or known.get(place, state) != state:
            return (
                f"{name!r} changed while the runs were going on, so they would not be of one "
                "learner. Run the command again: it repeats those that are older."
            )
    known.update({place: state for _, place, state in inputs})
    return None


def changed_inputs(
    folder: Path, base: Path, code: Sequence[str], known: dict[Input, str]
) -> dict[str, str]:
    """Also what the user has listed under `code` since, of which the run knows nothing."""
    if (reads := Reads.find(folder)) is None:
        return {}
    recorded = {place[1] for _, place, _ in reads.inputs(base)}
    added = [name for name in code if name not in reads.code]
    return reads.changes(base, known) | {
        name: state_of("file" if path.is_file() else "code", str(path))
        for name, path in zip(added, code_paths(added, base), strict=True)
        if str(path) not in recorded
    }


def code_paths(code: Iterable[str], base: Path) -> list[Path]:
    paths = [Path(os.path.normpath(base / Path(name).expanduser())) for name in code]
    for path in paths:
        if not (path.is_file() or any(files_below(path))):
            raise InputError(f"code: {path} is no file, and no folder that holds one.")
    return paths


def is_tool(program: Path) -> bool:
    """An interpreter or an installed program, as opposed to the user's own."""
    on_path = str(program.parent) in os.get_exec_path()
    marks = (program.parent.parent / mark for mark in ("pyvenv.cfg", "conda-meta"))
    is_installed = on_path or any(map(Path.exists, marks)) or program.name.startswith("python")
    return is_installed and program.suffix != ".py"


def files_below(folder: Path | str, suffix: str = "") -> Iterator[str]:
    """Without hidden files, environments and the folders that classorder writes."""
    visited = set()
    for place, folders, files in os.walk(folder, followlinks=True):
        is_marked = place != str(folder) and not _MARKS.isdisjoint([*folders, *files])
        if is_marked or os.path.realpath(place) in visited:
            folders.clear()
            continue
        visited.add(os.path.realpath(place))
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_CODE)
        names = (name for name in sorted(files) if name.endswith(suffix) and name[0] != ".")
        yield from (os.path.join(place, name) for name in names)


def members(kind: Kind, name: str) -> list[str]:
    if kind in ("code", "data"):
        return [path for path in files_below(name) if kind == "code" or not path.endswith(".py")]
    try:
        entries = [entry for entry in os.scandir(_folder_of(kind, name)) if entry.name[0] != "."]
    except OSError:
        return []
    if kind == "folders":
        return sorted(e.path for e in entries if e.is_dir() and e.name not in _NOT_CODE)
    ending = name.rpartition("*")[2]
    return sorted(e.path for e in entries if e.name.endswith(ending) and e.is_file())


def _folder_of(kind: Kind, name: str) -> str:
    return os.path.dirname(name) if kind in ("files", "names") else name


def _statuses(paths: Iterable[str]) -> list[os.stat_result]:
    statuses = []
    for path in paths:
        try:
            statuses.append(os.stat(path))
        except OSError:  # such as a broken link
            continue
    return statuses
