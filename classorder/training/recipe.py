"""Recipes: the values that decide how a network is trained, read from TOML files."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field
from pydantic import NonNegativeFloat as Weight
from pydantic import NonNegativeInt as Count
from pydantic import PositiveFloat as Rate
from pydantic import PositiveInt as Size

from ..errors import InputError, suggest, unknown, validated
from ..files import PathLike, check_header, read_json, read_toml
from ..progress import log

BUILTIN = Path(__file__).parent / "recipes"
DEFAULT = "quick"

Fraction = Annotated[float, Field(ge=0, le=1)]
BatchSize = Annotated[int, Field(ge=2)]
Optimizer = Literal["adam", "sgd"]


@dataclass(frozen=True)
class Schedule:
    """What one call of the fit loop does. Milestones are fractions of its steps."""

    optimizer: Optimizer
    lr: float
    head_lr: float
    epochs: int
    milestones: tuple[float, ...]
    lr_decay: float
    batch_size: int
    momentum: float
    nesterov: bool
    weight_decay: float
    decay_all: bool
    freeze_bn: bool = False


class Need(NamedTuple):
    keys: str  # separated by spaces
    condition: str
    is_met: bool


class Recipe(BaseModel):
    """The values that every method has. A method adds its own in a subclass."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    network: str = "quick"
    last_relu: bool = True
    freeze: bool = False  # train on the cached embeddings of the pretrained network
    image_size: Annotated[int, Field(ge=4, le=1024)] | None = None
    crop_size: Size | None = None
    crop_area: Annotated[float, Field(gt=0, le=1)] | None = None
    input_size: Annotated[int, Field(ge=4, le=1024)] | None = None  # resized inside the network
    padding: Annotated[int, Field(ge=0, le=256)] = 4
    pad_with: Literal["black", "mean"] = "black"
    flip: bool = True
    jitter: Fraction = 0.0
    mean: tuple[float, float, float] = (123.68, 116.78, 103.94)
    std: tuple[Rate, Rate, Rate] = (58.4, 57.1, 57.4)

    optimizer: Optimizer = "adam"
    lr: Rate = 0.005
    epochs: Count = 15
    milestones: tuple[Fraction, ...] = (0.7, 0.9)
    lr_decay: Rate = 0.1
    batch_size: BatchSize = 128
    momentum: Fraction = 0.9
    nesterov: bool = False
    weight_decay: Weight = 2e-4
    decay_all: bool = False

    # For phases after the first. None keeps the first phase's value.
    later_optimizer: Optimizer | None = None
    later_lr: Rate | None = None
    later_head_lr: Rate | None = None
    later_epochs: Count | None = None
    later_milestones: tuple[Fraction, ...] | None = None
    later_batch_size: BatchSize | None = None
    later_weight_decay: Weight | None = None
    freeze_bn: bool = False
    shots: Size | None = None

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: Literal["auto", "graphs"] | bool = "auto"
    eval_batch_size: Size | None = None

    def needs(self) -> list[Need]:
        """Keys that count only under a condition."""
        return [
            Need("momentum nesterov", "SGD", "sgd" in (self.optimizer, self.later_optimizer)),
        ]

    def schedule(self, phase: int = 1) -> Schedule:
        shared = {key: getattr(self, key) for key in Schedule.__annotations__ if key != "head_lr"}
        first = replace(Schedule(head_lr=self.lr, **shared), freeze_bn=False)
        if phase == 1:
            return first
        later = {
            key.removeprefix("later_"): value
            for key in Recipe.model_fields
            if key.startswith("later_") and (value := getattr(self, key)) is not None
        }
        later.setdefault("head_lr", later.get("lr", self.lr))
        return replace(first, freeze_bn=self.freeze_bn, **later)

    def network_and_inputs(self) -> dict[str, Any]:
        """The values that decide a stage's training, besides its schedule, rows and precision."""
        others = (*Schedule.__annotations__, "shots", "precision", "compile", "eval_batch_size")
        keys = (key for key in Recipe.model_fields if key.removeprefix("later_") not in others)
        return {key: getattr(self, key) for key in keys}


R = TypeVar("R", bound=Recipe)

# Setting the key on the left drops the recipe's own value for the key on the right.
_OUTDATES = {"epochs": "later_epochs", "memory": "memory_per_class", "memory_per_class": "memory"}


def builtin_recipes() -> dict[str, str]:
    return {path.stem: _read(path)["description"] for path in sorted(BUILTIN.glob("*.toml"))}


def parse_settings(assignments: Iterable[str], **flags: object) -> dict[str, Any]:
    """`KEY=VALUE` strings, and those of the shorthand flags (such as --epochs) that are given."""
    settings: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not text:
            raise InputError(f"--set {assignment}: write KEY=VALUE, such as --set epochs=30.")
        key = key.lower().replace("-", "_")
        if key in settings:
            raise InputError(f"{key!r} is set twice. Give it once, by its flag or by --set.")
        if "," in text and not text.startswith("["):
            text = f"[{text}]"
        try:
            settings[key] = json.loads(text.lower())
        except ValueError:
            settings[key] = text
    return settings


