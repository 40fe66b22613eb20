"""Which form an order file has, and which order of several is meant."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...files import PathLike, existing_file, read_text
from ...tables import table_text
from .lists import EXPORT_NOTE, MAX_BYTES, Listing, as_listing, parse_listing
from .sheets import is_table, read_order_table

MAX_YAML_BYTES = 1 << 20  # its parser is a hundred times slower than JSON's
_CONVERT = (
    "import json, pickle, sys, numpy; print(json.dumps({}, default=lambda array: array.tolist()))"
)


def split_pick(path: PathLike) -> tuple[Path, str | None, int | None]:
    """FILE, FILE#N, FILE#KEY or FILE#KEY#N as the file, the key and the number."""
    path = Path(path)
    match = re.fullmatch(r"(.+?)(?:#(?!\d+$)([^#.][^#]*))?(?:#(\d{1,9}))?", path.name)
    if match is None or path.exists() or not path.with_name(match[1]).is_file():
        return path, None, None
    return path.with_name(match[1]), match[2], None if match[3] is None else int(match[3])


def read_listing(path: Path, key: str | None) -> Listing:
    """What the file lists: under `key`, if that is given."""
    suffix = existing_file(path, MAX_BYTES).suffix.lower()
    try:
        with path.open("rb") as file:
            start = file.read(6)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}).") from error
    if suffix in (".pkl", ".pickle") or re.match(rb"\x80[\x02-\x05]", start):
        raise _pickled(path, "pickle.load(open(sys.argv[1], 'rb'))")
    if start == np.lib.format.MAGIC_PREFIX:
        return as_listing(_array(path), key, foreign=True)
    text = table_text(path)
    is_yaml = suffix in (".yaml", ".yml") and not text.startswith((EXPORT_NOTE[:20], "{", "["))
    if is_yaml and isinstance(content := _yaml(path), dict | list):
        return replace(as_listing(content, key, foreign=True), typed=False)
    if key is None and is_table(text):
        return read_order_table(path, text)
    return parse_listing(text, key)


def picked(items: list[Any], number: int | None, file: PathLike) -> list[Any]:
    """Rows of the same classes are several orders. Other rows are left, to be phases."""
    orders = [items]
    if len(items) > 1 and all(isinstance(row, list | tuple) for row in items):
        first, *others = (set(map(str, _entries(row))) for row in items)
        if all(other == first for other in others):
            orders = items
    if number is None and len(orders) == 1:
        return items
    if number is None or not 1 <= number <= len(orders):
        count = "one order" if len(orders) == 1 else f"{len(orders)} orders of the same classes"
        choices = f"{file}#1" + (f" to {file}#{len(orders)}" if len(orders) > 1 else "")
        raise InputError(f"holds {count}. Pick one by its number: {choices}.")
    return list(orders[number - 1])


def _entries(row: Any) -> list[Any]:
    return [entry for item in row for entry in (item if isinstance(item, list | tuple) else [item])]


def _array(path: Path) -> Any:
    try:
        array = np.load(path, allow_pickle=False)
    except Exception as error:  # a damaged header can raise many kinds
        if "allow_pickle" in str(error):
            raise _pickled(path, "numpy.load(sys.argv[1], allow_pickle=True)") from error
        raise InputError(f"cannot be read as .npy ({error}). Write it with numpy.save.") from error
    if not (array.ndim and 0 < array.size <= MAX_BYTES and array.dtype.kind in "iufU"):
        raise InputError(f"holds {array.dtype} of shape {array.shape}. Save names or label ids.")
    return array.tolist()


def _yaml(path: Path) -> Any:
    import yaml  # slow to import

    try:
        # Every value stays text, so that the class 'no' is not false, nor 010 the number 8.
        return yaml.load(read_text(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except (RecursionError, yaml.YAMLError) as error:
        raise InputError(f"is not valid YAML ({' '.join(str(error).split())}).") from error


def _pickled(path: Path, loading: str) -> InputError:
    files = f"{shlex.quote(str(path))} > {shlex.quote(str(path.with_suffix('.json')))}"
    return InputError(
        "is a pickle, which can run code, so it is not opened. If you trust it, convert it:\n"
        f'  python -c "{_CONVERT.format(loading)}" {files}'
    )
