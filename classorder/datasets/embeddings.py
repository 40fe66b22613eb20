"""Embeddings as a data set: one vector a sample, in an .npz or CSV file."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike, header, write_npz
from ..limits import check_dimensions
from ..progress import log
from .dataset import Dataset, Split
from .decoding import require_both_splits
from .manifest import Manifest
from .own.labelled import LabelledFile
from .own.opening import read_file
from .reference import DatasetRef
from .source import TEST, TRAIN, FixedSplit


def load_embeddings(path: PathLike) -> Dataset:
    """An embeddings file as it is: without a split, every row is in `train` and `test` is empty.

    `load_dataset` reads the same files for training, where every class needs both splits.
    """
    path = Path(path).expanduser().resolve()
    file = read_file(path, path.parent)
    if not isinstance(file, LabelledFile) or file.kind != "features":
        raise InputError(
            f"{path}: holds no embeddings. Give an .npz file with 'features' (n, d) and 'labels', "
            "or a CSV file with a label column and one column for each feature."
        )
    return as_dataset(DatasetRef(name=str(path)), file, file.manifest(), for_training=False)


def save_embeddings(
    path: PathLike,
    embedded: Dataset,
    *,
    manifest: Manifest | None = None,
    origin: Mapping[str, Any] | None = None,
) -> None:
    """Write a data set whose inputs are vectors. The file keeps the label ids and the split.

    With the `manifest` of the images, it keeps their superclasses, synsets and protocol too.
    """
    if Path(path).suffix.lower() != ".npz":
        raise InputError(f"{path}: embeddings are written as .npz. Use that extension.")
    kept = {"titles", "superclasses", "synsets", "hypernyms", "protocol"}
    about = manifest.model_dump(mode="json", include=kept) if manifest else {}
    train, test = embedded.train, embedded.test
    arrays = {
        "features": np.concatenate([train.inputs, test.inputs], dtype=np.float32),
        "labels": np.array(embedded.classes)[np.concatenate([train.labels, test.labels])],
        "split": np.repeat([TRAIN, TEST], [len(train.labels), len(test.labels)]),
    }
    meta = {
        "dataset": embedded.ref.model_dump(),
        "origin": dict(origin or {}),
        "manifest": about | {"classes": embedded.classes},
    }
    write_npz(path, arrays, header("embeddings") | meta)


def as_dataset(
    ref: DatasetRef, file: LabelledFile, manifest: Manifest, *, for_training: bool
) -> Dataset:
    rows, features = file.rows(manifest), file.values()
    check_dimensions(features.shape[1], file.path)
    if features.dtype.kind not in "fiub":
        raise InputError(f"{file.path}: the features must be numbers, not {features.dtype}.")
    # Networks train in float32, but statistics keep every digit that the file has.
    precision = np.float64 if features.itemsize > 4 and not for_training else np.float32
    with np.errstate(over="ignore"):
        features = features.astype(precision, copy=False)
    finite = np.isfinite(features).all(axis=1)
    if bad := [row for row, _, _ in rows if not finite[row]]:
        raise InputError(
            f"{file.path}: sample {bad[0] + 1} (class {file.labels[bad[0]]!r}) has a NaN or "
            f"infinite feature. Remove or recompute such samples ({len(bad):,} in all)."
        )

    fixed_split = FixedSplit()
    if for_training and any(split is None for _, _, split in rows):
        log.warning(FixedSplit.NOTICE, file.path)
        rows = [(row, label, fixed_split.assign(label)) for row, label, _ in rows]
    ids = {name: position for position, name in enumerate(manifest.classes)}
    digest, splits = hashlib.sha256(repr(manifest.classes).encode()), []
    for wanted in (TRAIN, TEST):
        chosen = [(row, ids[label]) for row, label, split in rows if (split or TRAIN) == wanted]
        numbers, labels = np.array(chosen, np.int64).reshape(-1, 2).T.copy()
        inputs = np.ascontiguousarray(features[numbers])
        digest.update(repr(inputs.shape).encode() + labels.tobytes())
        digest.update(inputs.reshape(-1).data)
        splits.append(Split(inputs, labels))
    train, test = splits
    if for_training:
        require_both_splits(file.path, manifest.classes, train.labels, test.labels)
    return Dataset(ref, manifest.classes, train, test, digest.hexdigest()[:32], flip=False)
