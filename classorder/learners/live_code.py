"""A hash of code as it is in memory, where no file describes it, as in a notebook.

It follows functions to every global, closure and user's module that they name. What cannot be
hashed gets a random hash, so that such a run is never taken for another.
"""

import dis
import hashlib
import io
import os
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from ..hashing import digest
from .local_modules import (
    file_hashes,
    file_of,
    is_in_its_file,
    is_installed,
    is_ours,
    nested_code,
    stale_files,
    with_imports,
)
from .recorder.sitecustomize import MANY

_THIS_PROCESS = uuid.uuid4().hex
_DATA = (bool, int, float, str, list, tuple, dict, set, np.ndarray, type(None))


def live_digest(value: object, own: str = "") -> str:
    return digest(_Reader(own).plain(value))


class Snapshot:
    """A user's object, hashed once, to be pickled for other processes.

    Those import the user's modules afresh, so the modules' variables travel along. The `label`
    tells an edit of this object from another object of the same name.
    """

    def __init__(self, value: Any, hashed: object, own: str, label: str) -> None:
        reader = _Reader(own)
        self.value, self.label, self.hash = value, label, digest(reader.plain(hashed))
        self.modules = sorted(reader.modules - {"__main__"})
        # Native code and child processes open files unseen.
        self.named_files = sorted(filter(os.path.isfile, reader.words))[:MANY]
        self._variables, self._process = list(reader.variables.values()), _THIS_PROCESS
        if isinstance(value, type):  # a class that is pickled whole loses this
            self._variables.append((value, "__qualname__", value.__qualname__))

    def __repr__(self) -> str:
        return repr(self.value)

    def restored(self) -> Any:
        if self._process != _THIS_PROCESS:
            self._process = _THIS_PROCESS
            for owner, name, value in self._variables:
                if live_digest(getattr(owner, name, ...)) != live_digest(value):
                    setattr(owner, name, value)
        return self.value

    def code(self, name: str) -> dict[str, str]:
        """Its hash, and those of its modules' files as they are now."""
        files = with_imports(self.modules)
        if stale_files(name, files, constants=False):
            return {name: self.hash}
        return {name: self.hash} | file_hashes(files)


