"""What a guide is made from: a shipped file, a proxy, embeddings, or a learner's own runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import resources
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..datasets.catalog import load_manifest
from ..datasets.dataset import Dataset, DatasetRef, Split
from ..errors import InputError, some
from ..hashing import digest
from ..progress import log

if TYPE_CHECKING:
    from ..learners.frozen.classifier import Scores
    from ..learners.outcome import Outcome
    from .guide import Guide

SHIPPED = Path(str(resources.files("classorder.manifests"))) / "standard"
VERSIONS = {"cifar100": "cifar100/v1", "cifar25": "cifar25/v1", "digits": "digits/v1"}

IMAGES, LEAST_IMAGES = 50_000, 64  # that a guide keeps: in all, and of each class


class NoGuide(InputError):
    """None was named, and the data set's samples are not at hand."""


@dataclass(frozen=True)
class Made:
    name: str
    key: str  # changes with all that it is made from
    make: Callable[[], "Guide"]
    saw_test: bool = False


@dataclass(frozen=True)
class GuideSource:
    """`given` is --guide. The recipe and its settings are the proxy's, or a backbone's sizes."""

    given: str | None
    dataset: DatasetRef
    recipe: str | Path | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    loading: Mapping[str, Any] = field(default_factory=dict)
    device: str = "auto"
    seed: int = 0

    @property
    def version(self) -> str | None:
        """Of the shipped guide, if it is that one."""
        return None if self.given else VERSIONS.get(self.dataset.name)

    @cached_property
    def found(self) -> Made:
        """It checks the source, and computes nothing."""
        if version := self.version:
            return Made(version, version, lambda: self._shipped(version))
        if self.given is None or self.given == "proxy":
            return self._of_own_data()
        if self.given == "none":
            raise InputError("--guide none is for a stress test. This order needs a guide.")
        path = Path(self.given).expanduser()
        if path.is_file():
            return self._of_embeddings(path)
        if path.is_dir() and not (path / "config.json").is_file():
            return _of_runs(path)
        if path.suffix.lower() in (".npz", ".csv"):
            raise InputError(f"--guide {self.given}: no such file.")
        return self._of_backbone(self.given)

    def guide(self) -> "Guide":
        if not self.version:
            log.info("Making the guide from %s.", self.found.name)
        return self.found.make().among(load_manifest(self.dataset).classes)

    def _shipped(self, version: str) -> "Guide":
        from .guide import Guide

        return Guide.load(SHIPPED / f"{version.replace('/', '-')}.npz")

    def _of_own_data(self) -> Made:
        from ..features.training_data import training_data
        from ..training.device import choose_device
        from ..training.recipe import Recipe, load_recipe, own_values

        recipe = load_recipe(self.recipe, self.settings, kind=Recipe)
        device = choose_device(self.device)
        chosen = {key for layer in own_values(self.recipe, self.settings)[1] for key in layer}
        refusal = InputError if self.given else NoGuide
        try:
            recipe, data = training_data(
                recipe, chosen, self.dataset, None, device=device, **self.loading
            )
        except InputError as error:
            raise refusal(
                f"A guide needs the samples. {error} Or give --guide embeddings or a finished "
                "run; or take the balanced orders, which need no guide."
            ) from error
        _require_two(data, refusal)
        if data.is_embeddings:
            return _by_nearest_mean("its embeddings", data.fingerprint, lambda: data)
        values = recipe.model_dump(mode="json", exclude_defaults=True)

        def make() -> "Guide":
            from ..features.proxies import held_out_logits
            from .guide import Guide

            rows = _kept_rows(data)
            logits = held_out_logits(data, recipe, rows, device, self.seed)
            return Guide.of("the proxy", data.classes, logits)

        return Made("the proxy", digest([data.fingerprint, data.flip, values, self.seed]), make)

    def _of_embeddings(self, path: Path) -> Made:
        from ..datasets.embeddings import load_embeddings
        from ..features.proxies import described_by

        data = described_by(load_embeddings(path), self.dataset)
        return _by_nearest_mean(path.name, data.fingerprint, lambda: data)

    def _of_backbone(self, name: str) -> Made:
        from ..datasets.load import subset
        from ..features.backbone import SETTINGS, FrozenBackbone
        from ..training.device import choose_device

        sizes = {key: value for key, value in self.settings.items() if key in SETTINGS}
        backbone = FrozenBackbone.named(name, **sizes)
        images = backbone.images(self.dataset, None, **self.loading)

        def embedded() -> Dataset:
            """Only the images that the guide keeps."""
            rows = np.sort(np.concatenate(_kept_rows(images)))
            few = replace(images, train=subset(images.train, rows), own_val=None)
            if len(rows) < len(images.train.labels):
                few = replace(few, fingerprint=digest([images.fingerprint, rows.tobytes()]))
            return backbone.embedded(few, choose_device(self.device), test=False)

        return _by_nearest_mean(Path(name).name, backbone.fingerprint_of(images), embedded)


