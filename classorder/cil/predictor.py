"""Naming the class of new images, whatever kind of model does it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from ..datasets.images import as_bytes, decode, longer_side
from ..datasets.source import Sample
from ..errors import InputError
from ..features.backbone import SMALL_IMAGES, FrozenBackbone
from ..files import PathLike, existing_file

BATCH_SIZE = 64


class Predictor(ABC):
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
        sample, side = Sample(given, "", None), self._shape[0]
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
