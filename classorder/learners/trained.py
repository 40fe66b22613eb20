"""A learner that is a Method, trained here, and the rehearsal that times it."""

import sys
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cil.checkpoints import read_tensors
from ..cil.method import Method
from ..cil.phase import Phase
from ..cil.registry import ancestor_names, is_builtin, method_label, method_recipe
from ..cil.result import RunFolder, RunResult
from ..cil.run import Run
from ..datasets.dataset import Dataset, DatasetRef, SplitName
from ..distances.matrix import DistanceMatrix
from ..errors import InputError
from ..features.backbone import as_identity
from ..features.training_data import training_data
from ..files import PathLike
from ..progress import quietly
from ..training.device import choose_device
from ..training.feed import Batch
from ..training.fit import PLAIN, Hooks
from ..training.networks import PRETRAINED, find_pretrained
from ..training.recipe import Recipe, Schedule, own_values
from . import legacy
from .learner import Basis, Identity, Learner, Trial
from .live_code import Snapshot
from .method_code import IN_MEMORY, current_method, method_code, read_on_import
from .outcome import UNSEEN, Predictions
from .reads import Input, changed_inputs
from .recording import Recording
from .revisions import IDLE, USERS, Revision, changed_settings, revisions, users_settings

STEPS = 5  # of a rehearsal; the first one warms up


@dataclass(frozen=True, kw_only=True, eq=False)
class Trained(Learner):
    method: str | type[Method] | Snapshot  # of a class, which other processes may have to run
    dataset: PathLike | DatasetRef | Dataset
    root: PathLike | None = None
    recipe: PathLike | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    distances: DistanceMatrix | None = None
    download: bool = False
    skip_unreadable: bool = False
    modules: Path = field(default_factory=Path.cwd)  # where a worker finds MODULE:CLASS

    def prepare(self, trial: Trial, device: str) -> Run:
        """Load the data and make every check, without training or writing anything."""
        if getattr(self._values, "adaptive_distill", False) and self.distances is None:
            raise InputError("adaptive_distill needs the classes' distances. Give --distances.")
        arguments = trial.order, self._kind, *self._data(trial.split, device)
        return Run.prepare(*arguments, distances=self.distances, seed=trial.seed, device=device)

    def identity(self, trial: Trial) -> Identity:
        key = (trial.order.id, trial.split)
        if key not in self._identities:  # the checks are slow, and the seed does not enter them
            self._identities[key] = self._identity(trial)
        return self._identities[key].model_copy(update={"seed": int(trial.seed)})

    def run(self, trial: Trial, folder: Path, device: str, shared: Path | None) -> None:
        with quietly() if self._identities else nullcontext():  # its notices have been given
            run = self.prepare(trial, device)

        def keep(labels: Tensor, guesses: list[Tensor]) -> None:
            tested = labels[labels >= 0].numpy()
            predicted = np.full((len(guesses), len(tested)), UNSEEN)
            seen_by = accumulate(run.curriculum.sizes)
            for row, seen, guessed in zip(predicted, seen_by, guesses, strict=True):
                row[tested < seen] = guessed.numpy()
            Predictions(tuple(run.curriculum.classes), tested, predicted, seeded=True).save(folder)

        if is_builtin(self._kind):
            run.execute(folder, shared, keep)
            return
        recording = Recording(folder, self.modules)
        files = self.method.named_files if isinstance(self.method, Snapshot) else []
        named = [*map(str, self._own_values), *files]
        recording.begin(named=named, earlier=read_on_import.get(self._kind))
        with recording.of_this_process():
            run.execute(folder, shared, keep)
        recording.end()

    def changed_inputs(self, folder: Path, known: dict[Input, str]) -> dict[str, str]:
        return changed_inputs(folder, self.modules, (), known)

    def data(self) -> Dataset:
        return self._data("test", "cpu")[1]

    def rehearse(self, trial: Trial, device: str, shared: Path) -> float:
        return _rehearsed_seconds(self.prepare(trial, device), shared)

    def outdated(self, earlier: Basis, now: Basis, folder: Path) -> str | None:
        for revision in self._revisions[earlier.revision - 1 :]:
            if revision.changes(self._values.model_dump(), _finished_phases(RunFolder(folder))):
                return revision.reason
        return super().outdated(
            earlier, now.model_copy(update={"revision": earlier.revision}), folder
        )

    def _identity(self, trial: Trial) -> Identity:
        run = self.prepare(trial, "cpu")
        values, data = run.recipe.model_dump(mode="json"), run.curriculum.data
        fed, resizing = as_identity(data.fingerprint)
        if self._values.flip and data.flip and not data.is_embeddings:
            fed += "-mirrored"
        weights = {}
        if run.recipe.network.startswith(PRETRAINED):
            model = find_pretrained(run.recipe.network)
            if run.recipe.freeze:
                weights = {"weights": model.fingerprint}
            elif not model.is_timm_name:  # a folder's or a repository's weights can be replaced
                fed += f"-{model.fingerprint}"
        identity = Identity(
            method=method_label(self._kind),
            seed=0,
            phases=[list(phase) for phase in run.curriculum.phases],
            novelty=run.novelty,
            split=trial.split,
            data=fed,
            settings=changed_settings(values, self._kind.recipe_type) | resizing,
            code=self._code,
            revision=1 + len(self._revisions),
            asked=self._asked,
            described={"recipe": values, "input_shape": list(run.curriculum.shape)} | weights,
        )
        resized = run.recipe.image_size != self._values.image_size  # to a pretrained network's own
        return legacy.with_release(identity, self._as_released, data, resized, self.skip_unreadable)

    @cached_property
    def _identities(self) -> dict[tuple[str, SplitName], Identity]:
        return {}

    @cached_property
    def _loaded(self) -> dict[tuple[SplitName, str], tuple[Recipe, Dataset]]:
        return {}

    def _data(self, split: SplitName, device: str) -> tuple[Recipe, Dataset]:
        """The recipe, with what a pretrained network fills in, and the data."""
        key = split, device if self._values.freeze else ""  # that device embeds them
        if key not in self._loaded:
            self._loaded[key] = training_data(
                self._values,
                self._chosen[1],
                self.dataset,
                self.root,
                device=choose_device(device),
                split=split,
                download=self.download,
                skip_unreadable=self.skip_unreadable,
            )
        return self._loaded[key]

    @cached_property
    def _kind(self) -> type[Method]:
        if isinstance(self.method, Snapshot):
            return current_method(self.method.restored())
        if ":" in str(self.method) and str(self.modules) not in sys.path:
            sys.path.append(str(self.modules))
        return current_method(self.method)

    @property
    def _revisions(self) -> list[Revision]:
        names = ancestor_names(self._kind)
        return revisions(names if is_builtin(self._kind) else [*names, USERS])

    @cached_property
    def _values(self) -> Recipe:
        return method_recipe(self._kind, self.recipe, self.settings)

    @property
    def _own_values(self) -> list[Any]:
        return [getattr(self._values, key, "") for key in users_settings(self._kind.recipe_type)]

    @cached_property
    def _code(self) -> dict[str, str]:
        if isinstance(self.method, Snapshot):
            return self.method.code(IN_MEMORY)
        return {} if is_builtin(self._kind) else method_code(self._kind)

    @cached_property
    def _chosen(self) -> tuple[str | None, set[str]]:
        """The built-in recipe's name, and the keys that the user sets."""
        name, layers = own_values(self.recipe, self.settings, ancestor_names(self._kind))
        return name, {key for layer in layers for key in layer}

    @cached_property
    def _asked(self) -> list[Any]:
        name, keys = self._chosen
        keys = (keys - IDLE) | users_settings(self._kind.recipe_type)
        label = [self.method.label] if isinstance(self.method, Snapshot) else []
        return [name, self._values.model_dump(mode="json", include=keys), *label]

    @cached_property
    def _as_released(self) -> legacy.Released | None:
        return legacy.as_released(self._kind, self.recipe, self.settings, IN_MEMORY in self._code)


