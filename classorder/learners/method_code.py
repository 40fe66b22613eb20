"""The code of a user's Method: what runs, which is not always what its files say now."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import WeakKeyDictionary

from ..cil.method import Method
from ..cil.registry import find_method
from .live_code import live_digest
from .local_modules import (
    file_hashes,
    is_in_its_file,
    is_ours,
    matches_file,
    stale_files,
    was_edited,
    with_imports,
)
from .reads import Reads
from .recording import Recording, forget_modules

IN_MEMORY = "the class in memory"
# The files and variables that a class's module read as we imported it, once for all its runs.
read_on_import: WeakKeyDictionary[type[Method], Reads] = WeakKeyDictionary()


def current_method(method: str | type[Method]) -> type[Method]:
    """A method that is given by name is imported again, with its helpers, after an edit."""
    known = set(sys.modules)
    if not isinstance(method, str) or ":" not in method:
        return find_method(method)
    if (kind := _imported(method)).__module__ == "__main__":
        return kind
    # The module that is named may only pass the class on.
    named = [method.rpartition(":")[0].removesuffix(".py")]
    files = with_imports([*named, *(base.__module__ for base in _own_ancestors(kind))])
    files.pop("__main__", None)
    reads = read_on_import[kind]
    # A first import may have taken stale bytecode, which `matches_file` tells.
    if reads.changes(Path(reads.base), {}) or [
        n
        for n in files
        if was_edited(n, files[n]) or (n not in known and not matches_file(n, files))
    ]:
        forget_modules(files)
        kind = _imported(method)
    return kind


def _imported(method: str) -> type[Method]:
    with TemporaryDirectory() as scratch:
        recording = Recording(Path(scratch), Path.cwd())
        recording.begin()
        with recording.of_this_process(is_a_run=False):
            kind = find_method(method)
        read_on_import.setdefault(kind, recording.end())
    return kind


def method_code(kind: type[Method]) -> dict[str, str]:
    """A hash for each of the user's files; or, where they are not what runs, one of the class."""
    ancestors = _own_ancestors(kind)
    files = with_imports(base.__module__ for base in ancestors)
    if stale_files(kind.__name__, files) or not all(map(is_in_its_file, ancestors)):
        return {IN_MEMORY: live_digest(kind, kind.__module__)}
    return file_hashes(files)


def _own_ancestors(kind: type[Method]) -> list[type]:
    libraries = {*sys.stdlib_module_names - {"__main__"}, "torch"}
    return [
        base
        for base in kind.__mro__
        if not is_ours(base.__module__)
        and (issubclass(base, Method) or base.__module__.partition(".")[0] not in libraries)
    ]