class _Reader:
    def __init__(self, own: str) -> None:
        self.own = own  # a module that is the user's even if it is installed
        self.entered: list[int] = []
        self.modules: set[str] = set()  # the user's, which another process would import
        self.variables: dict[tuple[int, str], tuple[object, str, object]] = {}  # of those
        self.words: set[str] = set()
        self._opaque: list[object] | None = None  # in the module's variable that is being read

    def plain(self, value: Any, names: frozenset[str] = frozenset()) -> object:
        """Nested plain values. Of a module, only the attributes in `names` count."""
        if isinstance(value, str):
            self.words.update([value, *value.split()])
        if isinstance(value, bool | int | float | complex | str | bytes | None) or _is_tensor(
            value
        ):
            return value
        if id(value) in self.entered:
            return "again"
        self.entered.append(id(value))
        try:
            return self._parts(value, names)
        finally:
            self.entered.pop()

    def _parts(self, value: Any, names: frozenset[str]) -> object:
        if isinstance(value, list | tuple):
            return [self.plain(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(self.plain(item)) for item in value)
        if isinstance(value, dict):
            return self.plain(list(value.items()))
        if isinstance(value, ModuleType):
            if self._is_library(value.__name__):
                return value.__name__
            self.modules.add(value.__name__)
            found = sorted(names & set(vars(value)))
            return [(name, self._variable(value, name, names)) for name in found]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_varnames, self.plain(value.co_consts)]
        if isinstance(value, FunctionType | type) and self._is_library(value.__module__):
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType | type) and is_in_its_file(value):
            self.modules.add(value.__module__)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, property):
            return self.plain([value.fget, value.fset])
        if isinstance(value, cached_property):
            return self.plain(value.func)
        if isinstance(value, partial):
            return self.plain([value.func, value.args, value.keywords])
        if callable(value) or isinstance(value, classmethod):
            with suppress(AttributeError):  # a decorated function
                return self.plain(value.__wrapped__)
        if not self._is_library(type(value).__module__) and hasattr(value, "__dict__"):
            return self.plain([type(value), vars(value)])
        if isinstance(value, os.PathLike):
            self.words.add(os.fsdecode(value))
        try:
            return digest(self._pickled(value))
        except Exception:  # pickle raises whatever the object does
            if self._opaque is None:
                return uuid.uuid4().hex
            self._opaque.append(value)  # such as a lock, which the module's file describes
            return type(value).__name__

    def _pickled(self, value: object) -> bytes:
        """A library's object. Pickle only names the code in it, and varies for sets and tensors."""

        def stand_in(part: Any) -> str | None:
            if type(part) is np.ndarray and part.nbytes > 1 << 20 and not part.dtype.hasobject:
                content = hashlib.sha256(part.ravel().view(np.uint8).data).hexdigest()
                return digest([part.shape, part.dtype, content])
            is_code = isinstance(part, FunctionType | type) and not self._is_library(
                part.__module__
            )
            if is_code or isinstance(part, set | frozenset) or _is_tensor(part):
                return digest(self.plain(part))
            return None

        class Pickler(pickle.Pickler):
            persistent_id = staticmethod(stand_in)

        Pickler(file := io.BytesIO()).dump(value)
        return file.getvalue()

    def _variable(self, owner: object, name: str, names: frozenset[str] = frozenset()) -> object:
        """One of a module or a class that another process would import."""
        value = vars(owner)[name]
        if isinstance(value, ModuleType) or getattr(owner, "__name__", "") == "__main__":
            return self.plain(value, names)
        outer, self._opaque = self._opaque, []
        try:
            content = self.plain(value, names)
            if not (self._opaque or isinstance(value, FunctionType | type)):
                self.variables[id(owner), name] = owner, name, value
            return content
        finally:
            self._opaque = outer

    def _function(self, function: FunctionType) -> object:
        home = function.__globals__.get("__name__")
        if (wrapped := vars(function).get("__wrapped__")) and self._is_library(home):
            return [function.__code__.co_code, self.plain(wrapped)]
        codes = list(nested_code(function.__code__))
        names = frozenset(name for code in codes for name in code.co_names)
        reached: dict[str, object] = {}
        for step in (step for code in codes for step in dis.get_instructions(code)):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                reached[step.argval] = function.__globals__[step.argval]
            elif step.opname == "IMPORT_NAME" and not self._is_library(step.argval):
                with suppress(ImportError, ValueError):
                    reached[f"import {step.argval}"] = import_module(step.argval)
        if "globals" in names:  # it may look any of these up by a computed name
            reached |= {
                name: value
                for name, value in function.__globals__.items()
                if isinstance(value, FunctionType | type) and value.__module__ == home
            }
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # not assigned yet
                reached[f"cell {name}"] = cell.cell_contents
        reached |= {f"attribute {name}": value for name, value in vars(function).items()}
        shared = vars(sys.modules[str(home)]) if home in self.modules else {}
        return [
            self.plain([function.__code__, function.__defaults__, function.__kwdefaults__]),
            [
                (name, self._variable(sys.modules[str(home)], name, names))
                if shared.get(name, ...) is value
                else (name, self.plain(value, names))
                for name, value in sorted(reached.items())
            ],
        ]

    def _class(self, kind: type) -> object:
        """A recipe's fields are left out: their values are part of the identity anyway."""
        members = {
            name: value
            for name, value in vars(kind).items()
            if isinstance(value, FunctionType)
            or not (name.startswith(("__", "_abc_")) or issubclass(kind, BaseModel))
        }
        for name, value in members.items():
            if type(value) in _DATA and name[0] != "_" and kind.__module__ in self.modules:
                self._variable(kind, name)
        return self.plain([kind.__bases__, members])

    def _is_library(self, module: str | None) -> bool:
        if module is None or is_ours(module):
            return module is not None
        if module in (self.own, "__main__"):
            return False
        if module.partition(".")[0] in sys.stdlib_module_names:
            return True
        file = getattr(sys.modules.get(module), "__file__", None) or file_of(
            module.partition(".")[0]
        )
        return file is not None and is_installed(str(file))


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")  # without it there are no tensors, and it is slow to import
    return bool(torch and isinstance(value, torch.Tensor) and value.layout == torch.strided)