def load_recipe(
    source: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    kind: type[R] = Recipe,  # type: ignore[assignment]
    sections: Sequence[str] = (),
    known_sections: Iterable[str] | None = None,
    builtin: Path = BUILTIN,
    spelt: Callable[[str], str] = str.lower,
) -> R:
    """The recipe's top-level values, then those of `sections` in turn, then `settings`.

    `builtin` is the folder in which recipes are found by name. Release 0.1 had its own, and took
    "None" for a value that replaces its counterpart, so it has its own `spelt` too.
    """
    source = source or DEFAULT
    values: dict[str, Any] = {}
    for path, content in _lineage(_locate(source, Path(), builtin), builtin):
        tables = {key for key, table in content.items() if isinstance(table, dict)}
        if known_sections is not None and (strays := tables - set(known_sections)):
            raise InputError(f"{path}: {unknown('table', min(strays), known_sections)}")
        for layer in _layers(content, sections):
            values = _overlay(values, layer, kind, path, spelt)
    values = _overlay(values, settings or {}, kind, "--set", spelt)
    recipe = validated(f"Recipe {source}", kind, values)
    # Not an error, since a study's [set] reaches all its methods. A sweep would be flat, though.
    for need in recipe.needs():
        for key in need.keys.split():
            if key in (settings or {}) and not need.is_met:
                log.warning("The setting %s has no effect here: it needs %s.", key, need.condition)
    return recipe


def own_values(
    source: PathLike | None, settings: Mapping[str, Any] | None, sections: Sequence[str] = ()
) -> tuple[str | None, list[dict[str, Any]]]:
    """The built-in recipe that `source` is or extends, if any, and what the user lays over it.

    The layers are as written, in the order in which they apply; empty ones are left out.
    """
    name, layers = None, []
    for path, content in _lineage(_locate(source or DEFAULT, Path(), BUILTIN), BUILTIN):
        if path.parent == BUILTIN:
            name = path.stem
        else:
            layers += _layers(content, sections)
    return name, [layer for layer in (*layers, dict(settings or {})) if layer]


def _layers(content: Mapping[str, Any], sections: Sequence[str]) -> list[dict[str, Any]]:
    tables = {key: table for key, table in content.items() if isinstance(table, dict)}
    top_level = {key: value for key, value in content.items() if key not in tables}
    return [top_level, *(tables.get(section, {}) for section in sections)]


def _overlay(
    values: dict[str, Any],
    layer: Mapping[str, Any],
    kind: type[Recipe],
    source: object,
    spelt: Callable[[str], str],
) -> dict[str, Any]:
    given = [
        key for key, value in layer.items() if value is not None and spelt(str(value)) != "none"
    ]
    values = values | {_OUTDATES[key]: None for key in given if key in _OUTDATES}
    for key, value in layer.items():
        if key not in kind.model_fields:
            hint = suggest(key, kind.model_fields)
            raise InputError(
                f"{source}: {key!r} is not a setting of this method.{hint} "
                f"Its settings are: {', '.join(sorted(kind.model_fields))}."
            )
        is_none = isinstance(value, str) and value.lower() == "none"  # TOML has no null
        if is_none and type(None) in get_args(kind.model_fields[key].annotation):
            value = None
        if key.endswith("milestones") and isinstance(value, int | float):
            value = [value]
        values[key] = value
    return {key: value for key, value in values.items() if key in kind.model_fields}


def _locate(source: PathLike, folder: Path, builtin: Path) -> Path:
    if Path(source).suffix.lower() in (".toml", ".json"):
        return folder / source
    names = [path.stem for path in sorted(builtin.glob("*.toml"))]
    if str(source).lower() not in names:
        raise unknown("recipe", str(source), names)
    return builtin / f"{str(source).lower()}.toml"


def _lineage(path: Path, builtin: Path, depth: int = 0) -> list[tuple[Path, dict[str, Any]]]:
    """The files that `path` extends, oldest first, and then itself."""
    if depth > 8:
        raise InputError(f"{path}: its 'extends' chain runs in a circle.")
    content = _read(path)
    check_header(path, content, "recipe")
    parent = content.get("extends")
    about = ("description", "extends", "format", "version", "written_by")
    own = (path, {key: value for key, value in content.items() if key not in about})
    if not parent:
        return [own]
    return [*_lineage(_locate(str(parent), path.parent, builtin), builtin, depth + 1), own]


def _read(path: Path) -> dict[str, Any]:
    content = read_json(path) if path.suffix.lower() == ".json" else read_toml(path)
    if not isinstance(content, dict) or not content:
        raise InputError(f"{path}: holds no keys and values, so it is not a recipe.")
    return content
