"""Logs what a run reads and writes. Python imports this as it starts, in child processes too.

It runs in the user's interpreter, so it needs only the standard library. Each line of the log is
[kind, name, detail]; reads.py decides which of them count.
"""

from __future__ import annotations

import genericpath
import hashlib
import json
import os
import stat
import sys
import time
from collections import Counter
from functools import wraps
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any, Callable

LOG = "CLASSORDER_READS"  # the variable that holds the log's path
MANY = 200  # files of one ending; further ones are logged by their folder
LARGE = 64 << 20  # bytes; size and time stand for the content of such a file
ABSENT = "absent"

_STANDARD = os.path.dirname(os.__file__) + os.sep
_PARTS = ("lib", "lib64", "libexec", "bin", "share", "etc", "ssl", "include", "Lib", "Library")
_INSTALLED = (
    *(_STANDARD, "/proc/", "/sys/", "/etc/", "/usr/lib/", "/usr/share/", "/usr/local/cuda"),
    *(os.path.join(top, part, "") for top in (sys.prefix, sys.base_prefix) for part in _PARTS),
)
_PACKAGES = ("site-packages", "dist-packages", ".egg-info", ".dist-info", "__pycache__")
_COMPILED = ("torchinductor_", "torch_extensions", ".triton")  # caches that differ by host
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
# These list folders to import or to copy, which is not reading data.
_LISTERS = ("importlib", "_frozen_importlib", "pkgutil", "pkg_resources", "shutil", "tempfile")


def is_installed(path: str) -> bool:
    return path.startswith(_INSTALLED) or any(part in path for part in _PACKAGES + _COMPILED)


def hashed(content: object) -> str:
    data = content if isinstance(content, bytes) else repr(content).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def file_state(path: str) -> str:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return ABSENT
        if status.st_size > LARGE:
            return hashed([status.st_size, status.st_mtime_ns])
        with open(path, "rb") as file:
            return hashed(file.read())
    except (OSError, ValueError):
        return ABSENT


def is_newer(modified: int, started: int) -> bool:
    """A time in the future is that of an archive or of another host, not of a write just now."""
    return started < modified < time.time_ns() + 600e9


