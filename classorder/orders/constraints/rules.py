"""Constraints as users write them: rules about classes, by name."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arguments import checked
from ...datasets.names import match_names
from ...errors import InputError, some, unknown
from ...files import PathLike, read_toml
from ..order import Order

KINDS = ("together", "apart", "before", "pins")

Names = Sequence[Sequence[str]]
Pins = Mapping[str, int | Sequence[int]]


@dataclass(frozen=True)
class Rule:
    """One list of classes, or one pin with its `first` and `last` phase. Phases count from 1."""

    kind: str
    classes: tuple[str, ...]
    first: int = 0
    last: int = 0

    def holds(self, phases: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether the rule holds, for each line of its classes' phases."""
        if self.kind == "pins":
            fine = (self.first <= phases) & (phases <= self.last)
        else:
            steps = np.diff(np.sort(phases) if self.kind == "apart" else phases)
            fine = steps == 0 if self.kind == "together" else steps > 0
        return np.asarray(fine.all(axis=-1))

    @property
    def fixes_phase(self) -> bool:
        return self.kind == "pins" and self.first == self.last

    @property
    def pinned_to(self) -> int | list[int]:
        return self.first if self.first == self.last else [self.first, self.last]

    def __str__(self) -> str:
        if self.kind == "pins":
            return f"pin {self.classes[0]} = {self.pinned_to}"
        return f"{self.kind} {json.dumps(self.classes, ensure_ascii=False)}"


@dataclass(frozen=True, init=False)
class Constraints:
    """Rules that an order must obey. Without any it is false.

    Args:
        together: lists of classes that arrive in one phase.
        apart: lists of classes of which no two arrive in one phase.
        before: lists of classes that each arrive in an earlier phase than the next.
        pins: a class's phase, counted from 1, or its first and last allowed phase.
        source: what messages call these constraints, such as their file.
    """

    rules: tuple[Rule, ...]
    source: str = field(compare=False)

    def __init__(
        self,
        *,
        together: Names = (),
        apart: Names = (),
        before: Names = (),
        pins: Pins | None = None,
        source: str = "The constraints",
    ) -> None:
        try:
            rules = [
                *_lists("together", together),
                *_lists("apart", apart),
                *_lists("before", before),
                *_pins({} if pins is None else pins),
            ]
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        object.__setattr__(self, "rules", tuple(dict.fromkeys(rules)))
        object.__setattr__(self, "source", source)

    def __bool__(self) -> bool:
        return bool(self.rules)

    @staticmethod
    @checked
    def load(path: PathLike) -> "Constraints":
        """Read a TOML file of rules, or the [constraints] table of one."""
        content = read_toml(path)
        table = content.get("constraints", content)
        if table is not content and (outside := [kind for kind in KINDS if kind in content]):
            raise InputError(f"{path}: move {some(outside)} into its [constraints] table.")
        if table == {}:
            raise InputError(f"{path}: holds no rule. Give any of {', '.join(KINDS)}.")
        return _from_table(table, os.fspath(path))

    def to_dict(self) -> dict[str, Any]:
        """The keys of a constraints file, less the empty ones."""
        table: dict[str, Any] = {}
        for rule in self.rules:
            if rule.kind == "pins":
                table.setdefault("pins", {})[rule.classes[0]] = rule.pinned_to
            else:
                table.setdefault(rule.kind, []).append(list(rule.classes))
        return table

    @checked
    def broken_by(self, order: Order) -> list[str]:
        """Each rule that the order breaks, with the phases that its classes are in."""
        phase_of = {name: number for number, phase in enumerate(order.phases, 1) for name in phase}
        broken = []
        for rule in rules_among(self, phase_of):
            phases = [phase_of[name] for name in rule.classes]
            if not rule.holds(np.array(phases)):
                where = "phase" if len(phases) == 1 else "phases"
                broken.append(f"{rule}: in {where} {', '.join(map(str, phases))}")
        return broken


ConstraintsLike = Constraints | Mapping[str, Any] | PathLike


