"""Pickled batches of images, read without running any code that a file names."""

import math
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...files import Npz, existing_file
from ..source import Sample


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
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get((module.replace("._core.", ".core."), name))
        if stand_in is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return lambda *arguments: stand_in(*arguments)  # a copy, so the file cannot alter ours


def read_pickle(path: Path, *keys: str) -> list[Any]:
    """The values under `keys` in a pickled dictionary of arrays and plain values."""
    existing_file(path)
    try:
        with path.open("rb") as file:
            content = _Unpickler(file, encoding="bytes").load()
        by_key = {_bytes(key): value for key, value in content.items()}
        values = [by_key[key.encode()] for key in keys]
        return [value.values if isinstance(value, _Array) else value for value in values]
    except Exception as error:  # a damaged pickle can raise anything
        cause = f"it has no {error.args[0]!r}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path}: is not a batch of this data set ({cause}). Download it again."
        ) from error


def batch_samples(
    path: Path, label_key: str, names: Sequence[str], split: str, *, first_label: int = 0
) -> Iterator[Sample]:
    """A batch whose rows are square images, as a red, a green and a blue plane."""
    if path.suffix == ".npz":
        file = Npz(path)
        data, labels = file["data"], file[label_key]
    else:
        data, labels = read_pickle(path, "data", label_key)
    try:
        side = math.isqrt(data.shape[1] // 3)
        images = data.reshape(len(labels), 3, side, side).transpose(0, 2, 3, 1)
        ids = np.asarray(labels).astype(np.int64, casting="same_kind") - first_label
        if data.dtype != np.uint8 or ids.ndim != 1:
            raise ValueError("the pixels are not bytes")
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: does not hold one image of bytes for each label. Download it again."
        ) from error
    if len(ids) and not 0 <= ids.min() <= ids.max() < len(names):
        raise InputError(
            f"{path}: has labels outside {first_label} to {first_label + len(names) - 1}, so it is "
            "not the original download. Download it again."
        )
    for image, label in zip(images, ids.tolist(), strict=True):
        yield Sample(image.copy(), names[label], split)  # a view would keep the batch in memory