class Recorder:
    def __init__(self) -> None:
        self.log = ""  # nothing is recorded without one
        self.only_users = False  # inside classorder's own process: only what the user's code does
        # Folders as the program spells them, with the endings that are logged in bulk there.
        self._known_folders: dict[str, tuple[str, ...]] = {}
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "import": self._imported,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.chdir": lambda _: self._known_folders.clear(),
            "os.mkdir": self._made,
            "os.remove": self._wrote,
            "os.rename": self._renamed,
            "shutil.copyfile": self._copied,
            "ctypes.dlopen": self._loaded,
            "sqlite3.connect": self._loaded,
        }

    def install(self) -> None:
        handlers, get, known = self._handlers, type(os.environ).__getitem__, self._known_folders

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and known:  # the usual case, a data set's next image, calls nothing
                name = arguments[0]
                if name.__class__ is str and not arguments[2] & _WRITING:
                    endings = known.get(name[: name.rfind(os.sep) + 1], ())
                    if name.endswith(endings):
                        return
            if event in handlers and self.log:
                handlers[event](*arguments)

        def asked(environment: Any, name: Any) -> Any:
            value = None
            try:
                value = get(environment, name)
                return value
            finally:
                if self.log and isinstance(name, str):
                    self._asked(name, value)

        def watched(exists: Callable[..., bool]) -> Callable[..., bool]:
            @wraps(exists)
            def check(*path: Any, **options: Any) -> bool:
                found = exists(*path, **options)
                if self.log and not found and path and _is_users(_caller("pathlib")):
                    self._missed(path[0])
                return found

            return check

        for name in ("exists", "isfile"):  # no audit event tells of these
            checking = watched(getattr(os.path, name))
            setattr(os.path, name, checking)
            setattr(genericpath, name, checking)  # where pickle looks for it
        for name in ("exists", "is_file"):
            setattr(Path, name, watched(getattr(Path, name)))
        sys.meta_path.append(self)
        sys.addaudithook(hook)
        type(os.environ).__getitem__ = asked  # type: ignore[method-assign]
        if hasattr(os, "register_at_fork"):  # each epoch's loaders would log the same again
            os.register_at_fork(after_in_child=lambda: self.follow(self.log))

    def follow(self, log: str) -> None:
        """Go on from what other processes have logged."""
        self.log, self._started = "", 0
        self._seen: set[tuple[str, str]] = set()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._known_folders.clear()
        self._hashing: set[str] = set()
        if not os.path.exists(log):
            return
        with open(log, "rb") as file:
            for line in filter(lambda line: line.endswith(b"]\n"), file):
                kind, name, detail = json.loads(line)
                self._count(kind, name)
                self._started = detail if kind == "started" else self._started
        self.log = log

    def note(self, kind: str, name: str, detail: object = None) -> None:
        if (kind, name) not in self._seen:
            self._count(kind, name)
            with open(self.log, "ab", buffering=0) as file:  # a loader's process may be killed
                file.write(json.dumps([kind, name, detail]).encode() + b"\n")

    def _count(self, kind: str, name: str) -> None:
        self._seen.add((kind, name))
        self._counts.update([(kind, _ending(name)), (kind, pattern_of(name))])

    def _opened(self, name: Any, mode: Any, flags: int) -> None:
        if not isinstance(name, str):
            name = self.log if isinstance(name, int) else os.fsdecode(name)
        if name == self.log:
            return
        if name.endswith(".pyc") and "__pycache__" in name and not self.only_users:
            source = name.partition("__pycache__")[0]
            if _caller().f_code.co_name == "get_data" and not is_installed(source):
                # Python trusts bytecode after a quick edit. Refused, it opens the source.
                raise OSError
        if flags & _WRITING:
            self._wrote(name)
        elif name not in self._hashing and self._read(name):
            folder = name[: name.rfind(os.sep) + 1]
            self._known_folders[folder] = (*self._known_folders.get(folder, ()), _ending(name))

    def _read(self, name: str) -> bool:
        """True if this file stands for all like it in its folder."""
        path = os.path.abspath(name)
        if is_installed(path) or ("file", path) in self._seen or not self._counts_here():
            return False
        is_code = path.endswith(".py")
        if _module(_caller()) == "shutil" or (self.only_users and is_code):
            return False
        if self._in_bulk("file", path):
            self.note("files", pattern_of(path))
            return True
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            status = None
        if status and not stat.S_ISREG(status.st_mode):
            return False
        is_new = status and is_newer(status.st_mtime_ns, self._started)
        if ("wrote", path) in self._seen or (is_new and not is_code and not is_settings(path)):
            self._wrote(path)  # if unseen, by native code such as torch.save
            self.note("reread", path)
        elif is_code or not _is_libraries_own(path, status):
            self._hashing.add(path)
            self.note("file", path, file_state(path))
            self._hashing.discard(path)
        return False

    def _wrote(self, name: Any, *_: object) -> None:
        path = os.path.abspath(os.fsdecode(name))
        if not is_installed(path) and self._counts_here():
            self.note("wrote", pattern_of(path) if self._in_bulk("wrote", path) else path)

    def _made(self, name: Any, *_: object) -> None:
        if not os.path.exists(name):
            self._wrote(name)

    def _renamed(self, source: Any, target: Any, *_: object) -> None:
        self._wrote(source)
        self._wrote(target)

    def _copied(self, source: Any, target: Any) -> None:
        """A backup is not read. A copy that the run then reads counts as its original."""
        if isinstance(source, (str, os.PathLike)) and isinstance(target, (str, os.PathLike)):
            source, target = os.path.abspath(source), os.path.abspath(target)
            if not is_installed(source) and self._counts_here():
                if self._in_bulk("copied", target):
                    source, target = pattern_of(source), pattern_of(target)
                self.note("copied", target, source)

    def _imported(self, module: str, file: str | None, *_: object) -> None:
        self._loaded(file)  # only a compiled extension has one

    def _loaded(self, name: Any) -> None:
        if isinstance(name, (str, os.PathLike)) and os.path.isfile(name):
            self._read(os.fspath(name))

    def find_spec(self, module: str, places: Any = None, target: Any = None) -> None:
        """As the last finder, it is asked only for a module that is missing."""
        if self.log and _is_users(
            _caller("importlib", "importlib._bootstrap", "_frozen_importlib")
        ):
            for place in places or sys.path:
                self._missed(os.path.join(place, module.rpartition(".")[2] + ".py"))

    def _missed(self, name: Any) -> None:
        if isinstance(name, (str, os.PathLike)):
            path = os.path.abspath(os.fsdecode(name))
            if not (is_installed(path) or self._in_bulk("missed", path)):
                self.note("missed", path)

    def _listed(self, name: Any) -> None:
        if not isinstance(name, int) and not _module(_caller("os")).startswith(_LISTERS):
            path = os.path.abspath(os.fsdecode(name or "."))
            if not is_installed(path + os.sep) and os.path.isdir(path) and self._counts_here():
                self.note("listed", path)

    def _asked(self, name: str, value: str | None) -> None:
        frame = _caller("os", "collections.abc", "_collections_abc")
        if frame.f_code.co_name == "expandvars":
            frame = frame.f_back or frame
        if _is_users(frame):  # with the place, which tells a copy of the whole environment
            place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
            self.note("variable", f"{name}={place}", hashed([name, value]))
        elif not self.only_users:
            self.note("asked", name)

    def _in_bulk(self, kind: str, path: str) -> bool:
        """A folder's first is never, since it may be the only one, such as a configuration."""
        is_many = self._counts[kind, _ending(path)] >= MANY and not path.endswith(".py")
        return is_many and self._counts[kind, pattern_of(path)] > 0

    def _counts_here(self) -> bool:
        if not self.only_users:
            return True
        frame = _caller()
        while frame.f_back and not (_is_users(frame) or _module(frame).startswith("classorder.")):
            frame = frame.f_back
        return _is_users(frame)