@dataclass(frozen=True)
class _Rehearsal(Run):
    skipped: list[float] = field(default_factory=list)  # seconds of training not done

    def start_phase(self, *arguments: Any, **keywords: Any) -> tuple[Method, Phase]:
        method, phase = super().start_phase(*arguments, **keywords)
        given = {name: value for name, value in vars(phase).items() if name != "rows"}
        return method, _ShortPhase(**given, skipped=self.skipped)


@dataclass(kw_only=True)
class _ShortPhase(Phase):
    skipped: list[float]

    def fit(
        self,
        loss: Callable[[Batch, Phase], Tensor],
        rows: Tensor,
        schedule: Schedule | None = None,
        hooks: Hooks = PLAIN,
        _shared_as: object = None,
    ) -> None:
        schedule = schedule or self._method.recipe.schedule(self.number)
        epoch = hooks.sampler(rows.cpu(), schedule.batch_size)
        batches, ends = list(islice(cycle(epoch), STEPS)), []

        def after_update() -> None:
            if hooks.after_update:
                hooks.after_update()
            if self.device.type != "cpu":
                torch.accelerator.synchronize(self.device)
            ends.append(time.perf_counter())

        super().fit(
            loss,
            rows,
            replace(schedule, epochs=min(1, schedule.epochs)),
            replace(hooks, sampler=lambda rows, size: batches, after_update=after_update),
            None if _shared_as is None else (_shared_as, schedule),
        )
        if ends:
            per_image = median((ends[i] - ends[i - 1]) / len(batches[i]) for i in range(1, STEPS))
            images = schedule.epochs * sum(map(len, epoch)) - sum(map(len, batches))
            self.skipped.append(per_image * images)


def _finished_phases(folder: RunFolder) -> list[dict[str, Any]]:
    try:
        if folder.result.exists():
            return [phase.model_dump() for phase in RunResult.load(folder.result).phases]
        numbers = [int(path.stem.partition("-")[2]) for path in folder.path.glob("phase-*.pt")]
        return list(read_tensors(folder.checkpoint(max(numbers)), "checkpoint")["results"])
    except ValueError:  # none yet, or a damaged file, which resuming deals with
        return []


def _rehearsed_seconds(run: Run, shared: Path) -> float:
    """Time a run without doing it. Training that an earlier rehearsal left in `shared` is free.

    Every call of the fit loop takes a few real steps, which are timed and scaled to its schedule;
    all else (testing, choosing exemplars) runs in full.
    """
    if not shared.exists():  # a process's first run also loads libraries and kernels
        _time(run, None)
        shared.mkdir(parents=True)
    return _time(run, shared)


def _time(run: Run, shared: Path | None) -> float:
    rehearsal = _Rehearsal(**vars(run))
    rehearsal = replace(rehearsal, acceleration=replace(run.acceleration, compiled=False))
    started = time.perf_counter()
    with quietly(), TemporaryDirectory() as out:  # a rehearsal's accuracies mean nothing
        rehearsal.execute(Path(out), shared)
    return time.perf_counter() - started + sum(rehearsal.skipped)
