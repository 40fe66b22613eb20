"""A torch Dataset as one of our data sets."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from statistics import median_low
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..errors import InputError
from ..files import header, write_npz
from ..limits import MAX_ARRAY_BYTES, check_image_size
from ..progress import progress_bar
from .images import as_bytes, decode, longer_side
from .reference import DatasetRef
from .source import TEST, TRAIN, VAL, Sample
from .store import cache_folder

_LARGEST_DEFAULT_SIDE = 256


def from_torch(
    train: Any,
    test: Any = None,
    *,
    val: Any = None,
    classes: Sequence[str] | None = None,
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
    if not all(
        hasattr(p, "__getitem__") and hasattr(p, "__len__") and len(p) for p in parts.values()
    ):
        raise InputError("A torch Dataset needs __len__, __getitem__ and at least one item.")
    count = sum(len(part) for part in parts.values())
    samples: Iterator[Sample] = (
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
    digest = hashlib.sha256(repr((about, shape, list(arrays))).encode())
    for array in arrays.values():
        digest.update(array.view(np.uint8).data)
    path = cache_folder() / "python" / f"{digest.hexdigest()[:32]}.npz"
    if not path.exists():
        write_npz(path, arrays, header("embeddings") | {"manifest": about})
    return DatasetRef(name=str(path))


def _is_image(sample: Sample) -> bool:
    return isinstance(sample.image, Image.Image) or sample.image.ndim > 1


def _sample(dataset: Any, index: int, split: str) -> Sample:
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
    return Sample(value, str(label.item()), split)


def _array(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):  # a tensor, perhaps on a GPU or in bfloat16
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()
    return np.asarray(value)