def is_settings(path: str) -> bool:
    return _ending(path).lower() in (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".gin")


def _is_libraries_own(path: str, status: os.stat_result | None) -> bool:
    """A small hidden file that a library opens is its cache, its login or git's state."""
    shown = os.path.relpath(path).replace(os.pardir + os.sep, "")
    if os.sep + "." not in os.sep + shown or path.endswith(".env"):
        return False
    is_small = status is None or status.st_size < 1 << 20
    return (is_small or ".git" in shown) and not _is_users(_caller("pathlib", "codecs"))


def _caller(*through: str) -> Any:
    """The innermost frame that is neither the recorder's nor in one of these modules."""
    frame: Any = sys._getframe()
    while frame.f_back and (frame.f_globals is globals() or _module(frame) in through):
        frame = frame.f_back
    return frame


def _module(frame: Any) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_users(frame: Any) -> bool:
    file = frame.f_code.co_filename
    return not (is_installed(file) or file[:7] == "<frozen" or _module(frame)[:11] == "classorder.")


def _ending(path: str) -> str:
    stem, dot, ending = path.rpartition(".")
    return dot + ending if stem and os.sep not in ending else ""


def pattern_of(path: str) -> str:
    return os.path.join(os.path.dirname(path), "*" + _ending(path))


def _start() -> None:
    sys.path[:] = [place for place in sys.path if place != os.path.dirname(__file__)]
    if LOG in os.environ and hasattr(sys, "addaudithook"):
        recorder = Recorder()
        recorder.follow(os.environ[LOG])
        if recorder.log:
            recorder.note("watched", "")
            recorder.install()
    spec = PathFinder.find_spec(__name__)  # the environment's own, which this one hides
    if spec and spec.loader:
        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if __name__ == "sitecustomize":
    _start()