def _images_a_class(classes: int) -> int:
    return int(np.clip(IMAGES // classes, LEAST_IMAGES, 8 * LEAST_IMAGES))


def _kept_rows(data: Dataset) -> list[Any]:
    """Each class's training rows; of many, some that are evenly spaced."""
    labels, most = data.train.labels, _images_a_class(len(data.classes))
    by_class = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    return [rows[np.unique(np.arange(most) * len(rows) // most)] for rows in by_class]


def _require_two(data: Dataset, error: type[InputError] = InputError) -> None:
    counts = np.bincount(data.train.labels, minlength=len(data.classes))
    if few := [name for name, count in zip(data.classes, counts, strict=True) if count < 2]:
        raise error(
            f"{data.ref.name}: a guide leaves each training sample out in turn, so it needs two "
            f"of {some(few)}. Add samples, or take the balanced orders."
        )


def nearest_mean_guide(
    name: str, classes: Sequence[str], vectors: Split, rows: Sequence[Any]
) -> "Guide":
    """Each of a class's `rows` is left out of its mean in turn."""
    from ..learners.frozen.class_means import Ncm
    from ..learners.frozen.classifier import Settings
    from .guide import Guide

    ncm, every = Ncm(Settings(), vectors, rows, 0), range(len(classes))
    return Guide.of(name, classes, (ncm.left_out(every, [label]) for label in every))


def _by_nearest_mean(name: str, key: str, embedded: Callable[[], Dataset]) -> Made:
    def make() -> "Guide":
        _require_two(data := embedded())
        return nearest_mean_guide(name, data.classes, data.train, _kept_rows(data))

    return Made(name, key, make)


def _of_runs(folder: Path) -> Made:
    from ..learners.claim import is_finished
    from ..learners.outcome import Outcome
    from ..results.record import Record

    record, by_learner = Record.find(folder), dict[object, list[Outcome]]()
    runs = {run.folder: (run.method, run.protocol) for run in record.runs} if record else {".": ""}
    for own, learner in runs.items():
        if is_finished(folder / own) and (outcome := Outcome.load(folder / own)).per_class:
            by_learner.setdefault(learner, []).append(outcome)
    if not by_learner:
        raise InputError(
            f"--guide {folder}: holds no finished run with each class's accuracy. Give the folder "
            "of a run, a study or a stress test, or a backbone or embeddings."
        )
    name, groups = f"the runs in {folder.resolve().name}", list(by_learner.values())
    if len({frozenset(chain(*one.phases)) for group in groups for one in group}) > 1:
        raise InputError(
            f"--guide {folder}: its runs do not all have the same classes. Give one run's folder."
        )

    def make() -> "Guide":
        from .guide import Guide

        classes = sorted(name for phase in groups[0][0].phases for name in phase)
        each = zip(*(_imagined_scores(outcomes) for outcomes in groups), strict=True)
        return Guide.of(name, classes, map(np.concatenate, each))

    known = [[one.phases, one.per_class, one.confusion] for group in groups for one in group]
    return Made(name, digest(known), make, saw_test=True)


def _imagined_scores(outcomes: Sequence["Outcome"]) -> Iterator["Scores"]:
    """Images that go to each class as often as this learner's do, whenever the classes came.

    The fitted model takes out the favour of the latest phase. With Gumbel noise on the shares'
    logarithms, the highest score is each class's in proportion, among any classes (Luce's rule).
    """
    from .fitted.classwise import Layout
    from .fitted.rivalry import fit_rivalry

    layout, random = Layout.of(outcomes[0]), np.random.default_rng(0)
    model, count = fit_rivalry(layout, outcomes), len(layout.classes)
    arrivals = np.repeat(np.arange(len(layout.sizes)), layout.sizes)
    shuffles = random.permuted(np.tile(arrivals, (20, 1)), axis=1)
    seen = shuffles[:, None] <= np.arange(len(layout.sizes))[:, None]
    right = np.average(model.accuracy(shuffles), (0, 1), seen).clip(0.001, 0.999)
    for label, threats in enumerate(model.threat.T):
        shares = (1 - right[label]) * threats / threats.sum()
        shares[label] = right[label]
        noise = random.gumbel(size=(_images_a_class(count), count))
        yield (np.log(shares) + noise).astype(np.float32)
