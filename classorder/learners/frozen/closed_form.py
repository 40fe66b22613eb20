"""A closed-form learner as studies, stress tests and `cil-run` see it."""

import gc
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import get_ident
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...cil.curriculum import Curriculum
from ...cil.registry import CLOSED_FORM, closed_form_name
from ...cil.result import Guesses, PhaseResult
from ...datasets.dataset import Dataset, DatasetRef, SplitName
from ...datasets.load import load_dataset
from ...errors import InputError, some, suggest, unknown, validated
from ...features.backbone import SETTINGS, FrozenBackbone, as_identity
from ...files import PathLike
from ...limits import check_memory, check_solved
from ...orders.order import Order
from ...progress import log
from ...training.device import choose_device
from ..learner import Identity, Learner, Trial
from ..legacy import ClosedFormIdentity
from ..outcome import UNSEEN, Predictions
from .class_means import Fecam, Ncm, Slda
from .classifier import Classifier, PerClass, Scores, Settings
from .ridge import Ranpac, Ridge

KEPT = 2  # a learner and its baseline
_recent: dict[object, "Fitted"] = {}


CLASSIFIERS: dict[str, type[Classifier[Any]]] = {
    kind.__name__.lower(): kind for kind in (Ncm, Ridge, Ranpac, Fecam, Slda)
}


@dataclass(frozen=True)
class Fitted:
    """A classifier on the classes of an order, with the samples that test it.

    Class c is `classes[c]`. They come in the data set's order, whatever the class order is.
    """

    classes: tuple[str, ...]
    classifier: Classifier[Any]
    queries: NDArray[np.float32]  # the test samples of these classes, class by class
    labels: NDArray[np.int64]

    @cached_property
    def all_scores(self) -> Scores:
        """Of every test sample, once all classes are seen."""
        every = range(len(self.classes))
        return self.classifier.scores(every, every, self.queries)

    def test_scores(self, seen: Sequence[int], new: Sequence[int]) -> Scores:
        """Of the test samples of the classes `seen`, for those classes."""
        tested = np.isin(self.labels, seen)
        if isinstance(self.classifier, PerClass):
            scores: Scores = self.all_scores[np.ix_(np.flatnonzero(tested), np.array(seen))]
            return scores
        return self.classifier.scores(seen, new, self.queries[tested])