def as_constraints(given: ConstraintsLike | None, source: str = "The constraints") -> Constraints:
    """Constraints from a file, or from a table that messages call `source`. None gives no rules."""
    if isinstance(given, Constraints):
        return given
    if isinstance(given, str | os.PathLike):
        return Constraints.load(given)
    return _from_table({} if given is None else given, source)


def with_pins(
    given: ConstraintsLike | None, pins: Pins | None, source: str = "--pin"
) -> Constraints:
    """The constraints, narrowed by the pins that messages call `source`."""
    constraints, more = as_constraints(given), Constraints(pins=pins, source=source)
    if not constraints or not more:
        return constraints or more
    both = f"{constraints.source} and {source}"
    spans = {r.classes[0]: [r.first, r.last] for r in constraints.rules if r.kind == "pins"}
    for pin in more.rules:
        first, last = spans.get(pin.classes[0], (pin.first, pin.last))
        if pin.first > last or pin.last < first:
            raise InputError(f"{both} put {pin.classes[0]!r} in different phases. Pin it once.")
        spans[pin.classes[0]] = [max(first, pin.first), min(last, pin.last)]
    return _from_table(constraints.to_dict() | {"pins": spans}, both)


def rules_among(constraints: Constraints, classes: Iterable[str]) -> list[Rule]:
    """The rules, with each name spelled as in `classes`."""
    typed = list(dict.fromkeys(name for rule in constraints.rules for name in rule.classes))
    spelled = dict(zip(typed, match_names(typed, classes, constraints.source), strict=True))
    rules = []
    for rule in constraints.rules:
        names = tuple(spelled[name] for name in rule.classes)
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"{constraints.source}: {rule} repeats {some(repeated)}. List it once."
            )
        rules.append(replace(rule, classes=names))
    return list(dict.fromkeys(rules))


def _from_table(table: object, source: str) -> Constraints:
    if not isinstance(table, Mapping):
        raise InputError(f"{source}: must be a table with any of the keys {', '.join(KINDS)}.")
    for key in table:
        if key not in KINDS:
            raise InputError(f"{source}: {unknown('kind of rule', str(key), KINDS)}")
    return Constraints(**table, source=source)


def _lists(kind: str, given: object) -> list[Rule]:
    example = f'as in {kind} = [["oak", "maple"]]'
    if not _is_list(given):
        raise InputError(f"{kind} takes lists of classes, {example}, not {given!r}.")
    lists = _items(given)
    if lists and all(map(_is_name, lists)):  # one rule, without the outer brackets
        lists = [lists]
    for names in lists:
        if not _is_list(names) or len(names) < 2 or not all(map(_is_name, names)):
            raise InputError(
                f"each rule of {kind} lists two or more class names, {example}, not {names!r}."
            )
        if kind == "before" and isinstance(names, set | frozenset):
            raise InputError(f"before needs its classes in order: give {names!r} as a list.")
    return [Rule(kind, tuple(map(str, _items(names)))) for names in lists]


def _pins(given: object) -> list[Rule]:
    example = "as in pins = { apple = 1, pear = [2, 4] }"
    if not isinstance(given, Mapping):
        raise InputError(f"pins gives each class its phase, {example}, not {given!r}.")
    rules = []
    for name, phases in given.items():
        span = _items(phases) if _is_list(phases) else [phases, phases]
        if len(span) != 2 or not all(map(_is_whole, span)) or span[0] > span[1]:
            if name in KINDS:
                raise InputError(f"{name} is inside the [pins] table. Move it above that line.")
            quote = " Put a name with a dot in quotes." if isinstance(phases, Mapping) else ""
            raise InputError(
                f"pin {name} takes a phase, or the first and the last phase of a range, "
                f"{example}, not {phases!r}.{quote}"
            )
        rules.append(Rule("pins", (str(name),), int(span[0]), int(span[1])))
    return rules


def _items(values: Any) -> list[Any]:
    """A set's own order changes from one process to the next, and would change a seeded result."""
    return sorted(values, key=repr) if isinstance(values, set | frozenset) else list(values)


def _is_list(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_name(value: object) -> bool:
    return isinstance(value, str) or _is_whole(value)  # some data sets name classes by numbers
