"""Samples that are measured on, and are exact copies of samples in another split."""

from collections.abc import Iterator

import numpy as np

from ..errors import InputError
from ..progress import warn_once
from .dataset import Dataset, Duplicates, Split

_BYTES_AT_ONCE = 1 << 24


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


def _hashes(split: Split) -> Iterator[int]:
    count = len(split.labels)
    step = max(1, _BYTES_AT_ONCE * count // max(1, split.inputs.nbytes))
    for start in range(0, count, step):
        for sample in split.read(np.arange(start, min(start + step, count))):
            yield hash(sample.tobytes())  # 64 bits: a million by 50,000 collide once in 4e8 sets
