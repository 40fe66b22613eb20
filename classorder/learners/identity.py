"""A run's identity: all that can change its numbers, and the names that are made from it."""

import json
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from ..datasets.dataset import SplitName
from ..errors import some
from ..hashing import digest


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
    """The device is not part of it, and neither is classorder's version."""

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
        for key in ("method", "seed", "split"):
            if (there := getattr(earlier, key)) != (here := getattr(self, key)):
                return f"{key} is {there!r} there and {here!r} here"
        wording = {"phases": "another order", "data": "other data", "novelty": "other distances"}
        for key, words in wording.items():
            if getattr(earlier, key) != getattr(self, key):
                return words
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


def _key(content: object) -> str:
    return digest(json.dumps(content, sort_keys=True))
