"""Recording a run: of all that the recorder logs, what counts as read."""

import inspect
import json
import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from ..cache import cache_folder
from ..errors import some
from ..files import header, write_json
from ..progress import log
from .reads import (
    LOG,
    READS,
    UNSTEADY,
    Input,
    Kind,
    Reads,
    code_paths,
    given_environment,
    is_tool,
    look_at,
    members,
    set_by_code,
    state_of,
)
from .recorder import sitecustomize as recorder
from .recorder.sitecustomize import file_state, is_installed, is_newer

# Variables that a scheduler, a shell or classorder sets anew for each process.
_PASSING = re.compile(
    r"(SLURM|PBS|LSB|LSF|SGE|OMPI|PMIX?|DASK|TORCHELASTIC|MASTER|SSH|XDG|LC|CLASSORDER)_.*"
    r"|PYTHON.*|.*_VISIBLE_DEVICES|.*_NUM_THREADS|(LOCAL_)?(RANK|WORLD_SIZE)|JOB_ID|TE?MP(DIR)?"
    r"|HOSTNAME|(OLD)?PWD|(LD_LIBRARY_)?PATH|TERM|COLUMNS|LINES|DISPLAY|LANG"
)
_SOURCES = (".py", ".sh", ".bash", ".R", ".jl", ".m")
_VALUE = re.compile(r"""[^\s"',:=\[\]{}]++(?!["']?\s*[:=])""")  # of a configuration; no key
Events = Mapping[str, Mapping[str, Any]]  # of the log, by kind and name, each with its detail
# The user's modules imported under a recording: each one's file, its state, and whether by a run.
_imported: dict[str, tuple[str, str, bool]] = {}


