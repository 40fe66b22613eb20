"""A user's .npz file of images or embeddings."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, some
from ...files import Npz, check_header
from ...progress import warn_once
from ..source import SPLIT_NAMES, TEST, TRAIN, VAL, as_bytes
from .labelled import LabelledFile

_VALUE_KEYS = ("features", "embeddings", "images", "x")
_LABEL_KEYS = ("labels", "targets", "y")


def read_labelled(path: Path) -> LabelledFile:
    """Reads the labels now, and the large arrays only when they are asked for."""
    file = Npz(path)
    shapes, meta = file.shapes, file.meta
    check_header(path, meta, "embeddings")
    parts = _parts(path, shapes)
    labels: list[str] = []
    part_names: list[str] = []
    for part, (value_key, label_key) in parts.items():
        names = _names(file, label_key)
        if shapes[value_key][:1] != (len(names),):
            raise InputError(
                f"{path}: {value_key!r} has the shape {shapes[value_key]}, but there are "
                f"{len(names):,} labels. Give one row for each label."
            )
        labels += names
        part_names += [part] * len(names)

    keys = [value_key for value_key, _ in parts.values()]
    row_shapes = {shapes[key][1:] for key in keys}
    dimensions = len(shapes[keys[0]])
    is_features = dimensions == 2 and "images" not in keys[0].lower()
    is_images = dimensions in (3, 4) and not keys[0].lower().startswith(("feat", "embed"))
    if len(row_shapes) > 1 or not (is_features or is_images) or 0 in shapes[keys[0]]:
        raise InputError(
            f"{path}: {keys[0]!r} has the shape {' and '.join(str(shapes[key]) for key in keys)}. "
            "Features must be (n, d), and images (n, height, width) or that with channels."
        )

    splits = None if "" in parts else part_names
    if splits is None and (key := _key(shapes, ("split", "splits"))):
        splits = _names(file, key)
        if len(splits) != len(labels):
            raise InputError(
                f"{path}: {key!r} has {len(splits):,} entries for {len(labels):,} rows."
            )

    described = meta.get("manifest", {})
    if not isinstance(described, dict):
        raise InputError(f"{path}: the manifest in 'meta' must be a JSON object.")
    if key := _key(shapes, ("classes", "class_names")):
        classes = _names(file, key)
        numbered = [file[name].dtype.kind not in "US" for name in (label_key, key)]
        labels = _named(path, labels, classes, *numbered)
        described = {"classes": classes} | described

    def values() -> NDArray[Any]:
        arrays = [file[key] for key in keys]
        joined = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        return joined if is_features else as_bytes(joined, path)

    origin = meta["origin"] if isinstance(meta.get("origin"), dict) else {}
    saw_labels = bool(origin.get("saw_labels")) or origin.get("proxy") == "supervised"
    kind: Literal["features", "images"] = "features" if is_features else "images"
    return LabelledFile(path, kind, labels, splits, values, described, saw_labels=saw_labels)


def _key(shapes: dict[str, Any], wanted: tuple[str, ...], part: str = "") -> str | None:
    """The first of these keys that the file has, as in x_train or train_images for a part."""
    by_lower_case = {key.lower(): key for key in shapes}
    forms = (f for w in wanted for f in ((f"{w}_{part}", f"{part}_{w}") if part else (w,)))
    return next((by_lower_case[form] for form in forms if form in by_lower_case), None)


def _parts(path: Path, shapes: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """The keys of values and labels: under "" if they are whole, or else by split."""
    parts = {}
    tested = _key(shapes, _LABEL_KEYS, TEST)
    vals = [name for name, split in SPLIT_NAMES.items() if split == VAL] if tested else [VAL]
    for part in ("", TRAIN, *vals, TEST):
        values, labels = _key(shapes, _VALUE_KEYS, part), _key(shapes, _LABEL_KEYS, part)
        if values and labels:
            parts[part] = (values, labels)
    if not parts or ("" in parts and len(parts) > 1):
        raise InputError(
            f"{path}: needs the arrays 'features' (or 'images'), 'labels' and optionally 'split'; "
            f"it has {some(shapes, 8) or 'none'}."
        )
    return parts


def _names(file: Npz, key: str) -> list[str]:
    path, array = file.path, file[key]
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.dtype.kind == "f" and np.all((np.abs(array) < 2**53) & (array == np.rint(array))):
        array = array.astype(np.int64)
    if array.ndim != 1 or array.dtype.kind not in "iubUS":
        raise InputError(
            f"{path}: {key!r} must be one name or whole number a row, not {array.dtype} of shape "
            f"{array.shape}."
        )
    try:
        names = [x.decode() if isinstance(x, bytes) else str(x) for x in array.tolist()]
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: {key!r} is not UTF-8 text. Save it with dtype=str.") from error
    if "" in names:
        raise InputError(f"{path}: row {names.index('')} of {key!r} is empty.")
    return names


def _named(
    path: Path, labels: list[str], classes: list[str], numbered: bool, classes_numbered: bool
) -> list[str]:
    """Labels as names. Text is a name before it is a position in `classes`, and a number after."""
    by_position = {str(position): name for position, name in enumerate(classes)}
    present = set(labels)
    if present <= set(classes) and not (numbered and present <= by_position.keys()):
        return labels
    if unknown := sorted(present - by_position.keys()):
        raise InputError(
            f"{path}: the labels {some(unknown)} are neither in 'classes' nor positions in it, "
            "counted from 0."
        )
    moved = sorted(label for label in present if by_position[label] != label)
    if moved and present <= set(classes):
        both = (
            f"{path}: label {moved[0]} could be the class named {moved[0]!r}, or "
            f"classes[{moved[0]}], named {by_position[moved[0]]!r}."
        )
        if classes_numbered:
            raise InputError(f"{both} For the first, save the labels as text; else, 'classes'.")
        warn_once(f"{both} Taking the second; for the first, save the labels as text.")
    return [by_position[label] for label in labels]
