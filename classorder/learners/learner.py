"""The one seam between experiments and whatever learns: a Learner, a Trial and their Identity."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from ..datasets.dataset import Dataset, SplitName
from ..errors import some
from ..hashing import digest
from ..orders.order import Order
from .reads import Input


class Basis(BaseModel):
    """The part that all runs of one learner on one split have in common."""

    model_config = ConfigDict(frozen=True)

    method: str  # a built-in name, MODULE:CLASS, "command" or a framework's name
    data: str  # a fingerprint of the samples as they are fed
    settings: dict[str, Any] = {}  # plain values; of a recipe, those that differ from the table's
    code: dict[str, str] = {}  # the user's files by name, each with its hash
    revision: int = 1  # of our own code for this learner

    @property
    def key(self) -> str:
        return _key(self.model_dump(mode="json", exclude={"asked"}))

    def edits_since(self, earlier: "Basis") -> list[str]:
        """The user's files that were changed, added or removed."""
        names = sorted(self.code.keys() | earlier.code.keys())
        return [name for name in names if self.code.get(name) != earlier.code.get(name)]

    def settings_since(self, earlier: "Basis") -> list[str]:
        keys = sorted(self.settings.keys() | earlier.settings.keys())
        here, there = (basis.model_dump(mode="json")["settings"] for basis in (self, earlier))
        return [key for key in keys if here.get(key, ...) != there.get(key, ...)]


class Identity(Basis):
    """All that can change a run's numbers. Neither the device nor our version is part of it."""

    seed: int
    split: SplitName
    phases: list[list[str]]
    novelty: list[float] | None = None  # what adaptive distillation takes from the distances

    # Not in `key`.
    asked: Any = None  # the user's own choices, where we fill in the rest of the `settings`
    described: dict[str, Any] = Field({}, exclude=True)  # more keys for run.json

    @property
    def basis(self) -> Basis:
        return Basis(**{key: getattr(self, key) for key in Basis.model_fields})

    @property
    def request(self) -> str:
        """A hash that outlasts an edit of the user's code, and a change of our code or recipes."""
        content = self.model_dump(mode="json", exclude={"code", "revision"})
        return _key(content if self.asked is None else content | {"settings": self.asked})

    def folder_name(self, key: str) -> str:
        name = self.method.rpartition(":")[2].rpartition(".")[2]
        return f"{name}-seed{self.seed}{'-val' * (self.split == 'val')}-{key}"

    def difference(self, earlier: "Identity") -> str | None:
        """What tells another run from this one, in words, apart from the settings and revision."""
        keys = ("method", "seed", "split", "phases", "data", "novelty")
        if difference := first_difference(dict(earlier), {key: getattr(self, key) for key in keys}):
            return difference
        if edits := self.edits_since(earlier):
            return f"a source file has changed: {some(edits)}"
        return None


def first_difference(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str | None:
    """In words, between what a run.json holds and what is asked for."""
    wording = {
        "phases": "another order",
        "data": "other data",
        "code": "the method's source file has changed",
        "novelty": "other distances",
    }
    for key, value in wanted.items():
        if stored.get(key) == value:
            continue
        if key == "recipe" and isinstance(stored.get(key), dict):
            return first_difference(stored[key], value)
        return wording.get(key, f"{key} is {stored.get(key)!r} there and {value!r} here")
    return None


def numbered(name: str) -> Iterator[str]:
    """Folders for one identity. A later one is taken when something that the run read changes."""
    return (name if number == 1 else f"{name}-{number}" for number in count(1))


@dataclass(frozen=True)
class Trial:
    """All that differs between two runs of one learner."""

    order: Order
    seed: int
    split: SplitName = "test"


class Learner(ABC):
    """It is pickled for workers, so it holds names and settings, and loads its data itself.

    What it has loaded or hashed belongs in a `cached_property`. A copy drops those, so each run
    looks at the data and the code as they are then.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    @property
    def has_val(self) -> bool:
        """False if a trial on `val` is really measured on the test split."""
        return True

    @abstractmethod
    def identity(self, trial: Trial) -> Identity:
        """What names the run. Raises InputError if it cannot be done, and trains nothing."""

    @abstractmethod
    def run(self, trial: Trial, folder: Path, device: str, shared: Path | None) -> None:
        """Do the run, or resume it, and leave in `folder` what `Outcome.load` reads.

        The caller holds the folder. `shared` is for work that several runs have in common.
        """

    def rehearse(self, trial: Trial, device: str, shared: Path) -> float | None:
        """The run's seconds as measured in a short rehearsal, or None if they cannot be told."""
        return None

    def describe(self, label: str) -> None:  # noqa: B027
        """Log what the user should know before the runs begin."""

    def data(self) -> Dataset | None:
        """With the test split. None where the learner reads its own."""
        return None

    def check_can_start(self) -> None:  # noqa: B027
        """Refuse what only a new run needs, so that finished ones still open."""

    def code_as_in(self, earlier: Basis, now: Basis) -> dict[str, str]:
        """The hashes of the user's code now, by the rule that an earlier run was stored under."""
        return now.code

    def changed_inputs(self, folder: Path, known: dict[Input, str]) -> dict[str, str]:
        """What the run in `folder` read and is different now, each with its present state."""
        return {}

    def outdated(self, earlier: Basis, now: Basis, folder: Path) -> str | None:
        """Why a change of ours makes the run in `folder` another than the same request is now."""
        if earlier.revision != now.revision:
            return f"classorder's {now.method} has been corrected since"
        if (keys := now.settings_since(earlier)) and not now.edits_since(earlier):
            return f"classorder's recipe or default has another {some(keys)} now"
        return None


def _key(content: object) -> str:
    return digest(json.dumps(content, sort_keys=True))
