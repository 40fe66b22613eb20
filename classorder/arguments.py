"""The public API's arguments, held to their annotations."""

import errno
import inspect
import re
import reprlib
from collections.abc import Callable, Iterator, MappingView
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from .datasets.catalog import resolve
from .errors import InputError, suggest

P = ParamSpec("P")
T = TypeVar("T")
_CONFIG = ConfigDict(strict=True, arbitrary_types_allowed=True)


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """A wrong call raises InputError.

    numpy's numbers and arrays stand for Python's numbers and lists, and arrays for a `dataset`.
    """
    signature, name = inspect.signature(function), function.__qualname__.removesuffix(".__init__")

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            known = signature.parameters
            advice = "".join(suggest(key, known) for key in kwargs if key not in known)
            raise InputError(f"{name}: {error}.{advice}") from None
        for key, value in bound.arguments.items():
            hint = signature.parameters[key].annotation
            if hint is signature.empty or _fits(value, hint):
                continue
            plain = resolve(value) if key == "dataset" else _plain(value)
            bound.arguments[key] = bool(plain) if hint is bool and plain in (0, 1) else plain
            if not _fits(bound.arguments[key], hint):
                wanted = re.sub(r"\w+\.", "", inspect.formatannotation(hint))
                raise InputError(f"{name}: {key} must be {wanted}, not {reprlib.repr(value)}.")
        try:
            return function(*bound.args, **bound.kwargs)
        except OSError as error:
            if error.errno not in (errno.ENAMETOOLONG, errno.ENOTDIR):
                raise
            raise InputError(
                f"{error.filename!s:.200}: {error.strerror}. Check the path."
            ) from error

    return call


def _fits(value: object, hint: Any) -> bool:
    if isinstance(value, str) and "\0" in value:  # no path or name can hold that
        return False
    try:
        _adapter(hint).validate_python((value,), strict=True)
    except ValidationError:
        return False
    return True


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(tuple[hint], config=_CONFIG)  # a dataclass alone takes no config


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    is_list = isinstance(value, list | tuple | range | Iterator | MappingView)
    return list(map(_plain, value)) if is_list else value
