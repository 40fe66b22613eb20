"""A learner as files, from which a worker or a cluster job makes it again.

Only what runs tasks opens these. A learner is a command or the user's code, so to open one is to
trust it; reports never do.
"""

import os
import sys
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel, JsonValue, TypeAdapter, ValidationError

from ..datasets.dataset import DatasetRef
from ..errors import InputError
from ..files import header, read_model, write_json, written_whole
from ..hashing import digest
from .learner import Learner
from .recorder.sitecustomize import is_installed


class _Stored(BaseModel):
    kind: str  # MODULE:CLASS, below classorder.learners
    cwd: str
    modules: list[str]  # the user's own places on sys.path
    fields: dict[str, tuple[str, Any]]  # each with its form


def store_learner(learner: Learner, folder: Path) -> str:
    """Returns the name of its file."""
    kind, modules = type(learner), [str(Path(place).absolute()) for place in sys.path]
    stored = _Stored(
        kind=f"{kind.__module__}:{kind.__name__}",
        cwd=str(Path.cwd()),
        modules=[place for place in modules if not is_installed(place + os.sep)],
        fields={one.name: _plain(getattr(learner, one.name), folder) for one in fields(learner)},  # type: ignore[arg-type]
    )
    name = f"learner-{digest(stored.model_dump_json())[:12]}.json"
    write_json(folder / name, header("learner") | stored.model_dump(mode="json"))
    return name


def load_learner(path: Path) -> Learner:
    """This process moves to the folder where the learner was planned, and sees its modules."""
    stored = read_model(path, _Stored, "learner")
    if not Path(stored.cwd).is_dir():
        raise InputError(f"It was planned in {stored.cwd}, which is not here. Plan it again.")
    os.chdir(stored.cwd)
    sys.path += [place for place in stored.modules if place not in sys.path]
    module, _, name = stored.kind.partition(":")
    given = {key: _value(*form, path.parent) for key, form in stored.fields.items()}
    learner: Learner = getattr(import_module(module), name)(**given)
    return learner


def _plain(value: object, folder: Path) -> tuple[str, Any]:
    if isinstance(value, Path):
        return "path", str(value)
    if isinstance(value, DatasetRef):
        return "dataset", value.model_dump()
    try:
        plain = list(value) if isinstance(value, tuple) else value
        TypeAdapter(JsonValue).validate_python(plain, strict=True)
    except ValidationError:
        return "pickle", _pickled(value, folder)
    return "tuple" if isinstance(value, tuple) else "plain", plain


def _pickled(value: object, folder: Path) -> str:
    import cloudpickle

    try:
        content = cloudpickle.dumps(value)
    except Exception as error:  # pickle raises whatever the object does
        raise InputError(
            f"{value!r} cannot be sent to another process ({error}). Define it in a module, or "
            "run without workers and without a plan."
        ) from error
    name = f"object-{digest(content)[:12]}.pickle"
    with written_whole(folder / name) as scratch:
        scratch.write_bytes(content)
    return name


def _value(form: str, plain: Any, folder: Path) -> object:
    if form == "pickle":
        import cloudpickle

        return cloudpickle.loads((folder / plain).read_bytes())
    makers: dict[str, Any] = {"path": Path, "dataset": DatasetRef.model_validate, "tuple": tuple}
    return makers[form](plain) if form in makers else plain
