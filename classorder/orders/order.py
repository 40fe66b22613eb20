"""A class order: phases of class names, with where it came from."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from ..arguments import checked
from ..datasets.catalog import load_manifest
from ..datasets.dataset import DatasetRef
from ..datasets.names import match_names, rows_of
from ..errors import InputError, some, validated
from ..files import PathLike, header, write_json
from .parsing.reading import parse_order
from .phases import PhaseOptions, cut

DatasetLike = PathLike | DatasetRef


class Score(BaseModel):
    """An order's value under one matrix and objective.

    No order with these phase sizes has a value below `bound`, and `gap` is
    |value - bound| / bound. Both are None where no bound is known, and `gap` also where a bound
    of 0 is missed. `optimal` is true only when proved.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    metric: str | None = None
    proxy: str | None = None
    objective: str = "sigma-min"
    maximize: bool = False
    value: float
    bound: float | None = None
    gap: float | None = None
    optimal: bool = False


@dataclass(frozen=True, init=False)
class Order:
    """The classes of each phase, by name. It may use a subset of its data set's classes."""

    phases: tuple[tuple[str, ...], ...]
    dataset: DatasetRef | None
    origin: Mapping[str, Any]
    score: Score | None

    @checked
    def __init__(
        self,
        phases: Sequence[Sequence[str]],
        dataset: DatasetRef | None = None,
        origin: Mapping[str, Any] | None = None,
        score: Score | None = None,
    ) -> None:
        object.__setattr__(self, "phases", _checked(phases))
        object.__setattr__(self, "dataset", dataset)
        object.__setattr__(self, "origin", dict(origin or {}))
        object.__setattr__(self, "score", score)

    def __hash__(self) -> int:
        return hash(self.phases)

    @property
    def classes(self) -> tuple[str, ...]:
        """Every class, in the order of arrival."""
        return tuple(name for phase in self.phases for name in phase)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(phase) for phase in self.phases)

    @property
    def id(self) -> str:
        """A hash of the phases, blind to the order inside a phase."""
        canonical = json.dumps([sorted(phase) for phase in self.phases])
        return hashlib.sha256(canonical.encode()).hexdigest()[:12]

    @checked
    def ids(self, dataset: DatasetLike | None = None, *, root: PathLike | None = None) -> list[int]:
        """The data set's label id of each class, in the order of arrival."""
        dataset = self.dataset if dataset is None else dataset
        if dataset is None:
            raise InputError("The order names no data set, so it has no label ids. Give --dataset.")
        manifest = load_manifest(dataset, root)
        return rows_of(self.classes, manifest.classes, f"The order, on {manifest.name}")

    def to_dict(self) -> dict[str, Any]:
        """The object that `save` writes."""
        return {
            **header("order"),
            "dataset": self.dataset and self.dataset.model_dump(),
            "phases": [list(phase) for phase in self.phases],
            "origin": dict(self.origin),
            "score": self.score and self.score.model_dump(),
        }

    @checked
    def save(self, path: PathLike) -> None:
        write_json(path, self.to_dict())

    @staticmethod
    @checked
    def load(
        path: PathLike,
        *,
        dataset: DatasetLike | None = None,
        root: PathLike | None = None,
        per_phase: int | None = None,
        base: int | None = None,
        phases: str | Sequence[int] | None = None,
        entries: str | None = None,
    ) -> "Order":
        """Read an order file, or a flat list of names or label ids that the phase options cut.

        `dataset` replaces the file's own. `entries` says what integers are, where that is not
        clear: "names", "ids" or "positions" (Mammoth's inverse list). Of several orders in one
        file, "FILE#2" picks the second, and "FILE#KEY" the one under that key.
        """
        options = PhaseOptions(per_phase, base, phases)
        return read_order(path, options, dataset=dataset, root=root, entries=entries)


def as_spelled(order: Order, classes: Sequence[str], dataset: DatasetRef) -> Order:
    """The order with its names as they are among the `classes` of `dataset`."""
    names = match_names(order.classes, classes, f"The order, on {dataset.name}")
    return Order(cut(names, order.sizes), dataset)


def read_order(path: PathLike, options: PhaseOptions, **context: Any) -> Order:
    """`Order.load`, with the keywords of `parse_order`. Every error names the file."""
    try:
        parsed = parse_order(path, options, **context)
        score = None if parsed.score is None else validated("score", Score, parsed.score)
        return Order(parsed.phases, parsed.dataset, parsed.origin, score)
    except InputError as error:
        if str(error).startswith(f"{path}:"):
            raise
        raise InputError(f"{path}: {error}") from error


def _checked(phases: Sequence[Sequence[str]]) -> tuple[tuple[str, ...], ...]:
    if len(phases) == 0:
        raise InputError("The order has no classes.")
    for number, phase in enumerate(phases, 1):
        if len(phase) == 0:
            raise InputError(f"Phase {number} is empty. Remove it, or give it a class.")
        for name in phase:
            if not name.strip():
                raise InputError(f"Phase {number} holds {name!r}, which is not a class name.")
    named = tuple(tuple(str(name) for name in phase) for phase in phases)
    counts = Counter(name for phase in named for name in phase)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"The order repeats {some(repeated)}. List each class once.")
    return named
