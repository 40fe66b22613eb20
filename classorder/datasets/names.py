"""Matching the class names that people type to the ones that a data set has."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import InputError, some, suggest
from ..limits import check_classes

# The marks of code, of a table's row, of a heading, and of a sample's path.
_NO_NAME = re.compile(r"""[{}\t\0]|\s=|=\s|\[[^][]*(,|$)|^[\[(]?(["']).*\2[])]*$|[,:]$|/\d+$""")


def match_names(names: Iterable[str], known: Iterable[str], source: object) -> list[str]:
    """Each name as `known` spells it. Another case or Unicode form will do, if unambiguous."""
    exact = dict.fromkeys(known)
    by_key: dict[str, list[str]] = {}
    for name in exact:
        by_key.setdefault(loose(name), []).append(name)

    matched, unknown = [], []
    for name in names:
        candidates = [name] if name in exact else by_key.get(loose(name), [])
        if len(candidates) > 1:
            candidates = [c for c in candidates if clean(c) == clean(name)] or candidates
        if len(candidates) > 1:
            raise InputError(
                f"{source}: {name!r} could be any of the classes {some(candidates)}. "
                "Spell it exactly."
            )
        matched += candidates
        if not candidates:
            unknown.append(name)
    if unknown:
        first, *others = dict.fromkeys(unknown)
        advice = suggest(first, exact) or f" The classes are {some(exact)}."
        more = f" Also unknown: {some(others)}." if others else ""
        raise InputError(f"{source}: unknown class {first!r}.{advice}{more}")
    return matched


def checked_names(classes: Iterable[object]) -> tuple[str, ...]:
    if isinstance(classes, np.ndarray) and (classes.ndim != 1 or classes.dtype.kind not in "UiuO"):
        raise InputError(
            "'classes' must be a list of names or integers. "
            "Write it as numpy.array(names, dtype=str)."
        )
    names = tuple(str(name) for name in classes)
    if not names:
        raise InputError("There are no classes.")
    check_classes(len(names), "The class list")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Class {some(repeated)} appears more than once. Name each class once.")
    if not all(name.strip() for name in names):
        raise InputError("A class has an empty name. Name every class.")
    return names


def require_names(lines: Iterable[str], source: object) -> None:
    """For bare text that no data set vouches for, which may be any kind of file."""
    if others := [line for line in lines if _NO_NAME.search(line)]:
        raise InputError(
            f"{source}: needs one class on each line, without quotes or other columns, and has "
            f"{others[0][:80]!r}. Name a table .csv; a .json list may hold any name."
        )


def rows_of(names: Iterable[str], known: Sequence[str], source: object) -> list[int]:
    """Each name's position in `known`, matched as `match_names` does."""
    row_of = {name: row for row, name in enumerate(known)}
    return [row_of[name] for name in match_names(names, known, source)]


def clean(name: str) -> str:
    """A name trimmed, and with accents composed: macOS stores them apart from their letters."""
    return unicodedata.normalize("NFC", name).strip()


def loose(name: str) -> str:
    """What is left of a name when case, spacing and Unicode form do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def lookalikes(names: Iterable[str]) -> list[str]:
    """The first names that differ only by a slip: case, a last stop, a hyphen, colour codes."""
    groups: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        plain = re.sub(r"\x1b\[[\d;]*m|\0|[.,;:]+$|(?<=\w)[_-](?=\w)", " ", name)
        groups.setdefault(loose(plain), []).append(name)
    return next((group for group in groups.values() if len(group) > 1), [])


def unnumbered(lines: Sequence[str]) -> list[str] | None:
    """The names of a list whose lines count up from 0 or 1, as in '1 cat' or '1. cat'."""
    matches = [m for line in lines if (m := re.fullmatch(r"(\d+)(?:[.)]?\s|\s*[:,;])(.+)", line))]
    numbers, names = [m[1] for m in matches], [m[2].strip() for m in matches]
    counts = any(numbers == [str(k + first) for k in range(len(lines))] for first in (0, 1))
    # In '1 star', '2 stars', '3 stars' the numbers are part of the names.
    return names if counts and len(names) > 1 and len(set(names)) >= min(3, len(names)) else None


def in_label_order(names: Iterable[str]) -> tuple[str, ...]:
    """The distinct names, sorted; by value if all are whole numbers, so that label 10 has id 10."""
    distinct = sorted(set(names))
    if all(re.fullmatch(r"-?\d{1,19}(\.0+)?", name) for name in distinct):
        distinct.sort(key=lambda name: int(name.partition(".")[0]))
    return tuple(distinct)
