"""A run's model, loaded to name the class of new images."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from ..cil.checkpoints import build_method, read_tensors
from ..cil.method import Method
from ..cil.registry import CLOSED_FORM, METHODS, find_method
from ..cil.result import RunFolder
from ..cil.run import best_guesses
from ..datasets.dataset import DatasetRef
from ..datasets.source import RawImage, as_bytes, decode, longer_side
from ..errors import InputError
from ..features.backbone import SMALL_IMAGES, FrozenBackbone
from ..files import PathLike, existing_file
from ..orders.order import Order
from ..training.augment import Transform
from ..training.device import choose_device
from ..training.fit import seeded
from .frozen.closed_form import Frozen
from .learner import Trial

BATCH_SIZE = 64


class LoadedModel(ABC):
    """It has learnt `classes` from inputs of `shape`, which a `backbone` may make from images."""

    def __init__(
        self,
        classes: Iterable[str],
        shape: tuple[int, ...],
        device: torch.device,
        backbone: FrozenBackbone | None,
    ) -> None:
        self.classes, self._shape, self._device = tuple(classes), shape, device
        self._backbone, self._embed = backbone, backbone and backbone.start(device)[0]

    def predict(self, images: Iterable[PathLike | Image.Image | NDArray[Any]]) -> list[str]:
        """A class name for each file, PIL image or array; or each vector, if trained on those."""
        if isinstance(images, str | os.PathLike | Image.Image):
            raise InputError("predict takes a list of images. For one, write predict([image]).")
        prepare = self._pixels if self._embed or len(self._shape) > 1 else self._vector
        remaining, names = iter(images), []
        while chunk := [prepare(image) for image in islice(remaining, BATCH_SIZE)]:
            batches = [np.stack(list(alike)) for _, alike in groupby(chunk, key=len)]
            inputs = np.concatenate(list(map(self._embed, batches)) if self._embed else batches)
            names += [self.classes[position] for position in self._best(inputs)]
        return names

    @abstractmethod
    def _best(self, inputs: NDArray[Any]) -> list[int]:
        """Positions in `classes`."""

    def _vector(self, given: Any) -> NDArray[Any]:
        if np.shape(given) != self._shape:
            raise InputError(
                f"This model takes vectors of shape {self._shape}, not {np.shape(given)}."
            )
        return np.asarray(given, dtype=np.float32)

    def _pixels(self, given: Any) -> NDArray[Any]:
        """Decoded and resized as the training images were."""
        if isinstance(given, str | os.PathLike):
            given = str(existing_file(given))
        elif not isinstance(given, Image.Image):
            given = as_bytes(np.asarray(given)[None], "predict")[0]
        sample, side = RawImage(given, "", None), self._shape[0]
        try:
            if (backbone := self._backbone) is None:
                pixels = decode(sample, side)
            else:
                side = longer_side(sample)  # it enlarges small images itself
                side = side if side <= SMALL_IMAGES else backbone.inputs.image_size
                pixels = decode(sample, side, backbone.keeps_aspect, backbone.photo_filter)
        except (OSError, ValueError) as error:
            raise InputError(f"An image cannot be read ({error}).") from error
        return np.frombuffer(pixels, np.uint8).reshape(side, side, 3)


class TrainedModel(LoadedModel):
    """Its `classes` come in the order of `method.predict`'s scores."""

    def __init__(
        self,
        folder: RunFolder,
        described: Mapping[str, Any],
        phase: int,
        method: str | type[Method] | None,
        device: torch.device,
    ) -> None:
        """`described` is the folder's run.json. Its recipe is followed as it stands there."""
        run, phases, stored = folder.path, described["phases"], described["method"]
        if method is None and stored not in METHODS:
            raise InputError(f"{run}: is a run of {stored!r}. Pass that class as method=.")
        kind = find_method(method or stored)
        if stored in METHODS and kind is not find_method(stored):
            raise InputError(f"{run}: is a run of {stored!r}, so leave method= out.")
        if not folder.checkpoint(phase).exists():
            raise InputError(f"{run}: has no finished phase {phase}. Its order has {len(phases)}.")
        saved = read_tensors(folder.checkpoint(phase), "checkpoint")["method"]
        recipe, shape = kind.recipe_type(**described["recipe"]), tuple(described["input_shape"])
        backbone = None
        if "weights" in described:  # a frozen network's are not in the checkpoint
            sides = recipe.image_size, recipe.crop_size
            backbone = FrozenBackbone.named(recipe.network, *sides, recipe.precision)
            if (model := backbone.model).fingerprint != described["weights"]:
                raise InputError(f"{run}: {model.name} has other weights now. Run it again.")
        sizes = [len(names) for names in phases]
        with seeded(device, 0):  # building draws weights, which must not use the caller's numbers
            self.method = build_method(kind, recipe, shape, sizes, phase, device, saved)
        self._transform = Transform(self.method.recipe, device, flip=False)
        classes = (name for names in phases[:phase] for name in names)
        super().__init__(classes, shape, device, backbone)

    @torch.no_grad()
    def _best(self, inputs: NDArray[Any]) -> list[int]:
        prepared = self._transform.plain(torch.from_numpy(inputs).to(self._device))
        return best_guesses(self.method, prepared, len(self.classes))[:, 0].tolist()


class ClosedFormModel(LoadedModel):
    def __init__(
        self, folder: Path, described: Mapping[str, Any], phase: int, device: torch.device
    ) -> None:
        settings, stored = dict(described["recipe"]), described["identity"]
        learner = Frozen(
            method=described["method"],
            dataset=DatasetRef(**described["dataset"]),
            backbone=settings.pop("backbone"),
            settings=settings,
            skip_unreadable=True,
        )
        trial = Trial(Order(stored["phases"]), stored["seed"], stored["split"])
        if (now := learner.identity(trial)).data != stored["data"]:
            raise InputError(f"{folder}: its data or its backbone has changed. Run it again.")
        fit = learner.fit(trial, str(device))
        if (
            fit.classifier.settings.revision > stored["revision"]
            or now.settings != stored["settings"]
        ):
            raise InputError(f"{folder}: {learner.method} has been corrected since. Run it again.")
        phases = [list(map(fit.classes.index, names)) for names in stored["phases"][:phase]]
        seen = sorted(label for labels in phases for label in labels)
        self._scores = partial(fit.classifier.scores, seen, phases[-1])
        names = (fit.classes[label] for label in seen)
        super().__init__(names, (fit.classifier.width,), device, learner.network)

    def _best(self, inputs: NDArray[Any]) -> list[int]:
        return list(self._scores(inputs).argmax(1))


def load_model(
    run: PathLike,
    *,
    phase: int | None = None,
    method: str | type[Method] | None = None,
    device: str = "auto",
) -> Any:
    """The model in a run's folder, after `phase` (by default, the last).

    A run of your own method needs that class as `method`: a file never chooses code to import.
    A closed-form run stores no weights, so it is fitted again from its data.
    """
    folder, target = RunFolder(Path(run)), choose_device(device)
    described = folder.read_identity()
    phases = len(described["phases"])
    phase = phases if phase is None else phase
    if described["method"] not in CLOSED_FORM:
        return TrainedModel(folder, described, phase, method, target)
    if method is not None:
        raise InputError(f"{run}: is a run of {described['method']!r}, so leave method= out.")
    if not 1 <= phase <= phases:
        raise InputError(f"{run}: has no phase {phase}. Its order has {phases}.")
    return ClosedFormModel(folder.path, described, phase, target)