class Recording:
    """Of one run, in its folder. The log outlasts a stop, as a script's checkpoints do."""

    def __init__(self, folder: Path, base: Path, code: Sequence[str] = ()) -> None:
        self.folder, self.base, self.code = folder.resolve(), base, code
        self.log = self.folder / LOG
        self.copies: dict[str, str] = {}  # a file that the run is given -> the user's original

    def begin(
        self, *, cwd: Path | None = None, named: Iterable[str] = (), earlier: Reads | None = None
    ) -> None:
        """`named`: the words of its arguments, which count if they are paths, read or not.

        `earlier`: what its code read as it was imported.
        """
        if self.log.exists() and "started" not in self._events():
            self.log.unlink()
        if self.log.exists() and (changes := self._changes()):
            self._start_again(changes)
        if not self.log.exists():
            for name, place, state in earlier.inputs(Path(earlier.base)) if earlier else ():
                self.note("earlier", name, [place, state])
            self.note("cwd", str(cwd or self.base))
            for path in code_paths(self.code, self.base):
                self.note("file" if path.is_file() else "code", str(path), file_state(str(path)))
            for word in {part for text in named for part in (text, text.partition("=")[2])}:
                file = os.path.normpath((cwd or self.base) / os.path.expanduser(word))
                if _is_input_file(file) and file.endswith(_SOURCES):  # others may be its outputs
                    self.note("file", file, file_state(file))
                self.note("named", word)
        self.note("begins", "")
        self.note("started", "", self.log.stat().st_mtime_ns)  # by the file system's clock

    def note(self, kind: str, name: str, detail: object = None) -> None:
        with self.log.open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps([kind, name, detail])}\n")

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, with what starts the recorder in each Python process."""
        for name in env:  # the study sets these, so they are among the run's settings
            self.note("fixed", name)
        places = [os.path.dirname(recorder.__file__), {**os.environ, **env}.get("PYTHONPATH")]
        path = os.pathsep.join(filter(None, places))
        return {**env, "PYTHONPATH": path, recorder.LOG: str(self.log)}

    @contextmanager
    def of_this_process(self, *, is_a_run: bool = True) -> Iterator[None]:
        """Record what the user's own code reads and imports inside the block.

        Python imports a module once, so one that a run imported counts for every later run.
        """
        if is_a_run:
            forget_modules([], only_of_runs=True)
        own, before, given = _own_recorder(), set(sys.modules), given_environment()
        own.follow(str(self.log))
        try:
            yield
        finally:
            own.log = ""
            for name, value in os.environ.items() - given.items():
                set_by_code[name] = value, given.get(name)
            for name in sys.modules.keys() - before:
                source = inspect.getattr_static(sys.modules[name], "__file__", None)
                if source and not name.startswith("classorder") and self._is_users(source):
                    _imported[name] = source, file_state(source), is_a_run
            for name, (file, state, by_a_run) in _imported.items():
                if name not in before or (by_a_run and is_a_run):
                    self.note("file", file, state)

    @property
    def was_watched(self) -> bool:
        return "watched" in self._events()

    def end(self) -> Reads:
        reads = self._reads()
        if reads.states:
            write_json(self.folder / READS, header("reads") | reads.model_dump())
        self.log.unlink()
        return reads

    def _changes(self) -> list[str]:
        """Since the run was stopped."""
        reads, asked = self._reads(), self._events()["variable"]
        variables = reads.states.get("variable", {})
        for place, state in reversed(list(asked.items())):
            if (name := place.partition("=")[0]) in variables:
                variables[name] = state
        return list(reads.changes(self.base, {}))

    def _is_users(self, module: str) -> bool:
        """Torch writes modules of its own into temporary folders."""
        is_temporary = _is_above(gettempdir(), module) and not _is_above(str(self.base), module)
        return os.path.isabs(module) and not (is_installed(module) or is_temporary)

    def _start_again(self, changes: Iterable[str]) -> None:
        log.warning("%s changed since %s stopped, so it starts again.", some(changes), self.folder)
        aside = next(p for n in count(1) if not (p := self.folder / f"stopped-{n}").exists())
        aside.mkdir()
        for path in [self.log, *self.folder.glob("out"), *self.folder.glob("p*-[0-9]*.pt")]:
            shutil.move(path, aside)

    def _events(self) -> Events:
        events: dict[str, dict[str, Any]] = defaultdict(dict)
        for line in self.log.read_text(encoding="utf-8").splitlines():
            with suppress(ValueError):  # a full disk cut the line off, and stopped the run
                kind, name, detail = json.loads(line)
                events[kind].setdefault(name, detail)
        return events

    def _reads(self) -> Reads:
        events = self._events()
        started, written = events["started"].get("", 0), _Written(events["wrote"], self.folder)
        cwd = next(iter(events["cwd"]))
        states: dict[Input, str] = {tuple(at): state for at, state in events["earlier"].values()}

        def add(kind: Kind, path: str, *, surely_read: bool = False) -> None:
            if (kind, path) in states:
                return
            state, statuses = look_at(kind, path)
            if not is_newer(max((one.st_mtime_ns for one in statuses), default=0), started):
                states[kind, path] = state
            elif surely_read:  # otherwise it is the output of native code
                states[kind, path] = UNSTEADY

        for path, state in events["file"].items():
            if path in self.copies:
                states["file", self.copies[path]] = state
            elif not written.has(path) or written.is_edited_code(path):
                states["file", path] = state
        for path in events["missed"]:  # one that is there by now is an output
            if not (written.has(path) or os.path.exists(path)):
                states.setdefault(("file", path), recorder.ABSENT)

        def add_all(kind: Kind, name: str, *, holds_output: bool) -> None:
            if not holds_output:
                return add(kind, name, surely_read=True)
            for path in members(kind, name):
                if not written.has(path):
                    add("file", path)

        for pattern in events["files"]:
            if not written.has(pattern):
                add_all("files", pattern, holds_output=pattern in written.patterns)
        for copy, original in events["copied"].items():
            was_read = any(copy in events[kind] for kind in ("file", "files", "reread"))
            if was_read and not written.has(original):
                add("files" if "*" in original else "file", original, surely_read=True)
        for folder in events["code"]:
            add_all("code", folder, holds_output=written.is_below(folder))
        for kind, pattern in _listings(events, written, cwd):
            add(kind, pattern)

        words = {*events["named"], *_configured(path for kind, path in states if kind == "file")}
        variables = _variables(events, words) - events["fixed"].keys()
        for name in variables:
            states["variable", name] = state_of("variable", name)
        for word in words | {os.environ.get(name, "") for name in variables - {"HOME"}}:
            path = os.path.normpath(os.path.join(cwd, os.path.expanduser(word)))
            if is_installed(path) or written.has(path) or self.folder.is_relative_to(path):
                continue
            if _is_input_file(path):
                add("file", path)
            elif os.path.isdir(path) and not written.is_below(path) and not _is_above(path, cwd):
                add("data", path)

        stored: dict[Kind, dict[str, str]] = defaultdict(dict)
        for (kind, name), state in sorted(states.items()):
            stored[kind][name if kind == "variable" else os.path.relpath(name, self.base)] = state
        return Reads(base=str(self.base), code=list(self.code), states=stored)


def forget_modules(names: Iterable[str], *, only_of_runs: bool = False) -> None:
    """So that they are imported anew: these, and the recorded ones that have been edited."""
    edited = [
        name
        for name, (file, state, by_a_run) in _imported.items()
        if (by_a_run or not only_of_runs) and (name not in sys.modules or file_state(file) != state)
    ]
    for name in [*names, *edited]:
        _imported.pop(name, None)
        # Python trusts a .pyc file after an edit that keeps the source's size, in the same second.
        if cached := getattr(
            getattr(sys.modules.pop(name, None), "__spec__", None), "cached", None
        ):
            Path(cached).unlink(missing_ok=True)


class _Written:
    """What a run wrote, and the places that are ours."""

    def __init__(self, paths: Iterable[str], run: Path) -> None:
        self._ours = (f"{run}{os.sep}", f"{cache_folder()}{os.sep}")
        self.paths = {path for path in paths if not path.startswith(self._ours)}
        self.patterns = set(map(recorder.pattern_of, self.paths))
        self.folders = set(map(os.path.dirname, self.paths))

    def has(self, path: str) -> bool:
        is_ours = (path + os.sep).startswith(self._ours)
        return is_ours or path in self.paths or recorder.pattern_of(path) in self.paths

    def is_below(self, folder: str) -> bool:
        return any(_is_above(folder, path) for path in self.folders)

    def is_edited_code(self, path: str) -> bool:
        """A script that rewrites itself has still run its old text."""
        return path.endswith(".py") and path in self.paths


def _listings(events: Events, written: _Written, cwd: str) -> Iterator[Input]:
    """A listed folder counts by the kinds of entry that the run went on to use."""
    endings = defaultdict(set)
    for path in [*events["file"], *events["files"]]:
        endings[os.path.dirname(path)].add(recorder.pattern_of(path))
    parents = set(map(os.path.dirname, events["listed"]))
    for folder in events["listed"]:
        if written.has(folder) or written.is_below(folder):
            continue
        if folder in parents:
            yield "folders", folder
        elif folder not in endings and not _is_above(folder, cwd):  # native code read its files
            yield "files", os.path.join(folder, "*")
        for pattern in endings.get(folder, set()) - events["files"].keys():
            if not pattern.endswith(".py"):
                yield "names", pattern


def _variables(events: Events, words: set[str]) -> set[str]:
    """Those that the user's code asked for, or that a library read for its configuration."""
    asked = [name.partition("=")[::2] for name in events["variable"]]
    copying = {place for name, place in asked if name == recorder.LOG}
    names = {name for name, place in asked if place not in copying}
    return {name for name in names | words & events["asked"].keys() if not _PASSING.fullmatch(name)}


def _configured(paths: Iterable[str]) -> Iterator[str]:
    """The values in configuration files, since native code opens the files that they name."""
    for path in filter(recorder.is_settings, paths):
        with suppress(OSError):
            if os.path.getsize(path) < 1 << 18:
                yield from _VALUE.findall(Path(path).read_text("utf-8", errors="replace"))


def _is_input_file(path: str) -> bool:
    return os.path.isfile(path) and not is_installed(path) and not is_tool(Path(path))


def _is_above(folder: str, path: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


@cache
def _own_recorder() -> recorder.Recorder:
    """Python cannot remove a hook, so there is one, and it rests between runs."""
    own = recorder.Recorder()
    own.only_users = True
    own.install()
    return own
