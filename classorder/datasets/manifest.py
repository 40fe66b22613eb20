"""What is known about a data set's classes without opening an image."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    model_validator,
)

from ..errors import InputError, some, suggest, validated
from ..files import PathLike, check_header, header, write_json
from ..limits import MAX_IMAGE_SIZE, check_classes
from .names import clean, lookalikes, loose, match_names

Count = Annotated[int, Field(ge=1)]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    Field(min_length=1),
]
_BUILTIN = files("classorder.manifests")
_STRICT = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Columns(BaseModel):
    """The headings of a table's columns. `path` may be a pattern, such as 'images/{id}.jpg'."""

    model_config = _STRICT

    path: str | None = None
    label: str | None = None
    split: str | None = None
    features: Names | None = None


class Choices(BaseModel):
    """How to read a user's data, where it has more than one reading.

    `splits` names what makes up each split: values of a file's split column, or a folder's
    subfolders and files.
    """

    model_config = _STRICT

    columns: Columns = Columns()
    splits: dict[Literal["train", "val", "test"], Names] = {}

    @model_validator(mode="after")
    def _check_splits(self) -> Self:
        counts = Counter(loose(name) for names in self.splits.values() for name in names)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"splits: lists {some(repeated)} twice. Give it to one split.")
        if self.columns.path and self.columns.features:
            raise ValueError("columns: give path for images or features for embeddings, not both.")
        return self


class Manifest(Choices):
    """A data set's classes. A class's position in `classes` is its label id.

    `titles`, `superclasses` and `synsets` are by class name. The last two cover all or none.

    `hypernyms` maps a node to its parents; a root has none, or no entry. A class's node is
    `synsets[name]` if there are synsets, and else its own name. Built-in manifests name WordNet
    nodes as nltk does ('dog.n.01'), in `synsets` too, and count instance hypernyms as parents. A
    user's `synsets` may also be ids ('n02084071'), and may come without `hypernyms`.
    """

    name: str
    description: str = ""
    source: str = ""  # credit for the data and for the facts below
    reader: str | None = None  # a key of readers.benchmarks.READERS; None for a user's own data
    root: str | None = None  # where the data is, relative to the manifest file
    image_size: Annotated[Count, Field(le=MAX_IMAGE_SIZE)] | None = None
    flip: StrictBool = True  # whether a mirrored image still shows its class
    protocol: tuple[Count, ...] | None = None  # default phase sizes
    classes: tuple[str, ...]
    titles: dict[str, str] = {}
    superclasses: dict[str, str] = {}
    synsets: dict[str, str] = {}
    hypernyms: dict[str, list[str]] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.classes:
            raise ValueError("has no classes. List at least one.")
        if not all(self.classes):
            raise ValueError(f"class {self.classes.index('') + 1} has an empty name. Name it.")
        if repeated := [name for name, count in Counter(self.classes).items() if count > 1]:
            raise ValueError(f"lists {some(repeated)} more than once. List each class once.")
        for key, given in (("superclasses", self.superclasses), ("synsets", self.synsets)):
            if given and (missing := [name for name in self.classes if not given.get(name)]):
                raise ValueError(f"{key}: none for {some(missing)}. Give one for every class.")
        if self.protocol is not None and sum(self.protocol) != len(self.classes):
            raise ValueError(
                f"protocol: the phase sizes add up to {sum(self.protocol)}, but there are "
                f"{len(self.classes)} classes."
            )
        if self.reader and (self.splits or self.columns != Columns()):
            raise ValueError("a benchmark's reader takes no columns or splits. Leave them out.")
        _require_one_spelling("superclasses", self.superclasses.values())
        nodes = set(self.hypernyms).union(*self.hypernyms.values())
        _require_one_spelling("hypernyms", nodes.difference(self.classes))
        try:
            TopologicalSorter(self.hypernyms).prepare()
        except CycleError as error:
            raise ValueError(f"hypernyms: {error.args[1][0]!r} is its own ancestor.") from error
        return self

    def save(self, path: PathLike) -> None:
        write_json(path, header("manifest") | self.model_dump(mode="json", exclude_defaults=True))


def parse_manifest(content: Mapping[str, Any], source: object) -> Manifest:
    """A checked manifest from a file's keys, with class names spelled one way throughout."""
    check_header(source, content, "manifest")
    fields = {key: value for key, value in content.items() if key not in header("manifest")}
    known = list(Manifest.model_fields)
    for key in fields:
        if key not in known:
            advice = suggest(key, known) or f" A manifest's keys are: {', '.join(known)}."
            raise InputError(f"{source}: unknown key {key!r}.{advice}")

    classes = fields.get("classes")
    if isinstance(classes, list | tuple) and all(type(name) in (str, int) for name in classes):
        check_classes(len(classes), source)
        fields["classes"] = classes = [clean(str(name)) for name in classes]
        for key in ("titles", "superclasses", "synsets"):
            if isinstance(given := fields.get(key), dict):
                names = match_names(given, classes, f"{source}: {key}")
                by_name = dict(zip(names, map(_cleaned, given.values()), strict=True))
                fields[key] = {name: by_name[name] for name in classes if name in by_name}
    if isinstance(edges := fields.get("hypernyms"), dict):
        fields["hypernyms"] = {clean(node): _parents(above) for node, above in edges.items()}
    return validated(source, Manifest, fields)


@cache
def builtin_names() -> tuple[str, ...]:
    names = (file.name for file in _BUILTIN.iterdir())
    return tuple(sorted(name.removesuffix(".json") for name in names if name.endswith(".json")))


@cache
def builtin_manifest(name: str) -> Manifest:
    return parse_manifest(json.loads((_BUILTIN / f"{name}.json").read_bytes()), name)


def _require_one_spelling(key: str, groups: Iterable[str]) -> None:
    """A second spelling would split a group in two, and change orders and distances."""
    if alike := lookalikes(groups):
        raise ValueError(f"{key}: has both {alike[0]!r} and {alike[1]!r}. Spell it one way.")


def _parents(given: Any) -> Any:
    parents = [given] if isinstance(given, str) else given
    if not isinstance(parents, list):
        return given
    return [_cleaned(parent) for parent in parents]


def _cleaned(value: Any) -> Any:
    return clean(value) if isinstance(value, str) else value
