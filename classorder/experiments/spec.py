"""The study file, read and checked. Its paths are relative to the file."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ..datasets.manifest import builtin_names
from ..distances.metrics import METRICS
from ..errors import InputError, some, suggest, unknown
from ..files import PathLike, check_header, header, read_toml
from ..orders.constraints.rules import as_constraints
from ..orders.families import FAMILIES
from ..orders.parsing.forms import split_pick
from ..orders.phases import PhaseOptions
from ..orders.search import SOLVERS
from ..results.reading.results_file import plain_label
from ..results.record import Published

MAX_DRAWS = 1_000
NO_GUIDE = "none"  # a stress test then starts from shuffles


def _beside(text: str, info: ValidationInfo) -> str:
    return str(Path(info.context or "", Path(text).expanduser()).resolve())


def _recipe(text: str, info: ValidationInfo) -> str:
    return _beside(text, info) if Path(text).suffix.lower() in (".toml", ".json") else text


def _dataset(text: str, info: ValidationInfo) -> str:
    path = _beside(text, info)
    return path if text not in builtin_names() and Path(path).exists() else text


def _guide(text: str, info: ValidationInfo) -> str:
    path = _beside(text, info)
    return path if text not in ("proxy", NO_GUIDE) and Path(path).exists() else text


def _constraints(given: Any, info: ValidationInfo) -> Any:
    return as_constraints(_beside(given, info) if isinstance(given, str) else given, "the table")


def _key(typed: str) -> str:
    return typed.strip().lower().replace("-", "_").replace(" ", "_")


def _plain_keys(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    _refuse_repeats(map(_key, table), "the key", "Give it once.")
    return {_key(key): value for key, value in table.items()}


def _refuse_repeats(names: Iterable[object], what: str, remedy: str) -> None:
    counts = Counter(str(name).casefold() for name in names)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"{what} {some(repeated)} appears more than once. {remedy}")


def _no_shell(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError('is run without a shell, so write a list: ["python", "train.py", ...].')
    return command


Argument = Annotated[str, Field(coerce_numbers_to_str=True, pattern=r"^[^\x00]*$")]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Label = Annotated[Text, AfterValidator(plain_label)]
Word = Annotated[Text, AfterValidator(str.lower)]
File = Annotated[Text, AfterValidator(_beside)]
RecipeName = Annotated[Text, AfterValidator(_recipe)]
Settings = Annotated[dict[str, Any], BeforeValidator(_plain_keys)]
Count = Annotated[int, Field(strict=True, ge=1)]
Draws = Annotated[Count, Field(le=MAX_DRAWS)]
Seed = Annotated[int, Field(strict=True, ge=0, le=2**32 - 1 - MAX_DRAWS)]
one_or_more = BeforeValidator(lambda given: [given] if isinstance(given, str | dict) else given)


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        table = cls._from_name(given.strip()) if isinstance(given, str) else _plain_keys(given)
        if not isinstance(table, dict):
            raise ValueError(f"{given!r} must be a name in quotes, or a table {{ key = value }}.")
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table:
            if key not in known:
                advice = suggest(key, known) or f" The keys are: {', '.join(known)}."
                raise ValueError(f"unknown key {key!r}.{advice}")
        return table

    @classmethod
    def _from_name(cls, name: str) -> dict[str, Any]:
        raise ValueError(f"{name!r} must be a table {{ key = value }}.")

    def given(self, *keys: str) -> dict[str, Any]:
        """Those of these keys that the file sets."""
        return {key: getattr(self, key) for key in keys if key in self.model_fields_set}


def _require_one_kind(table: _Table, keys_of: Mapping[str, tuple[str, ...]], says: str) -> None:
    if not (kinds := [kind for kind, value in table.given(*keys_of).items() if value is not None]):
        *others, last = (kind for kind in keys_of if kind != "learner")  # a file cannot hold one
        raise ValueError(f"needs one of {', '.join(others)} and {last}, to say {says}.")
    if strays := table.model_fields_set - {"label", *keys_of[kinds[0]]}:
        raise ValueError(f"{kinds[0]} cannot go with {min(strays)}. Leave one of them out.")


class Protocol(_Table):
    per_phase: Count | None = None
    base: Count | None = None
    phases: str | list[Count] | None = None

    @property
    def options(self) -> dict[str, Any]:
        return self.given(*Protocol.model_fields)

    @model_validator(mode="after")
    def _agree(self) -> Self:
        PhaseOptions(**self.options)
        return self


class MatrixSpec(_Table):
    label: Label | None = None
    distances: File | None = None
    metric: Word = "wd"
    proxy: Text = "supervised"
    embeddings: File | None = None
    shrinkage: Literal["auto", "none", "oas"] = "auto"
    md_weight: Annotated[float, Field(ge=0)] | Literal["auto"] = 1.0

    @classmethod
    def _from_name(cls, name: str) -> dict[str, Any]:
        return {"distances": name} if Path(name).suffix else {"metric": name}

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.metric not in METRICS:
            raise unknown("metric", self.metric, METRICS)
        makers = list(self.given(*MATRIX_KEYS))
        for key, applies, rivals in (
            ("distances", self.distances, makers[1:]),
            ("metric wu-palmer", self.metric == "wu-palmer", makers[1:]),
            ("embeddings", self.embeddings, list(self.given("proxy"))),
        ):
            if applies and rivals:
                raise ValueError(f"{key} cannot go with {rivals[0]}. Leave one of them out.")
        return self

    @property
    def matrix(self) -> "MatrixSpec":
        """These keys alone, so that equal matrices compare equal."""
        return MatrixSpec.model_construct(**{key: getattr(self, key) for key in MATRIX_KEYS})

    @property
    def uses_proxy(self) -> bool:
        return not (self.distances or self.embeddings or self.metric == "wu-palmer")

    @property
    def matrix_name(self) -> str:
        if self.distances:
            return plain_label(Path(self.distances).stem)
        parts = [self.metric]
        if self.metric != "wu-palmer":
            parts.append(Path(self.embeddings).stem if self.embeddings else self.proxy)
        if self.shrinkage != "auto":
            parts.append(f"shrinkage-{self.shrinkage}")
        if self.md_weight != 1:
            parts.append(f"weight-{self.md_weight}")
        return "-".join(parts)


MATRIX_KEYS = tuple(key for key in MatrixSpec.model_fields if key != "label")
SEARCH_KEYS = ("solver", "beam", "objective", "maximize", "pins", "time_limit")
_KEYS_OF_KIND = {
    "family": ("family", "draws", "seed", *MATRIX_KEYS),
    "solver": (*SEARCH_KEYS, "seed", *MATRIX_KEYS),
    "file": ("file", "entries"),
}


class OrderSpec(MatrixSpec):
    """A family, a search or files: exactly one of `family`, `solver` and `file` is set."""

    family: Text | None = None
    draws: Draws | None = None
    seed: Seed = 0
    solver: Word | None = None
    beam: Count = 1
    objective: Word = "sigma-min"
    maximize: StrictBool = False
    pins: dict[str, Any] = {}  # checked as constraints, with the classes at hand
    time_limit: float | None = None
    file: Annotated[list[File], one_or_more, Field(min_length=1)] | None = None
    entries: Word | None = None

    @classmethod
    def _from_name(cls, name: str) -> dict[str, Any]:
        if name.lower() in SOLVERS:
            return {"solver": name}
        return {"file": name} if Path(name).suffix else {"family": name}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        _require_one_kind(self, _KEYS_OF_KIND, "what order it is")
        if self.family and self.family.lower() not in FAMILIES:
            choices = unknown("order", self.family, [*FAMILIES, *SOLVERS])
            raise ValueError(f'{choices} For a file, write {{ file = "{self.family}" }}.')
        if self.file and len(self.file) > 1 and not self.label:
            raise ValueError("several files make a family, which needs a label.")
        return self

    @property
    def name(self) -> str:
        if self.label or not self.file:
            return self.label or self.family or self.solver or ""
        path, *picks = split_pick(self.file[0])
        return plain_label("-".join([path.stem, *(str(p) for p in picks if p is not None)]))


_KEYS_OF_LEARNER = {
    "method": ("method", "recipe", "set", "distances", "backbone"),
    "learner": ("learner", "backbone"),
    "command": ("command", "code", "cwd", "env", "timeout"),
    "framework": (
        *("framework", "path", "config", "args", "set", "python", "env", "timeout"),
        *("classifier", "image_size", "code"),
    ),
}


class MethodSpec(_Table):
    """A learner: exactly one of `method`, `command` and `framework` is set."""

    label: Label | None = None
    method: Text | None = None
    learner: Any = None  # in Python: a function, an estimator or a Method class
    recipe: RecipeName | None = None
    set: dict[str, Any] = {}
    distances: MatrixSpec | None = None  # for adaptive distillation
    backbone: Text | None = None
    command: Annotated[list[Argument], BeforeValidator(_no_shell), Field(min_length=1)] | None = (
        None
    )
    code: Annotated[list[Text], one_or_more, Field(min_length=1)] | None = None
    cwd: Text = "."
    env: dict[Argument, Argument] = {}
    timeout: Annotated[float, Field(gt=0, strict=True)] | None = None  # seconds
    framework: Word | None = None
    path: Text | None = None
    config: Text | None = None
    args: Annotated[list[Argument], BeforeValidator(_no_shell)] = []
    python: Text | None = None
    classifier: Word | None = None
    image_size: Count | None = None

    @classmethod
    def _from_name(cls, name: str) -> dict[str, Any]:
        return {"method": name}

    @field_validator("set")
    @classmethod
    def _our_spelling(cls, table: dict[str, Any], info: ValidationInfo) -> Any:
        return _plain_keys(table) if info.data.get("method") else table  # a framework has its own

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        _require_one_kind(self, _KEYS_OF_LEARNER, "what learns")
        if self.command and not self.label:
            raise ValueError("a command needs a label.")
        if self.framework and not self.path:
            raise ValueError("a framework needs the path of its checkout.")
        return self

    @property
    def name(self) -> str:
        config = self.config and Path(self.config).stem
        return self.label or plain_label(self.method or config or self.framework or "")


class FeatureSpec(_Table):
    """How the proxies are trained."""

    recipe: RecipeName | None = None
    epochs: Annotated[int, Field(strict=True, ge=0)] | None = None
    set: Settings = {}
    dims: Count | None = None
    seed: Seed = 0

    @property
    def settings(self) -> dict[str, Any]:
        return self.set | self.given("epochs")

    @model_validator(mode="after")
    def _once(self) -> Self:
        _refuse_repeats([*self.set, *self.given("epochs")], "the key", "Give it once.")
        return self


class Study(Protocol):
    dataset: Annotated[Text, AfterValidator(_dataset)]
    root: File | None = None
    download: StrictBool = False
    skip_unreadable: StrictBool = False
    recipe: RecipeName | None = None
    set: Settings = {}
    methods: Annotated[list[MethodSpec], one_or_more, Field(min_length=1)]
    orders: Annotated[list[OrderSpec], one_or_more] = []  # none: the standard ones
    guide: Annotated[Text, AfterValidator(_guide)] | None = None
    constraints: Annotated[Any, AfterValidator(_constraints)] = None
    protocols: Annotated[list[Protocol], one_or_more] = []
    draws: Draws = 5
    seeds: Annotated[list[Seed], Field(min_length=1)] = [0]
    scores: Annotated[list[MatrixSpec], one_or_more] = []
    features: FeatureSpec = FeatureSpec()
    published: Published | None = None
    from_: Annotated[list[File], one_or_more] = Field([], alias="from")
    keep_checkpoints: StrictBool = True
    _folder: Path

    def model_post_init(self, context: Any) -> None:
        self._folder = Path(context or "").resolve()

    @property
    def folder(self) -> Path:
        """Where the study's paths start, and its commands run."""
        return self._folder

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.protocols and self.options:
            raise ValueError(f"protocols cannot go with {min(self.options)}. Give one of them.")
        relabel = "Give each its own label."
        _refuse_repeats((method.name for method in self.methods), "the method", relabel)
        _refuse_repeats((order.name for order in self.orders), "the order", relabel)
        _refuse_repeats(self.seeds, "the seed", "List each once.")
        return self

    @property
    def phase_options(self) -> list[dict[str, Any]]:
        return [protocol.options for protocol in self.protocols or [self]]


