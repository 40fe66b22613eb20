"""A data set, decoded and ready for training."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..hashing import digest
from .reference import DatasetRef

SplitName = Literal["val", "test"]  # what a run is measured on


class Duplicates(NamedTuple):
    """Of the `samples` that are measured on, so many are exact `copies` of another split's."""

    copies: int
    samples: int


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
    split: SplitName = "test"  # what `test` holds
    # Reads the user's validation set and its fingerprint, where there is one beside the test set.
    own_val: Callable[[], tuple[Split, str]] | None = field(default=None, compare=False, repr=False)
    # The side and Pillow's filter, where a backbone asked for others than were fingerprinted.
    stored_as: tuple[int, str] | None = None
    duplicates: Duplicates | None = None  # None where there are none

    @property
    def is_embeddings(self) -> bool:
        return self.train.inputs.ndim == 2

    def converted(self, convert: Callable[[Split], Split], tag: str = "") -> "Dataset":
        """The same samples in another form, such as embeddings. A `tag` alters the fingerprint."""
        read = self.own_val

        def own_val() -> tuple[Split, str]:
            assert read is not None
            split, fingerprint = read()
            return convert(split), fingerprint

        return replace(
            self,
            train=convert(self.train),
            test=convert(self.test),
            fingerprint=digest((self.fingerprint, tag)) if tag else self.fingerprint,
            own_val=read and own_val,
        )
