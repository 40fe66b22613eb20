"""Embeddings as a data set: one vector a sample, in an .npz or CSV file."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike, existing_file, header, write_npz
from ..limits import check_dimensions
from ..progress import log
from .dataset import Dataset, DatasetRef, Split, count_copies, noticed, require_every_class
from .manifest import Manifest
from .own.labelled import LabelledFile
from .own.opening import open_own, open_samples
from .source import TEST, TRAIN, VAL, FixedSplit


def load_embeddings(path: PathLike) -> Dataset:
    """An embeddings file as it is: without a split, every row is in `train` and `test` is empty.

    `load_dataset` reads the same files for training, where every class needs both splits.
    """
    path = Path(path).expanduser().resolve()
    own = open_own(DatasetRef(name=str(existing_file(path))), embeddings=True)
    file = own.data
    if isinstance(file, Path) and own.manifest.reader is None:
        file = open_samples(file, own.manifest, embeddings=True)
    if not isinstance(file, LabelledFile) or file.kind != "features":
        raise InputError(
            f"{path}: holds no embeddings. Give an .npz file with 'features' (n, d) and 'labels', "
            "or a CSV file with a label column and one column for each feature."
        )
    return as_dataset(DatasetRef(name=str(path)), file, own.manifest, for_training=False)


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
    splits = {TRAIN: embedded.train, TEST: embedded.test}
    try:
        if embedded.own_val is not None:
            splits[VAL] = embedded.own_val()[0]
    except InputError as error:
        log.warning("%s is written without the validation set. %s", path, error)
    arrays = {
        "features": np.concatenate([s.inputs for s in splits.values()], dtype=np.float32),
        "labels": np.array(embedded.classes)[np.concatenate([s.labels for s in splits.values()])],
        "split": np.repeat(list(splits), [len(s.labels) for s in splits.values()]),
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
    if for_training and file.saw_labels:
        raise InputError(
            f"{file.path}: these embeddings come from a network that was trained on the labels of "
            "all classes at once, so incremental accuracy on them is too high. For distances, "
            "give them as --embeddings; for learning, use --backbone or a rotation or pretrained "
            "proxy."
        )

    fixed_split = FixedSplit()
    if for_training and any(split is None for _, _, split in rows):
        log.warning(FixedSplit.NOTICE, file.path)
        rows = [(row, label, fixed_split.assign(label)) for row, label, _ in rows]
    ids = {name: position for position, name in enumerate(manifest.classes)}

    def part(wanted: str) -> tuple[Split, str | None]:
        """The split, and what is wrong with it."""
        chosen = [(row, ids[label]) for row, label, split in rows if (split or TRAIN) == wanted]
        numbers, labels = np.array(chosen, np.int64).reshape(-1, 2).T.copy()
        inputs = np.ascontiguousarray(features[numbers])
        bad = numbers[~np.isfinite(inputs).all(axis=1)].tolist()
        return Split(inputs, labels), None if not bad else (
            f"{file.path}: sample {bad[0] + 1} (class {file.labels[bad[0]]!r}) has a NaN or "
            f"infinite feature. Remove or recompute such samples ({len(bad):,} in this split)."
        )

    parts = part(TRAIN), part(TEST)
    *_, fingerprint = _fingerprinted(manifest.classes, *parts)
    (train, _), (test, _) = parts
    if for_training:
        require_every_class(file.path, manifest.classes, training=train, test=test)
    has_val = any(split == VAL for _, _, split in rows)
    val = partial(_fingerprinted, manifest.classes, part(VAL)) if has_val else None
    data = Dataset(ref, manifest.classes, train, test, fingerprint, flip=False, own_val=val)
    return replace(data, duplicates=noticed(file.path, count_copies(test, train), test))


def _fingerprinted(classes: tuple[str, ...], *parts: tuple[Split, str | None]) -> tuple[Split, str]:
    """The last split, and the fingerprint of all. A fault is raised only here, on use."""
    digest = hashlib.sha256(repr(classes).encode())
    for split, fault in parts:
        if fault:
            raise InputError(fault)
        digest.update(repr(split.inputs.shape).encode() + split.labels.tobytes())
        digest.update(split.inputs.reshape(-1).data)
    return parts[-1][0], digest.hexdigest()[:32]
