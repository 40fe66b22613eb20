"""From a file's entries to an Order: names, label ids or positions, cut into phases."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from ...datasets.catalog import load_manifest, resolve
from ...datasets.dataset import DatasetRef
from ...datasets.names import match_names, require_names
from ...errors import InputError, invalid, some, unknown
from ...files import PathLike, check_header
from ...logs.search import is_log
from ...progress import log
from ..phases import PhaseOptions, cut, describe_sizes
from .forms import picked, read_listing, split_pick
from .lists import UNSURE, Listing, whole_number
from .logs import logged_listing

ENTRIES = ("names", "ids", "positions")


class _Keys(BaseModel):
    dataset: DatasetRef | str | None = None
    origin: dict[str, Any] | str | None = None
    score: dict[str, Any] | None = None


class Parsed(NamedTuple):
    phases: list[Sequence[str]]
    dataset: DatasetRef | None
    origin: dict[str, Any]
    score: dict[str, Any] | None


def parse_order(
    path: PathLike,
    options: PhaseOptions,
    *,
    dataset: PathLike | DatasetRef | None = None,
    root: PathLike | None = None,
    entries: str | None = None,
    matrix_classes: Sequence[str] = (),
    matrix_dataset: DatasetRef | None = None,
) -> Parsed:
    """A matrix that the order will be scored on stands in for a missing data set."""
    if entries is not None and entries not in ENTRIES:
        raise unknown("--entries", entries, ENTRIES)
    file, key, number = split_pick(path)
    manifest = load_manifest(dataset, root) if dataset else None
    if is_log(file):
        listing, number = logged_listing(file, number), None
    else:
        listing = read_listing(file, key, manifest.classes if manifest else matrix_classes)
    check_header(path, listing.keys, "order")
    keys = _stored_keys(path, listing)
    source = dataset or keys.dataset or matrix_dataset
    if source is None and root is not None:
        raise InputError("names no data set for --root to belong to. Give --dataset too.")
    items, sizes = _flattened(picked(listing.items, number, f"{file}#{key}" if key else file))
    if sizes and listing.lines:  # rows of text may also be one list, broken into lines
        if listing.phases or entries == "positions":
            sizes = None
        elif options.given and options.sizes(len(items)) != sizes:
            log.warning(f"{path}: read as one list, and cut as asked and not by its lines.")
            sizes = None
        elif not options.given:
            log.warning(f"{path}: each line is read as a phase: {describe_sizes(sizes)}.")
    entries = _agreed_entries(entries, listing, items, nested=sizes is not None)

    # An order of names opens even where its data set is absent, once its phases are clear.
    numeric = entries != "names" and any(whole_number(item) is not None for item in items)
    if source and not manifest and (numeric or not (sizes or options.given)):
        manifest = load_manifest(source, root)
    known = manifest.classes if manifest else tuple(matrix_classes)

    names = _class_names(list(map(str, items)), entries, known, has_ids=manifest is not None)
    if known:
        names = match_names(names, known, str(path))
    elif listing.lines:
        require_names(names, path)
    if listing.phases is not None:
        sizes = PhaseOptions(phases=listing.phases).sizes(len(names))
    wanted = options.sizes(len(names), manifest.protocol if manifest else None)
    if sizes is None and not options.given:
        log.warning(f"{path} is a flat list: cut into {describe_sizes(wanted)} by default.")
    elif sizes is not None and options.given and wanted != sizes:
        raise InputError(
            f"has {describe_sizes(sizes)}, but --per-phase, --base or --phases asks for "
            f"{describe_sizes(wanted)}. Leave those out, or cut the flat list from "
            "'classorder export --to txt'."
        )

    reference = resolve(source, root) if source else None
    if isinstance(keys.dataset, DatasetRef) and reference and reference.root is None:
        reference = keys.dataset if keys.dataset.name == reference.name else reference
    origin = {"file": Path(path).name} if keys.origin is None else keys.origin
    return Parsed(
        cut(names, sizes or wanted),
        reference,
        origin if isinstance(origin, dict) else {"note": origin},
        keys.score,
    )


def _stored_keys(path: PathLike, listing: Listing) -> _Keys:
    try:
        # What cannot be saved again, such as NaN or half a character, is refused here.
        json.dumps([listing.items, listing.keys], ensure_ascii=False, allow_nan=False).encode()
        return _Keys.model_validate(listing.keys)
    except ValidationError as error:
        raise invalid(path, error) from error
    except (RecursionError, TypeError, ValueError) as error:
        raise InputError(f"holds something other than names and numbers ({error}).") from error


def _flattened(items: list[Any]) -> tuple[list[Any], tuple[int, ...] | None]:
    """The entries in order, and the phase sizes if the file has phases."""
    sizes = None
    if any(isinstance(item, list | tuple) for item in items):
        for number, phase in enumerate(items, 1):
            if not isinstance(phase, list | tuple):
                raise InputError(f"phase {number} must be a list of classes, not {phase!r}.")
        sizes = tuple(len(phase) for phase in items)
        items = [item for phase in items for item in phase]
    if not items:
        raise InputError("lists no classes.")
    for item in items:
        if not isinstance(item, str) and whole_number(item) is None:
            raise InputError(f"{item!r} is neither a class name nor a label id.")
    return items, sizes


def _agreed_entries(
    entries: str | None, listing: Listing, items: list[Any], *, nested: bool
) -> str | None:
    """What the entries are, if the file or the user says so."""
    names = [item for item in items if isinstance(item, str)]
    if names and len(names) < len(items):
        raise _mixture(names[0], next(item for item in items if not isinstance(item, str)))
    if names and listing.typed and (nested or "phases" in listing.keys):
        # --entries may be meant for another file of the same command, so it is no error.
        if entries not in (None, "names"):
            log.warning(f"--entries {entries} does not apply to strings in phases: they are names.")
        return "names"
    if listing.entries == UNSURE and entries is None and whole_number(items[0]) is not None:
        raise InputError(
            "custom_class_order is Mammoth's key, and Mammoth takes each label id's position: the "
            "inverse of an order. Give --entries positions for that, or --entries ids for label "
            "ids as they arrive."
        )
    stated = None if listing.entries == UNSURE else listing.entries
    if entries and stated and entries != stated:
        raise InputError(f"is a list of {stated}, but --entries says {entries}.")
    if entries == "positions" and nested:
        raise InputError("has phases, but --entries positions reads a flat list.")
    return entries or stated


def _mixture(name: object, number: object) -> InputError:
    return InputError(
        f"mixes names ({name!r}) and label ids ({number}). Use one kind throughout, and start a "
        "title or comment with '# '."
    )


def _class_names(
    texts: list[str], entries: str | None, known: Sequence[str], *, has_ids: bool
) -> list[str]:
    """Read the entries as names. With `has_ids`, a class's place in `known` is its label id."""
    classes = set(known)
    if entries == "names":
        return texts
    numbers = [number for text in texts if (number := whole_number(text)) is not None]
    if len(numbers) < len(texts):
        name = next(text for text in texts if whole_number(text) is None)
        if entries is not None:
            raise InputError(f"--entries {entries} needs whole numbers, but it holds {name!r}.")
        strays = [text for text in texts if whole_number(text) is not None and text not in classes]
        if strays and not any(whole_number(name) is not None for name in known):
            raise _mixture(name, strays[0])
        return texts

    outside = [number for number in numbers if not 0 <= number < len(known)]
    by_id = [] if outside else [known[number] for number in numbers]
    if entries is None and classes.issuperset(texts):
        padded = texts != [str(number) for number in numbers]
        if outside or padded or by_id == texts:
            return texts
        entry, name = next((n, c) for n, c in zip(texts, by_id, strict=True) if n != c)
        raise InputError(
            f"its numbers could be class names or label ids, and the readings differ: id {entry} "
            f"is the class {name!r}. Give --entries names or --entries ids."
        )
    if not has_ids:
        raise InputError(
            "holds numbers, and label ids need a data set. Give --dataset, or --entries names if "
            "the classes are named by these numbers."
        )
    if outside:
        raise InputError(
            f"{outside[0]} is not a label id or position: with {len(known)} classes they run from "
            f"0 to {len(known) - 1}. Check --dataset, and that the list counts from 0."
        )
    if repeated := [number for number, count in Counter(numbers).items() if count > 1]:
        raise InputError(f"repeats {some(repeated)}. List each class once.")
    if entries != "positions":
        return by_id
    if len(numbers) != len(known):
        raise InputError(
            f"has {len(numbers)} positions, but needs one for each of the {len(known)} classes."
        )
    return [name for _, name in sorted(zip(numbers, known, strict=True))]
