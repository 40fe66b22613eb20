"""Learners that are Python objects: what they all share, and the plain function."""

import inspect
import random
import re
import sys
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.catalog import load_manifest
from ..datasets.dataset import DatasetRef
from ..errors import InputError
from ..hashing import digest
from ..orders.order import Order, as_spelled
from .learner import Identity, Learner, Trial
from .live_code import Snapshot
from .outcome import Outcome
from .reads import Input, changed_inputs
from .recorder.sitecustomize import is_installed
from .recording import Recording
from .reported import checked_outcome

ACCEPTED = (
    "Give a method's name, a Method class, a function learner(order, seed), or a classifier with "
    "partial_fit and predict."
)


def function_learner(given: object, *, label: str, dataset: DatasetRef) -> Learner:
    if isinstance(given, type):
        name = given.__name__
        advice = f"Give an instance: {name}()." if hasattr(given, "partial_fit") else ACCEPTED
        raise InputError(f"method: {name} is a class, and no Method. {advice}")
    if not callable(given) or hasattr(given, "fit"):
        lack = "has no partial_fit and predict" if hasattr(given, "fit") else "is not a learner"
        raise InputError(f"method: this {type(given).__name__} {lack}. {ACCEPTED}")
    try:
        inspect.signature(given).bind("order", "seed", **dict.fromkeys(_extras(given)))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"method: {label_of(given)} cannot be called as learner(order, seed): {error}."
        ) from error
    own = getattr(_inner(given), "__module__", "")
    return Function(given=Snapshot(given, given, own, label), dataset=dataset)


def label_of(given: object) -> str:
    name = getattr(_inner(given), "__name__", type(_inner(given)).__name__)
    return re.sub(r"\W", "", name)


@dataclass(frozen=True, kw_only=True, eq=False)
class PythonLearner(Learner):
    given: Snapshot
    dataset: DatasetRef
    base: Path = field(default_factory=Path.cwd)  # where the paths that it reads start

    def run(self, trial: Trial, folder: Path, device: str, shared: Path | None) -> None:
        recording = Recording(folder, self.base)
        recording.begin(named=self.given.named_files)
        started = time.monotonic()
        with _alike_in_any_process(trial.seed % 2**32), recording.of_this_process():
            outcome = self._outcome(trial, folder, device)
        seconds = round(time.monotonic() - started, 3)
        recording.end()
        outcome.model_copy(update={"seconds": seconds}).save(folder)

    def changed_inputs(self, folder: Path, known: dict[Input, str]) -> dict[str, str]:
        return changed_inputs(folder, self.base, (), known)

    @abstractmethod
    def _outcome(self, trial: Trial, folder: Path, device: str) -> Outcome: ...

    @property
    def _label(self) -> str:
        return label_of(self.given.value)

    @cached_property
    def _code(self) -> dict[str, str]:
        return self.given.code(self._label)

    @cached_property
    def _classes(self) -> tuple[str, ...]:
        return load_manifest(self.dataset).classes

    def _named(self, order: Order) -> Order:
        return as_spelled(order, self._classes, self.dataset)


@dataclass(frozen=True, kw_only=True, eq=False)
class Function(PythonLearner):
    @property
    def has_val(self) -> bool:
        return "split" in _extras(self.given.value)

    def identity(self, trial: Trial) -> Identity:
        return Identity(
            method=f"function:{self._label}",
            seed=trial.seed,
            split=trial.split if self.has_val else "test",
            phases=[list(phase) for phase in self._named(trial.order).phases],
            data=digest(self._classes),  # the function finds the samples itself
            asked=self.given.label,
            code=self._code,
        )

    def _outcome(self, trial: Trial, folder: Path, device: str) -> Outcome:
        function, order = self.given.restored(), self._named(trial.order)
        offered = {"split": trial.split, "device": device}
        given = function(order, trial.seed, **{key: offered[key] for key in _extras(function)})
        content = plain(given)
        if not isinstance(content, list | dict):
            raise InputError(
                f"{self._label} returned {given!r:.60}. Return a list with the accuracy after "
                'each phase, in percent, or {"accuracy": [...], "per_class": [...]}.'
            )
        content = content if isinstance(content, dict) else {"accuracy": content}
        return checked_outcome(f"What {self._label} returned", content, order)


@contextmanager
def _alike_in_any_process(seed: int) -> Iterator[None]:
    """The global generators start from the seed, and the command line is out of reach."""
    generators: list[tuple[Any, Any, Any]] = [
        (random.getstate(), random.setstate, random.seed),
        (np.random.get_state(), np.random.set_state, np.random.seed),  # noqa: NPY002
    ]
    if torch := sys.modules.get("torch"):
        generators.append((torch.get_rng_state(), torch.set_rng_state, torch.manual_seed))
    for _, _, start in generators:
        start(seed)
    arguments, sys.argv = sys.argv, _Unparsed(sys.argv)
    try:
        yield
    finally:
        sys.argv = arguments
        for state, restore, _ in generators:
            restore(state)


class _Unparsed(list[str]):
    """Settings from the command line are in no run's key, and a job has other ones."""

    def __getitem__(self, index: Any) -> Any:
        file = sys._getframe(1).f_code.co_filename
        if index != 0 and (Path(file).name == "argparse.py" or not is_installed(file)):
            raise InputError(
                "The learner reads the command line as it runs, so a change there would go "
                "unseen. Parse it before the study and pass the values in, or use parse_args([])."
            )
        return super().__getitem__(index)


def _inner(given: object) -> object:
    return _inner(given.func) if isinstance(given, partial) else given


def _extras(function: Any) -> list[str]:
    """What a function asks for, beyond the order and the seed."""
    return [key for key in ("split", "device") if key in inspect.signature(function).parameters]


def plain(value: Any) -> Any:
    """Arrays, tensors and their scalars as lists and numbers, and keys as text."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list | tuple | Iterator) else value
