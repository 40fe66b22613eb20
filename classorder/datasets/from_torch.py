"""Arrays or a torch Dataset as one of our data sets."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from statistics import median_low
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from ..cache import cache_folder
from ..errors import InputError, some
from ..files import header, write_npz
from ..limits import MAX_ARRAY_BYTES, check_classes, check_image_size
from ..progress import log, progress_bar
from .dataset import DatasetRef
from .source import TEST, TRAIN, VAL, FixedSplit, RawImage, as_bytes, decode, longer_side

_LARGEST_DEFAULT_SIDE = 256

_FORMS = "(X, y) or (X, y, X_test, y_test)"


def from_python(data: Any) -> DatasetRef:
    """What is given as `dataset`, where that is no name and no path."""
    if isinstance(data, tuple | list):
        if len(data) in (2, 4) and not all(map(_is_item, data)):
            return _from_arrays(*data)
        has_items = bool(data) and _is_item(data[0])
    else:
        has_items = _is_dataset(data)
    if not has_items:
        raise InputError(
            f"dataset: must be a name, a path, a torch Dataset, or the arrays {_FORMS}, not this "
            f"{type(data).__name__}."
        )
    return from_torch(data)


def _is_dataset(data: Any) -> bool:
    if isinstance(data, Mapping | bytes) or hasattr(data, "ndim"):
        return False
    return hasattr(data, "__getitem__") and hasattr(data, "__len__") and len(data) > 0


def _is_item(item: Any) -> bool:
    """Whether it is one sample's (input, label, ...)."""

    def is_single(value: Any) -> bool:
        return np.isscalar(value) or getattr(value, "shape", None) in ((), (1,))

    is_pair = isinstance(item, tuple | list) and len(item) > 1
    return is_pair and not is_single(item[0]) and is_single(item[1])


def _from_arrays(x: Any, y: Any, *test: Any) -> DatasetRef:
    parts = [_rows(x, y, "")]
    if test:
        if len({tuple(each.columns) for each in (x, test[0]) if hasattr(each, "columns")}) > 1:
            raise InputError("dataset: X_test has other columns than X. Give X_test[X.columns].")
        parts.append(_rows(test[0], test[1], "_test"))
    inputs, labels = zip(*parts, strict=True)
    if (shape := inputs[0].shape[1:]) != inputs[-1].shape[1:]:
        raise InputError(
            f"dataset: a sample has the shape {shape} in X, and {inputs[-1].shape[1:]} in X_test."
        )
    if odd := np.setxor1d(labels[0], labels[-1]).tolist():
        raise InputError(
            f"dataset: only one of y and y_test has {some(odd)}. Each needs all classes."
        )
    if len(shape) == 1:
        arrays = {"features": np.concatenate(inputs, dtype=np.result_type(np.float32, *inputs))}
    else:
        if len({part.max() > 1.001 for part in inputs}) > 1:
            raise InputError(
                "dataset: of X and X_test, only one has pixels from 0 to 1. Scale both."
            )
        arrays = {"images": as_bytes(np.concatenate(inputs), "dataset: X")}
    arrays["labels"] = np.concatenate(labels)
    if test:
        arrays["split"] = np.repeat([TRAIN, TEST], [len(part) for part in labels])
    else:  # now, or each worker would say so again
        log.warning(FixedSplit.NOTICE, "(X, y)")
        arrays["split"] = np.array(list(map(FixedSplit().assign, labels[0].tolist())))
    side = min(max(arrays["images"].shape[1:3]), _LARGEST_DEFAULT_SIDE) if shape[1:] else None
    return _cached(arrays, {"name": "arrays", "image_size": side})


