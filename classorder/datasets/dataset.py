"""A data set, decoded and ready for training."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .reference import DatasetRef

SplitName = Literal["val", "test"]  # what a run is measured on


@dataclass(frozen=True)
class Split:
    """Images as uint8 (n, height, width, 3), or embeddings as float32 (n, d), with labels."""

    inputs: NDArray[Any]
    labels: NDArray[np.int64]  # positions in Dataset.classes

    def read(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """A copy of these rows, in this order."""
        return np.asarray(self.inputs[rows])


@dataclass(frozen=True)
class Dataset:
    ref: DatasetRef
    classes: tuple[str, ...]  # a class's position here is its label id
    train: Split
    test: Split
    fingerprint: str  # changes when the data does, but not when the data merely moves
    flip: bool = True  # whether a mirrored image still shows its class

    @property
    def is_embeddings(self) -> bool:
        return self.train.inputs.ndim == 2
