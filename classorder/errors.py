"""The error that bad input raises, and helpers that word it."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError

Model = TypeVar("Model", bound="BaseModel")


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the cause and the remedy."""


class DiskFullError(InputError):
    """A disk or quota is full. Further work would fail too, so it stops whatever is running."""


class HeldError(InputError):
    """Another process holds the folder."""


class RunsFailedError(InputError):
    """So many runs failed that there is no result. The commands exit with 1."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to `name`, to append to a message; may be empty."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=3)
    if not nearest:
        return ""
    return f" Did you mean {' or '.join(repr(by_lower_case[match]) for match in nearest)}?"


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, quoted, and how many more there are."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not one of a short list of choices."""
    choices = list(known)
    return InputError(
        f"Unknown {kind} {name!r}.{suggest(name, choices)} Choose from: {', '.join(choices)}."
    )


def validated(source: object, model: type[Model], content: object) -> Model:
    from pydantic import ValidationError  # slow to import

    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise invalid(source, error) from error


def invalid(source: object, error: "ValidationError") -> InputError:
    """Pydantic's first complaint about `source`, as one line."""
    first = error.errors()[0]
    key = ".".join(str(part) for part in first["loc"])
    cause = first["msg"].removeprefix("Value error, ")
    return InputError(f"{source}: {key}: {cause}" if key else f"{source}: {cause}")
