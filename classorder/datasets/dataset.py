"""A data set, decoded and ready for training, and the checks of its splits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from ..errors import InputError, some
from ..progress import warn_once

SplitName = Literal["val", "test"]  # what a run is measured on

_BYTES_AT_ONCE = 1 << 24


class DatasetRef(BaseModel):
    """A built-in name, or the absolute path of a manifest, folder or file; and its data's root."""

    model_config = ConfigDict(frozen=True)

    name: str
    root: str | None = None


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

    def converted(self, convert: Callable[[Split], Split]) -> "Dataset":
        """The same samples in another form, such as embeddings."""
        read = self.own_val

        def own_val() -> tuple[Split, str]:
            assert read is not None
            split, fingerprint = read()
            return convert(split), fingerprint

        return replace(
            self, train=convert(self.train), test=convert(self.test), own_val=read and own_val
        )


def count_copies(split: Split, *others: Split) -> int:
    """How many samples of `split` are also in one of the others, whatever their labels."""
    own = np.fromiter(_hashes(split), np.int64)
    theirs = np.fromiter((key for other in others for key in _hashes(other)), np.int64)
    return int(np.isin(own, theirs).sum())


def noticed(source: object, copies: int, test: Split) -> Duplicates | None:
    if not copies:
        return None
    count = len(test.labels)
    warn_once(f"{source}: {copies:,} of the {count:,} test samples are copies of training samples.")
    return Duplicates(copies, count)


def require_new_samples(data: Dataset) -> None:
    """Before a learner is measured. Distances need only the training set, and may do without."""
    if data.duplicates and 2 * data.duplicates.copies > data.duplicates.samples:
        name, others = ("test", "training") if data.split == "test" else ("validation", "other")
        raise InputError(
            f"{data.ref.name}: {data.duplicates.copies:,} of the {data.duplicates.samples:,} "
            f"{name} samples are exact copies of {others} samples, so an accuracy on them says "
            f"nothing of new ones. Remove the copies, or give no {name} set: a part of the "
            "training set is then held out."
        )


def require_every_class(source: object, classes: Sequence[str], **splits: Split) -> None:
    for word, split in splits.items():
        labels = split.labels
        absent = np.flatnonzero(np.bincount(labels, minlength=len(classes)) == 0).tolist()
        if absent:
            raise InputError(
                f"{source}: no {word} sample of {some(classes[i] for i in absent)}. Every class "
                "needs at least one sample in each split: add some, or leave the class out."
            )


def _hashes(split: Split) -> Iterator[int]:
    count = len(split.labels)
    step = max(1, _BYTES_AT_ONCE * count // max(1, split.inputs.nbytes))
    for start in range(0, count, step):
        for sample in split.read(np.arange(start, min(start + step, count))):
            yield hash(sample.tobytes())  # 64 bits: a million by 50,000 collide once in 4e8 sets
