"""A classifier in scikit-learn's style as a learner: we feed it each phase, and test it."""

import inspect
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..cil.result import Guesses
from ..datasets.dataset import Dataset, DatasetRef, Split, SplitName, require_new_samples
from ..datasets.load import load_dataset
from ..errors import InputError, some
from ..orders.order import Order
from .learner import Identity, Learner, Trial
from .live_code import Snapshot, live_digest
from .outcome import UNSEEN, Outcome, Predictions
from .python import ACCEPTED, PythonLearner, label_of, plain


def is_estimator(given: object) -> bool:
    has_both = hasattr(given, "partial_fit") and hasattr(given, "predict")
    return has_both and not isinstance(given, type)


def estimator_learner(
    given: object, *, label: str, dataset: DatasetRef, download: bool, skip_unreadable: bool
) -> Learner:
    fresh = _checked_estimator(given)
    kind, parameters = type(fresh), _parameters(fresh)
    own = "" if kind.__module__.startswith("sklearn.") else kind.__module__
    return Estimator(
        given=Snapshot(fresh, [kind, parameters], own, label),
        settings={key: _setting(value) for key, value in parameters.items()},
        dataset=dataset,
        download=download,
        skip_unreadable=skip_unreadable,
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimator(PythonLearner):
    settings: Mapping[str, Any]
    download: bool = False
    skip_unreadable: bool = False

    def identity(self, trial: Trial) -> Identity:
        return Identity(
            method=f"estimator:{self._label}",
            seed=trial.seed,
            split=trial.split,
            phases=self._phases(trial.order),
            data=self._data(trial.split).fingerprint,
            settings=dict(self.settings),
            asked=[self.given.label, dict(self.settings)],
            code=self._code,
        )

    def _outcome(self, trial: Trial, folder: Path, device: str) -> Outcome:
        data, phases = self._data(trial.split), self._phases(trial.order)
        label_of_class = {name: label for label, name in enumerate(data.classes)}
        arrivals = [[label_of_class[name] for name in phase] for phase in phases]
        predicted = np.array(list(self._guesses(data, arrivals, trial.seed % 2**32)))
        labels = data.test.labels
        Predictions(data.classes, labels, predicted, self._may_be_random).save(folder)

        position = np.full(len(data.classes), UNSEEN)
        position[np.concatenate(arrivals)] = np.arange(sum(map(len, phases)))
        tests = []
        for number, guessed in enumerate(predicted, 1):
            tested = guessed != UNSEEN
            guesses = Guesses(position[labels[tested]], position[guessed[tested], None])
            tests.append(guesses.metrics(phases[:number]))
        return Outcome(
            phases=tuple(map(tuple, phases)),
            accuracy=tuple(test["accuracy"] for test in tests),
            per_class=tuple(test["per_class"] for test in tests),
            confusion=guesses.confusion(Order(phases).classes),
            matrix=tuple(test["phase_accuracies"] for test in tests),
            duplicates=data.duplicates,
        )

    def _guesses(
        self, data: Dataset, arrivals: list[list[int]], seed: int
    ) -> Iterator[NDArray[np.int64]]:
        """After each phase, the label that it gives each test sample of the classes so far."""
        estimator, targets = _fresh(self.given.restored(), seed), _targets(data.classes)
        known = {targets[label].item(): label for phase in arrivals for label in phase}
        taken = inspect.signature(estimator.partial_fit).parameters.values()
        wants_classes = any(one.name == "classes" or one.kind is one.VAR_KEYWORD for one in taken)
        told = {"classes": np.array(sorted(known))} if wants_classes else {}
        tested = np.zeros(len(data.test.labels), bool)
        for new in arrivals:
            fed = np.isin(data.train.labels, new)
            estimator.partial_fit(_flat(data.train, fed), targets[data.train.labels[fed]], **told)
            tested |= np.isin(data.test.labels, new)
            with np.errstate(divide="ignore"):  # naive Bayes takes the log of a later class's prior
                answers = np.ravel(plain(estimator.predict(_flat(data.test, tested)))).tolist()
            if len(answers) != tested.sum() or not known.keys() >= set(answers):
                raise InputError(
                    f"{self._label}.predict gave {some(answers, 3)} for {tested.sum():,} samples. "
                    f"It must give one label for each, such as {some(known, 3)}."
                )
            guessed = np.full(len(tested), UNSEEN)
            guessed[tested] = [known[answer] for answer in answers]
            yield guessed

    @property
    def _may_be_random(self) -> bool:
        estimator = self.given.value
        return not type(estimator).__module__.startswith("sklearn.") or bool(_seed_keys(estimator))

    def _phases(self, order: Order) -> list[list[str]]:
        """Sorted, since the order inside a phase changes nothing."""
        return [sorted(phase, key=self._classes.index) for phase in self._named(order).phases]

    def data(self) -> Dataset:
        return self._data("test")

    def _data(self, split: SplitName) -> Dataset:
        if split not in self._loaded:
            loading: Any = {"download": self.download, "skip_unreadable": self.skip_unreadable}
            self._loaded[split] = load_dataset(self.dataset, split=split, **loading)
        require_new_samples(self._loaded[split])
        return self._loaded[split]

    @cached_property
    def _loaded(self) -> dict[SplitName, Dataset]:
        return {}


def _checked_estimator(given: Any) -> Any:
    from sklearn.base import ClusterMixin, RegressorMixin  # slow to import

    name = label_of(given)
    if isinstance(given, ClusterMixin | RegressorMixin):
        raise InputError(f"method: {name} is not a classifier. {ACCEPTED}")
    try:
        fresh = _fresh(given, 0)
    except (AttributeError, RuntimeError, TypeError) as error:
        raise InputError(f"method: {name} cannot be cloned for each run: {error}") from error
    if not hasattr(fresh, "get_params") and (learnt := _learnt(fresh)):
        raise InputError(f"method: {name} has learnt {some(learnt)} already. Give a new one.")
    return fresh


def _learnt(estimator: Any) -> list[str]:
    """A plain object is copied whole. It has learnt what is filled in it and empty in a new one."""
    state = getattr(estimator, "__dict__", {})
    filled = [key for key, value in state.items() if _is_filled(value)]
    found = [key for key in state if re.fullmatch("[^_].*_", key) and plain(state[key])]
    with suppress(Exception):  # the constructor may need more than the object keeps
        kind = type(estimator)
        new = kind(
            **{key: state[key] for key in inspect.signature(kind).parameters if key in state}
        )
        found += [key for key in filled if not _is_filled(getattr(new, key, None))]
    return list(dict.fromkeys(found))


def _is_filled(value: Any) -> bool:
    if isinstance(value, list | dict | set):
        return bool(value)
    return bool(getattr(value, "ndim", 0) and value.any())


def _fresh(estimator: Any, seed: int) -> Any:
    """An untrained copy, with the seed as every `random_state` in it."""
    from sklearn.base import clone

    fresh = clone(estimator, safe=False)
    if hasattr(fresh, "get_params"):
        if keys := _seed_keys(fresh):
            fresh.set_params(**dict.fromkeys(keys, seed))
    elif hasattr(fresh, "random_state"):
        fresh.random_state = seed
    return fresh


def _seed_keys(estimator: Any) -> list[str]:
    return [key for key in estimator.get_params() if key.rpartition("__")[2] == "random_state"]


def _parameters(estimator: Any) -> dict[str, Any]:
    """An estimator inside stands as its class, since its own parameters are listed too."""
    if not hasattr(estimator, "get_params"):
        return {"state": estimator}
    return {
        key: type(value) if hasattr(value, "get_params") and not isinstance(value, type) else value
        for key, value in estimator.get_params().items()
    }


def _setting(value: object) -> object:
    is_plain = type(value) in (bool, int, str, type(None))
    return (
        value if is_plain or (type(value) is float and math.isfinite(value)) else live_digest(value)
    )


def _targets(classes: tuple[str, ...]) -> NDArray[Any]:
    """Each class as the user's labels spell it, which `class_weight` and its like rely on."""
    are_numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in classes)
    return np.array([int(name) for name in classes] if are_numbers else classes)


def _flat(split: Split, chosen: NDArray[np.bool_]) -> NDArray[np.float32]:
    rows = split.read(np.flatnonzero(chosen))
    return rows if rows.ndim == 2 else rows.reshape(len(rows), -1) / np.float32(255)