_TOP_KEYS = {"dataset", "methods", "orders", "protocols", "draws", "seeds", "guide", "from"}
_TABLES = {"set", "features", "published", "constraints"}


def read_study(path: PathLike) -> Study:
    content = read_toml(path)
    check_header(path, content, "study")
    content = {key: value for key, value in content.items() if key not in header("study")}
    for name, table in content.items():
        if isinstance(table, dict) and _key(name) in _TABLES:
            for key in _TOP_KEYS & set(table):
                raise InputError(f"{path}: {key} is inside [{name}]. Move it above that line.")
    return study_of(content, Path(path).parent, path)


def study_of(content: Mapping[str, Any], folder: Path, source: object) -> Study:
    """The study that these keys describe, with paths that start from `folder`."""
    try:
        return Study.model_validate(content, context=folder)
    except ValidationError as error:
        raise InputError(f"{source}: {_complaint(error)}") from error


def _complaint(error: ValidationError) -> str:
    first = error.errors()[0]
    place = [f"entry {part + 1}" if isinstance(part, int) else part for part in first["loc"]]
    cause = first["msg"].removeprefix("Value error, ")
    if first["type"] == "missing":
        cause = "is missing. Add it."
    elif first["type"] == "list_type":
        cause = f"must be a list in brackets, such as [0, 1, 2], not {first['input']!r}."
    elif first["type"] != "value_error":
        cause += f", not {first['input']!r}."
    return ": ".join([*place, cause])
