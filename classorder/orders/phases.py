"""Phase sizes: from the user's options, a data set's protocol, or the default rule."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import TypeVar

from ..errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class PhaseOptions:
    """`--per-phase K [--base B]` or `--phases 5,1,3,1`, as the user gave them."""

    per_phase: int | None = None
    base: int | None = None
    phases: str | Sequence[int] | None = None

    def __post_init__(self) -> None:
        for option, value in (("--per-phase", self.per_phase), ("--base", self.base)):
            if value is not None and self.phases is not None:
                raise InputError(f"--phases and {option} both set the phase sizes. Give one.")
            if value is not None and value < 1:
                raise InputError(f"{option} must be 1 or more, not {value}.")
        if self.base is not None and self.per_phase is None:
            raise InputError("--base needs --per-phase, the size of the phases after the first.")

    @property
    def given(self) -> bool:
        return self.per_phase is not None or self.phases is not None

    def sizes(self, classes: int, protocol: Sequence[int] | None = None) -> tuple[int, ...]:
        """The size of each phase. `protocol` holds if no option is given and it fits."""
        if self.phases is not None:
            sizes = _parse_sizes(self.phases)
            if sum(sizes) != classes:
                raise InputError(
                    f"--phases {sizes_text(sizes)} adds up to {sum(sizes)}, but there are "
                    f"{classes} classes. Make the sizes add up, or use --per-phase."
                )
            return sizes
        if self.per_phase is None:
            if protocol is not None and sum(protocol) == classes:
                return tuple(protocol)
            return equal_sizes(classes, max(2, -(-classes // 10)))
        option, first = ("--base", self.base) if self.base else ("--per-phase", self.per_phase)
        if first > classes:
            raise InputError(f"{option} {first} is more than the {classes} classes. Lower it.")
        return (first, *equal_sizes(classes - first, self.per_phase))


def _parse_sizes(phases: str | Sequence[int]) -> tuple[int, ...]:
    try:
        if isinstance(phases, str):
            sizes = tuple(int(word) for word in phases.strip("[]() ").replace(",", " ").split())
        else:
            sizes = tuple(operator.index(size) for size in phases)
    except (TypeError, ValueError):
        sizes = ()
    if not sizes or min(sizes) < 1:
        raise InputError(f"--phases takes whole numbers from 1, such as 5,1,3,1, not {phases!r}.")
    return sizes


def equal_sizes(total: int, size: int) -> tuple[int, ...]:
    """Parts of `size`; a remainder forms a smaller last part."""
    return tuple(min(size, total - start) for start in range(0, total, size))


def cut(items: Sequence[T], sizes: Sequence[int]) -> list[Sequence[T]]:
    return [items[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]


def sizes_text(sizes: Sequence[int]) -> str:
    """The sizes as --phases takes them."""
    return ",".join(map(str, sizes))


def describe_sizes(sizes: Sequence[int]) -> str:
    if len(sizes) == 1:
        return f"1 phase of {sizes[0]}"
    return f"{len(sizes)} phases of {sizes[0] if len(set(sizes)) == 1 else sizes_text(sizes)}"


def protocol_label(sizes: Sequence[int]) -> str:
    """Classes a phase times phases, as He et al. write it: 20x5, or 50+10x5 with a base phase."""
    runs = [(size, len(list(same))) for size, same in groupby(sizes)]
    return "+".join(
        f"{size}x{count}" if count > 1 or len(runs) == 1 else str(size) for size, count in runs
    )


def protocol_phases(label: str) -> int | None:
    """The number of phases in such a label. None for another's words."""
    parts = [re.fullmatch(r"\d+(?:x(\d+))?", part) for part in label.split("+")]
    return sum(int(part[1] or 1) for part in parts if part) if all(parts) else None
