"""The `val` split: what an order is chosen on, so that the test samples stay unseen."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, some
from ..hashing import digest
from .dataset import Dataset, Duplicates, Split
from .decoding import require_every_class
from .duplicates import count_copies


def val_form(data: Dataset) -> Dataset:
    """The data set with the validation samples as its `test`, and none of them in its `train`.

    They are the user's validation set, where there is one beside the test set, and otherwise a
    fixed tenth of each class's training samples.
    """
    if data.split == "val":
        return data
    if data.own_val is not None:
        train, (val, mark) = data.train, data.own_val()
        require_every_class(data.ref.name, data.classes, validation=val)
        copies = count_copies(val, data.train, data.test)
    else:
        held = held_out(data)
        train, val = (_subset(data.train, np.flatnonzero(rows)) for rows in (~held, held))
        mark, copies = "a tenth", 0
    fingerprint = digest((data.fingerprint, "val", mark))
    form = replace(data, train=train, test=val, fingerprint=fingerprint, split="val", own_val=None)
    return replace(form, duplicates=Duplicates(copies, len(val.labels)) if copies else None)


def held_out(data: Dataset) -> NDArray[np.bool_]:
    """Which training samples are the tenth: one in every ten of a class, and at least one.

    No random number is involved, and no class affects another's choice. The place within the ten
    rotates, so that data with a period (ten views of each object) is not split by view.
    """
    labels = data.train.labels
    counts = np.bincount(labels, minlength=len(data.classes))
    if few := [name for name, count in zip(data.classes, counts, strict=True) if count < 2]:
        raise InputError(
            f"{data.ref.name}: {some(few)} has only one training sample, so none can be held out "
            "for the val split. Add samples or a validation set, or leave the class out."
        )
    held = np.zeros(len(labels), np.bool_)
    for rows in np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1]):
        tens = np.arange(max(1, len(rows) // 10))
        held[rows[np.minimum(10 * tens + 9 - tens % 10, len(rows) - 1)]] = True
    return held


def _subset(split: Split, rows: NDArray[np.int64]) -> Split:
    if isinstance(split.inputs, np.memmap):
        return Split(cast("NDArray[Any]", _Rows(split, rows)), split.labels[rows])
    return Split(split.read(rows), split.labels[rows])


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some rows of a split on disk. It stands in for their array, and reads only when indexed."""

    whole: Split
    rows: NDArray[np.int64]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.whole.inputs.shape[1:])

    @property
    def ndim(self) -> int:
        return self.whole.inputs.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.whole.inputs.dtype

    @property
    def nbytes(self) -> int:
        return self.whole.inputs[:1].nbytes * len(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: int | slice | NDArray[Any]) -> NDArray[Any]:
        rows = self.rows[which]
        return self.whole.read(np.ravel(rows)).reshape(*np.shape(rows), *self.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)
