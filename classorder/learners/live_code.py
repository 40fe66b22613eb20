"""A hash of a class as it is in memory, for code that no file describes, as in a notebook.

It follows the class's functions to every global, closure and user's module that they name. What
cannot be hashed gets a random hash, so that such a run is never taken for another.
"""

import dis
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel
from torch import Tensor

from ..hashing import digest
from .local_modules import file_of, is_installed, is_ours, nested_code


def live_digest(kind: type) -> str:
    return digest(_Reader(kind.__module__).plain(kind))


class _Reader:
    def __init__(self, own: str) -> None:
        self.own = own  # the class's module, which is the user's even if it is installed
        self.entered: list[int] = []

    def plain(self, value: Any, names: frozenset[str] = frozenset()) -> object:
        """Nested plain values. Of a module, only the attributes in `names` count."""
        if isinstance(value, bool | int | float | complex | str | bytes | Tensor | None):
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
            return [
                (n, self.plain(vars(value)[n], names)) for n in sorted(names & set(vars(value)))
            ]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_varnames, self.plain(value.co_consts)]
        if isinstance(value, FunctionType | type) and self._is_library(value.__module__):
            return [value.__module__, value.__qualname__]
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
        try:
            return digest(pickle.dumps(value))
        except Exception:  # pickle raises whatever the object does
            return uuid.uuid4().hex

    def _function(self, function: FunctionType) -> object:
        if wrapped := vars(function).get("__wrapped__"):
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
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # not assigned yet
                reached[f"cell {name}"] = cell.cell_contents
        return [
            self.plain([function.__code__, function.__defaults__, function.__kwdefaults__]),
            [(name, self.plain(value, names)) for name, value in sorted(reached.items())],
        ]

    def _class(self, kind: type) -> object:
        """A recipe's fields are left out: their values are part of the identity anyway."""
        members = {
            name: value
            for name, value in vars(kind).items()
            if isinstance(value, FunctionType)
            or not (name.startswith(("__", "_abc_")) or issubclass(kind, BaseModel))
        }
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