def _rows(x: Any, y: Any, part: str) -> tuple[NDArray[Any], NDArray[np.str_]]:
    """The samples as numbers, and their classes' names."""
    source = f"dataset: X{part}"
    if len(getattr(x, "shape", ())) == 2 and 8 * x.shape[0] * x.shape[1] > MAX_ARRAY_BYTES:
        raise InputError(f"{source} needs over {MAX_ARRAY_BYTES >> 30} GB. Use fewer features.")
    try:
        inputs = _array(x.to_numpy(float, na_value=np.nan) if isinstance(x, pd.DataFrame) else x)
        inputs = inputs if inputs.dtype.kind in "fiubc" else inputs.astype(float)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{source} must be numbers, with one shape for all samples ({error}). Give {_FORMS}; "
            "for images of several sizes, list(zip(X, y))."
        ) from error
    if inputs.ndim < 2 or not inputs.size or inputs.dtype.kind == "c":
        raise InputError(
            f"{source} is {inputs.dtype} of shape {inputs.shape}. Give {_FORMS}, with a row of "
            "real numbers or an image for each sample."
        )
    labels = _names(y, f"dataset: y{part}")
    if len(inputs) != len(labels):
        raise InputError(
            f"{source} has {len(inputs):,} rows, and y{part} {len(labels):,}. Give {_FORMS}."
        )
    is_indexed = isinstance(x, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)
    if is_indexed and not x.index.equals(y.index) and set(x.index) == set(y.index):
        raise InputError(
            f"{source} and y{part} have their index in different orders. Align them, or give "
            "arrays to pair them by position."
        )
    if len(bad := np.flatnonzero(~np.isfinite(inputs).reshape(len(inputs), -1).all(axis=1))):
        raise InputError(
            f"{source} has NaN or infinity in {len(bad):,} rows, first in row {bad[0]}. Fill them "
            "in, or remove the rows."
        )
    return inputs, labels


def _names(y: Any, source: str) -> NDArray[np.str_]:
    try:
        labels = _array(y, object)
    except (ValueError, TypeError) as error:
        raise InputError(f"{source} must be one label a sample ({error}).") from error
    if not labels.ndim or labels.size != len(labels):
        raise InputError(
            f"{source} has the shape {labels.shape}, where one label a sample is needed. The "
            f"arrays are {_FORMS}, in this order; of one-hot labels, give the argmax."
        )
    if len(missing := np.flatnonzero(pd.isna(labels))):
        raise InputError(f"{source} has no label in row {missing[0]}. Remove such rows.")
    if not all(map(np.isscalar, labels.flat)):
        raise InputError(f"{source} must be one name or whole number a sample.")
    positions, distinct = pd.factorize(labels.ravel())
    names = []
    for label in distinct:
        if isinstance(label, float | np.floating) and float(label).is_integer():
            label = int(label)
        name = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
        if not (isinstance(label, str | bytes | int | np.integer | np.bool_) and name.strip()):
            raise InputError(f"{source} has the label {label!r}. Give names or whole numbers.")
        names.append(name)
    check_classes(len(names), source)
    return np.array(names)[positions]


