"""Small images packed into arrays: CIFAR, Fashion-MNIST, the digits, and pickled batches."""

import gzip
import math
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...files import Npz, existing_file
from ..catalog import load_manifest
from ..manifest import Manifest
from ..source import TEST, TRAIN, FixedSplit, RawImage, Source
from .annotated import as_downloaded

_MNIST_BEGINS = [5, 0, 4, 1, 9, 2, 1, 3]  # its files have the same names and shapes


def cifar100(folder: Path, manifest: Manifest) -> Source | None:
    batches = {folder / "train": TRAIN, folder / "test": TEST}
    return _cifar(folder, manifest, batches, "fine_labels", "cifar100")


def cifar10(folder: Path, manifest: Manifest) -> Source | None:
    batches = {folder / f"data_batch_{number}": TRAIN for number in range(1, 6)}
    return _cifar(folder, manifest, batches | {folder / "test_batch": TEST}, "labels", "cifar10")


def fashion_mnist(folder: Path, manifest: Manifest) -> Source | None:
    """Fashion-MNIST: four IDX files, gzipped or not."""
    files = {
        split: (
            _idx_file(folder, f"{stem}-images-idx3-ubyte"),
            _idx_file(folder, f"{stem}-labels-idx1-ubyte"),
        )
        for split, stem in ((TRAIN, "train"), (TEST, "t10k"))
    }
    archives = [file for pair in files.values() for file in pair]
    if not all(file.is_file() for file in archives):
        return None
    names = load_manifest("fashion-mnist").classes

    def samples() -> Iterator[RawImage]:
        for split, (images, labels) in files.items():
            ids = _read_idx(labels).tolist()
            if ids[: len(_MNIST_BEGINS)] == _MNIST_BEGINS:
                raise InputError(f"{folder}: holds MNIST's digits. Pass Fashion-MNIST as --root.")
            with as_downloaded(labels):
                pairs = zip(_read_idx(images), ids, strict=True)
                yield from [RawImage(image, names[label], split) for image, label in pairs]

    return Source(folder, samples, archives, count=7_000 * len(manifest.classes))


def digits() -> Source:
    """The 1,797 handwritten digits of 8 by 8 pixels that scikit-learn bundles."""
    return Source("digits", _digit_samples, archives=(), count=1797)


class _Type:
    """Stands in for numpy.dtype, whose own unpickling trusts the file."""

    def __init__(self, code: Any, *_flags: object) -> None:
        code = _bytes(code).decode()
        if code not in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"):
            raise pickle.UnpicklingError(f"it holds an array of type {code!r}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(_bytes(state[1]).decode())


class _Array:
    """Stands in for numpy.ndarray: a view of the file's bytes as plain numbers."""

    values: NDArray[Any]

    def __init__(self, *_placeholders: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, kind, fortran, data = state[-4:]
        self.values = _from_buffer(data, kind, shape, "F" if fortran else "C")


def _from_buffer(data: Any, kind: _Type, shape: Any = (), order: Any = "C") -> NDArray[Any]:
    return np.frombuffer(_bytes(data), kind.dtype).reshape(shape, order=order)


def _bytes(data: Any, _encoding: str = "latin1") -> Any:
    """Pickles hold bytes as bytes or as latin-1 text, by Python version and protocol."""
    return data.encode("latin1") if isinstance(data, str) else data


_STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _Type,
    ("numpy", "ndarray"): _Array,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda kind, data: _from_buffer(data, kind).item(),
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): _bytes,
}


class _Unpickler(pickle.Unpickler):
    """Pickled batches of images, read without running any code that a file names."""

    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get((module.replace("._core.", ".core."), name))
        if stand_in is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return lambda *arguments: stand_in(*arguments)  # a copy, so the file cannot alter ours


def read_pickle(path: Path, *keys: str) -> list[Any]:
    """The values under `keys` in a pickled dictionary of arrays and plain values."""
    existing_file(path)
    with as_downloaded(path), path.open("rb") as file:
        content = _Unpickler(file, encoding="bytes").load()
        by_key = {_bytes(key): value for key, value in content.items()}
        values = [by_key[key.encode()] for key in keys]
    return [value.values if isinstance(value, _Array) else value for value in values]


def batch_samples(
    path: Path, label_key: str, names: Sequence[str], split: str, *, first_label: int = 0
) -> Iterator[RawImage]:
    """A batch whose rows are square images, as a red, a green and a blue plane."""
    if path.suffix == ".npz":
        file = Npz(path)
        data, labels = file["data"], file[label_key]
    else:
        data, labels = read_pickle(path, "data", label_key)
    with as_downloaded(path):
        side = math.isqrt(data.shape[1] // 3)
        images = data.reshape(len(labels), 3, side, side).transpose(0, 2, 3, 1)
        ids = np.asarray(labels).astype(np.int64, casting="same_kind") - first_label
        if data.dtype != np.uint8 or ids.ndim != 1:
            raise ValueError("it does not hold one image of bytes for each label")
        if len(ids) and not 0 <= ids.min() <= ids.max() < len(names):
            raise ValueError(f"its labels are not those of {len(names)} classes")
    for image, label in zip(images, ids.tolist(), strict=True):
        yield RawImage(image.copy(), names[label], split)  # a view would keep the batch in memory


def _cifar(
    folder: Path, manifest: Manifest, batches: dict[Path, str], label_key: str, whole: str
) -> Source | None:
    if not any(batch.is_file() for batch in batches):
        return None
    names = load_manifest(whole).classes

    def samples() -> Iterator[RawImage]:
        for batch, split in batches.items():
            yield from batch_samples(batch, label_key, names, split)

    count = 60_000 * len(manifest.classes) // len(names)
    return Source(folder, samples, archives=list(batches), count=count)


def _idx_file(folder: Path, name: str) -> Path:
    return folder / name if (folder / name).is_file() else folder / f"{name}.gz"


def _read_idx(path: Path) -> NDArray[np.uint8]:
    """Four bytes whose last is the number of axes, each axis's length, and then the values."""
    with as_downloaded(path):
        data = existing_file(path).read_bytes()
        data = gzip.decompress(data) if path.suffix == ".gz" else data
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())


def _digit_samples() -> Iterator[RawImage]:
    from sklearn.datasets import load_digits

    bundled, split = load_digits(), FixedSplit()
    images = np.rint(bundled.images * (255 / 16)).astype(np.uint8)
    for image, label in zip(images, bundled.target, strict=True):
        yield RawImage(image, str(label), split.assign(label))
