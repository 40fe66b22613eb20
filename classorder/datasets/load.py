"""From what a user types after --dataset to decoded, labelled data, on the test or val split."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, some, unknown
from ..files import PathLike
from ..hashing import digest
from ..limits import check_image_size
from ..progress import log
from .catalog import is_builtin, load_manifest, resolve
from .dataset import (
    Dataset,
    DatasetRef,
    Duplicates,
    Split,
    SplitName,
    count_copies,
    noticed,
    require_every_class,
)
from .embeddings import as_dataset
from .manifest import Manifest
from .own import folders
from .own.labelled import LabelledFile
from .own.opening import open_own, open_samples
from .readers.benchmarks import find_source
from .readers.packed import digits
from .source import Source
from .store import stored, stored_copies


def load_dataset(
    dataset: PathLike | DatasetRef | Dataset,
    root: PathLike | None = None,
    *,
    image_size: int | None = None,
    keep_aspect: bool = False,
    stored_as: tuple[int, str] | None = None,
    download: bool = False,
    skip_unreadable: bool = False,
    split: SplitName = "test",
) -> Dataset:
    """The data set, decoded on first use and read from the cache afterwards.

    `image_size` is the stored side; without it, the data set's own default holds. An image is
    stretched to that square or, with `keep_aspect`, cut. Embeddings and a ready `Dataset` stay as
    they are. With `split="val"`, `test` holds the validation samples, and `train` none of them.
    `stored_as` gives the pixels another side and filter, and leaves the fingerprint as it is.
    """
    check_image_size(image_size)
    if split not in get_args(SplitName):
        raise unknown("split", split, get_args(SplitName))
    if not isinstance(dataset, Dataset):
        ref = resolve(dataset, root)
        dataset = _load(ref, image_size, keep_aspect, stored_as, download, skip_unreadable)
    elif root is not None or download:
        raise InputError("The data set is loaded already, so root and download do not apply.")
    elif not dataset.is_embeddings and image_size not in (None, dataset.train.inputs.shape[1]):
        log.warning("The data set is loaded already, so it is not resized to %d.", image_size)
    return val_form(dataset) if split == "val" else dataset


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
        train, val = (subset(data.train, np.flatnonzero(rows)) for rows in (~held, held))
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


def _load(
    ref: DatasetRef,
    image_size: int | None,
    keep_aspect: bool,
    stored_as: tuple[int, str] | None,
    download: bool,
    skip_unreadable: bool,
) -> Dataset:
    if is_builtin(ref):
        manifest = load_manifest(ref)
        if ref.root is None and manifest.reader != "digits":
            ref = resolve(ref, Path.cwd())
        found = _find(ref, manifest, Path(ref.root) if ref.root else None, download)
    else:
        own = open_own(ref)
        manifest, found = own.manifest, _find(ref, own.manifest, own.data, download)

    if isinstance(found, LabelledFile):
        if found.kind == "features":
            return as_dataset(ref, found, manifest, for_training=True)
        found = found.source(manifest)
    found = replace(found, keep_aspect=keep_aspect, stored_as=stored_as)
    side = image_size or (None if found.downsampled else manifest.image_size)
    train, test, fingerprint = stored(found, manifest, side=side, skip_unreadable=skip_unreadable)
    require_every_class(found.location, manifest.classes, training=train, test=test)
    side, val = side or train.inputs.shape[1], None
    if found.val is not None:
        source = replace(found.val, keep_aspect=keep_aspect, stored_as=stored_as)
        val = partial(_stored_val, source, manifest, side, skip_unreadable)
    data = Dataset(ref, manifest.classes, train, test, fingerprint, manifest.flip)
    duplicates = noticed(found.location, stored_copies(train, test), test)
    return replace(data, own_val=val, stored_as=stored_as, duplicates=duplicates)


def _stored_val(
    source: Source, manifest: Manifest, side: int, skip_unreadable: bool
) -> tuple[Split, str]:
    """A cache entry of its own, so that only those who use it decode it or meet its faults."""
    return stored(source, manifest, side=side, skip_unreadable=skip_unreadable)[1:]


def _find(
    ref: DatasetRef, manifest: Manifest, data: Path | LabelledFile | None, download: bool
) -> Source | LabelledFile:
    if manifest.reader == "digits":
        if data is not None or download:
            log.warning("digits comes with scikit-learn, so --root and --download are not used.")
        if Path(ref.name).is_dir():
            log.warning("Using the built-in digits. For the folder here, write ./digits.")
        return digits()
    if data is None:
        raise InputError(
            f"{ref.name}: lists classes, but not where their samples are. Pass --root, or give a "
            "manifest a 'root'."
        )
    if isinstance(data, Path) and manifest.reader is not None:
        return find_source(manifest, data, download=download)
    if download:
        raise InputError(f"--download fetches built-in data sets, and --dataset is {ref.name}.")
    samples = open_samples(data, manifest) if isinstance(data, Path) else data
    return folders.source(samples, manifest) if isinstance(samples, Path) else samples


def subset(split: Split, rows: NDArray[np.int64]) -> Split:
    if isinstance(split.inputs, np.memmap):
        return Split(cast("NDArray[Any]", _Rows(split, rows)), split.labels[rows])
    return Split(split.read(rows), split.labels[rows])