@dataclass(frozen=True, kw_only=True, eq=False)
class Frozen(Learner):
    """Without a `backbone`, the data set must hold embeddings."""

    method: str
    dataset: PathLike | DatasetRef | Dataset
    root: PathLike | None = None
    backbone: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    download: bool = False
    skip_unreadable: bool = False

    def __post_init__(self) -> None:
        if (name := closed_form_name(self.method)) is None:
            raise unknown("closed-form method", self.method, CLOSED_FORM)
        object.__setattr__(self, "method", name)
        changed = self.values.model_dump(include=set(SETTINGS), exclude_defaults=True)
        if changed and not self.backbone:
            raise InputError(f"{name}: {min(changed)} is a backbone's setting. Give --backbone.")

    @staticmethod
    def keys(method: str) -> set[str]:
        """The settings that a closed-form method takes."""
        return set(CLASSIFIERS[str(closed_form_name(method))].settings_type.model_fields)

    @property
    def kind(self) -> type[Classifier[Any]]:
        return CLASSIFIERS[self.method]

    @property
    def deterministic(self) -> bool:
        """Whether the seed changes nothing."""
        return not self.values.is_random

    @cached_property
    def values(self) -> Settings:
        known = self.keys(self.method)
        for key in self.settings:
            if key not in known:
                raise InputError(
                    f"--set: {key!r} is not a setting of {self.method}, which is not trained."
                    f"{suggest(key, known)} Its settings are: {', '.join(sorted(known))}."
                )
        given = {k: None if str(v).lower() == "none" else v for k, v in self.settings.items()}
        return validated(f"The settings of {self.method}", self.kind.settings_type, given)

    def identity(self, trial: Trial) -> Identity:
        curriculum = self.curriculum(trial.order, trial.split)
        first = self.kind.settings_type(**self.values.first_defaults).model_dump(mode="json")
        values = self.values.model_dump(mode="json")
        changed = {key: value for key, value in values.items() if value != first[key]}
        data, resizing = as_identity(self._fingerprint(curriculum.data))
        return ClosedFormIdentity(
            method=self.method,
            data=data,
            settings=changed | resizing,
            asked=self.values.model_dump(mode="json", exclude_defaults=True),
            revision=self.values.revision,
            seed=trial.seed,
            split=trial.split,
            phases=[list(phase) for phase in curriculum.phases],
            described={"recipe": self._recipe, "dataset": curriculum.data.ref.model_dump()},
        )

    def run(self, trial: Trial, folder: Path, device: str, shared: Path | None) -> None:
        curriculum = self.curriculum(trial.order, trial.split)
        fit = self.fit(trial, device)
        results, guesses = zip(*_tested(fit, curriculum.phases), strict=True)
        predicted = np.full((len(results), len(fit.labels)), UNSEEN)
        arrived = np.array([fit.classes.index(name) for name in curriculum.classes])
        for phase, guessed in zip(predicted, guesses, strict=True):
            tested = np.isin(fit.labels, arrived[: int(guessed.labels.max()) + 1])
            phase[tested] = arrived[guessed.best[:, 0]]
        Predictions(fit.classes, fit.labels, predicted, seeded=not self.deterministic).save(folder)
        confusion = guesses[-1].confusion(curriculum.classes)
        curriculum.result(
            results, method=self.method, seed=trial.seed, recipe=self._recipe, confusion=confusion
        ).save(folder / "result.json")

    def data(self) -> Dataset:
        return self._given

    def curriculum(self, order: Order, split: SplitName = "test") -> Curriculum:
        """The order joined to the data as it is given: images, or embeddings."""
        return Curriculum(order, self._val if split == "val" else self._given, self.values.shots)

    def fit(self, trial: Trial, device: str) -> Fitted:
        """The classifier for the trial's classes. Images that are not cached are embedded here.

        The last few are remembered, so the runs of a study in one process share their scores.
        """
        curriculum = self.curriculum(trial.order, trial.split)
        data, seed = curriculum.data, 0 if self.deterministic else trial.seed
        rows = [rows.numpy() for phase in curriculum.rows for rows in phase]
        rows_of = dict(zip(curriculum.classes, rows, strict=True))
        ids = {name: label for label, name in enumerate(data.classes) if name in rows_of}
        counts = tuple((name, len(rows_of[name])) for name in ids)
        # A classifier has running sums, so each thread needs its own.
        key = (self.kind, self.values, seed, self._fingerprint(data), counts, get_ident())
        if known := _recent.get(key):
            return known
        if not self.deterministic:
            gc.collect()  # the run before may have left gigabytes in reference cycles
        if self.network is not None:
            embedded = self.network.embedded(self._given, choose_device(device))
            data = load_dataset(embedded, split=trial.split)
        tested = [np.flatnonzero(data.test.labels == label) for label in ids.values()]
        classifier = self.kind(self.values, data.train, [rows_of[name] for name in ids], seed)
        source, queries = f"{self.method} on {data.ref.name}", sum(map(len, tested))
        check_solved(classifier.side, source)
        check_memory(
            8 * classifier.numbers_held + queries * (8 * len(ids) + 4 * classifier.width), source
        )
        fit = Fitted(
            classes=tuple(ids),
            classifier=classifier,
            queries=data.test.read(np.concatenate(tested)),
            labels=np.repeat(np.arange(len(ids)), [len(rows) for rows in tested]),
        )
        if self.deterministic:  # otherwise the next run has another seed
            for old in list(_recent)[: 1 - KEPT]:
                _recent.pop(old, None)
            _recent[key] = fit
        return fit

    @cached_property
    def network(self) -> FrozenBackbone | None:
        if not self.backbone:
            return None
        return FrozenBackbone.named(self.backbone, **self.values.model_dump(include=set(SETTINGS)))

    @property
    def _recipe(self) -> dict[str, Any]:
        backbone = self.network and self.network.model.name
        return {"backbone": backbone, **self.values.model_dump(mode="json")}

    @cached_property
    def _given(self) -> Dataset:
        loading: Any = {"download": self.download, "skip_unreadable": self.skip_unreadable}
        if self.network is not None:
            return self.network.images(self.dataset, self.root, **loading)
        data = load_dataset(self.dataset, self.root, **loading)
        if not data.is_embeddings:
            raise InputError(
                f"{self.method} works on embeddings, and {data.ref.name} holds images. Give "
                "--backbone, such as facebook/dinov2-small, or embeddings as --dataset."
            )
        return data

    @cached_property
    def _val(self) -> Dataset:
        return load_dataset(self._given, split="val")

    def _fingerprint(self, data: Dataset) -> str:
        return data.fingerprint if self.network is None else self.network.fingerprint_of(data)


def _tested(fit: Fitted, phases: Sequence[Sequence[str]]) -> Iterator[tuple[PhaseResult, Guesses]]:
    label_of = {name: label for label, name in enumerate(fit.classes)}
    arrived = [label_of[name] for phase in phases for name in phase]
    position_of, count = np.argsort(arrived), 0
    for number, names in enumerate(phases, 1):
        started, count = time.perf_counter(), count + len(names)
        seen, new = np.sort(arrived[:count]), arrived[count - len(names) : count]
        scores = fit.test_scores(seen.tolist(), new)
        best = np.empty((len(scores), min(5, count)), np.int64)
        for rank in best.T:  # one by one, so that ties go to the lowest label in every order
            rank[:] = scores.argmax(1)
            scores[np.arange(len(scores)), rank] = -np.inf
        labels = position_of[fit.labels[np.isin(fit.labels, seen)]]
        guesses = Guesses(labels, position_of[seen[best]])
        result = PhaseResult(
            classes=tuple(names),
            train_images=len(fit.classifier.labels(new)),
            seconds=round(time.perf_counter() - started, 3),
            device="cpu",
            compiled=False,
            bfloat16=False,
            **guesses.metrics(phases[:number]),
        )
        told = some(names, 10)
        log.info("Phase %d of %d: %.2f%%, with %s new", number, len(phases), result.accuracy, told)
        yield result, guesses
