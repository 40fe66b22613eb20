"""Features that are computed already: a user's own, a backbone's, or a trained proxy's."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..datasets.catalog import load_manifest
from ..datasets.dataset import Dataset, DatasetRef, Split
from ..datasets.names import match_names
from ..progress import log
from .accumulate import Features
from .proxies import Proxy

BATCH = 2048


def as_proxy(embedded: Dataset) -> Proxy:
    def in_batches(split: Split) -> Features:
        def features(rows: NDArray[np.int64]) -> Iterator[Tensor]:
            for start in range(0, len(rows), BATCH):
                yield torch.from_numpy(split.read(rows[start : start + BATCH]))

        return features

    train, test = embedded.train, embedded.test
    return Proxy(in_batches(train), in_batches(test), train.inputs.shape[1], lambda: embedded)


def described_by(embedded: Dataset, ref: DatasetRef) -> Dataset:
    """The embeddings with their classes named as the data set `ref` names them."""
    known = load_manifest(ref).classes
    # Only a complete set of ids is trusted: a part could as well be counted from 1.
    are_ids = set(embedded.classes) == {str(label) for label in range(len(known))}
    if are_ids and not any(name.isdecimal() for name in known):
        log.warning("%s: reading its labels as the label ids of %s.", embedded.ref.name, ref.name)
        names = [known[int(label)] for label in embedded.classes]
    else:
        names = match_names(embedded.classes, known, f"{embedded.ref.name}, against {ref.name}")
    return replace(embedded, ref=ref, classes=tuple(names))