def from_torch(
    train: Any,
    test: Any = None,
    *,
    val: Any = None,
    classes: Sequence[str | int] | None = None,
    image_size: int | None = None,
    flip: bool = True,
) -> DatasetRef:
    """Copy torch Datasets into the cache, and return what to pass wherever `dataset` is asked for.

    An item is (input, label, ...). The input is a PIL image, an array or tensor of pixels (0 to
    255, or floats from 0 to 1) or an embedding. Each item is read once, so leave out random
    transforms. `classes` names the labels 0, 1, ...; the default is `train.classes`, if it exists.
    Without `test`, a fixed fifth of each class is held out. `val` is a validation set, on which
    orders are chosen; without `test`, it serves as the test set.
    """
    check_image_size(image_size)
    parts = {TRAIN: train} | {k: p for k, p in ((TEST, test), (VAL, val)) if p is not None}
    if not all(map(_is_dataset, parts.values())):
        raise InputError("A torch Dataset needs __len__, __getitem__ and at least one item.")
    count = sum(len(part) for part in parts.values())
    samples: Iterator[RawImage] = (
        _sample(part, i, split) for split, part in parts.items() for i in range(len(part))
    )
    first = list(islice(samples, 100))
    is_image = _is_image(first[0])
    side = image_size or min(
        median_low(longer_side(sample) if _is_image(sample) else 1 for sample in first),
        _LARGEST_DEFAULT_SIDE,
    )
    shape, kind = ((side, side, 3), np.uint8) if is_image else (first[0].image.shape, np.float32)
    if count * int(np.prod(shape)) * np.dtype(kind).itemsize > MAX_ARRAY_BYTES:
        raise InputError(
            f"The torch Dataset needs over {MAX_ARRAY_BYTES >> 30} GB of memory. Pass a smaller "
            "image_size, or use class folders, which are streamed."
        )

    values: NDArray[Any] = np.empty((count, *shape), kind)
    labels = []
    with progress_bar("Copying the torch Dataset", count) as advance:
        for row, sample in enumerate(chain(first, samples)):
            if _is_image(sample) != is_image or not (is_image or sample.image.shape == shape):
                raise InputError(f"Item {row} of the torch Dataset is not shaped like the first.")
            pixels = np.frombuffer(decode(sample, side), np.uint8) if is_image else sample.image
            values[row] = pixels.reshape(shape)
            labels.append(sample.label)
            advance(1)

    arrays = {"images" if is_image else "features": values, "labels": np.array(labels)}
    if len(parts) > 1:
        arrays["split"] = np.repeat(list(parts), [len(part) for part in parts.values()])
    if (names := getattr(train, "classes", None) if classes is None else classes) is not None:
        arrays["classes"] = np.array([str(name) for name in names])
        by_id = {str(position): str(name) for position, name in enumerate(names)}
        are_names = _array(train[0][1]).dtype.kind == "U" and set(labels) <= set(by_id.values())
        if by_id.keys() >= set(labels) and not are_names:
            arrays["labels"] = np.array([by_id[label] for label in labels])
    about = {"name": type(train).__name__, "flip": flip, "image_size": side if is_image else None}
    return _cached(arrays, about)


def _cached(arrays: dict[str, NDArray[Any]], about: dict[str, Any]) -> DatasetRef:
    samples = next(iter(arrays.values()))
    described = about, samples.shape[1:], list(arrays)
    digest = hashlib.sha256(repr(described).encode())
    for array in arrays.values():
        digest.update(array.ravel().view(np.uint8).data)
    path = cache_folder() / "python" / f"{digest.hexdigest()[:32]}.npz"
    if not path.exists():
        write_npz(path, arrays, header("embeddings") | {"manifest": about})
    return DatasetRef(name=str(path))


def _is_image(sample: RawImage) -> bool:
    return isinstance(sample.image, Image.Image) or sample.image.ndim > 1


def _sample(dataset: Any, index: int, split: str) -> RawImage:
    item, where = dataset[index], f"Item {index} of the torch Dataset ({split})"
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise InputError(f"{where} is a {type(item).__name__}, where (input, label) is needed.")
    value, label = item[0], _array(item[1])
    if label.size != 1 or label.dtype.kind not in "iuU":
        raise InputError(f"{where} has the label {item[1]!r}. Give one name or whole number.")
    if not isinstance(value, Image.Image):
        value = _array(value)
        if value.ndim != 1 or value.dtype.kind not in "fiu":
            value = as_bytes(value[None], where)[0]
    return RawImage(value, str(label.item()), split)


def _array(value: Any, dtype: type | None = None) -> NDArray[Any]:
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = np.array([_array(row) for row in value])
    elif hasattr(value, "detach"):  # a tensor, perhaps sparse, on a GPU or in bfloat16
        value = value.detach().cpu().to_dense()
        value = (value.float() if value.is_floating_point() else value).numpy()
    elif hasattr(value, "toarray"):  # a sparse matrix
        value = value.toarray()
    elif np.ma.is_masked(value):
        value = value.astype(float).filled(np.nan)
    return np.asarray(value, dtype)
