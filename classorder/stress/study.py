"""What learns, and from which data: a study file, flags, or a study file that flags amend."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..cil.registry import closed_form_name
from ..errors import InputError, unknown
from ..files import PathLike
from ..results.rows import plain_label
from ..studies.learners import check_common_settings
from ..studies.spec import MethodSpec, Study, read_study, study_of

_MEMORY = {"memory", "memory_per_class"}  # two ways to say one thing


def described_study(
    path: PathLike | None,
    *,
    dataset: PathLike | None,
    root: PathLike | None,
    method: str | None,
    baseline: str | None,
    backbone: PathLike | None,
    command: Sequence[object] | None,
    recipe: PathLike | None,
    settings: Mapping[str, Any] | None,
    code: Sequence[PathLike],
    download: bool,
) -> tuple[Study, list[MethodSpec], MethodSpec | None]:
    """The study, the learners to test, and their baseline."""
    paths = {"dataset": dataset, "root": root, "recipe": recipe}
    flags: dict[str, Any] = {key: str(value) for key, value in paths.items() if value is not None}
    flags |= {key: value for key, value in (("set", settings), ("download", download)) if value}
    if path is None:
        if dataset is None:
            raise InputError(
                "Give a study file, or --dataset. For a command, a list of classes is enough."
            )
        methods = _methods(method, baseline, backbone, command)
        if code and command is None:
            raise InputError("--code lists the files of a command. Give one after --.")
        methods[0] |= {"code": list(map(str, code))} if code else {}
        study = study_of(flags | {"methods": methods}, Path.cwd(), "The options")
        check_common_settings(study)
        return study, study.methods[:1], study.methods[1] if baseline else None

    for option, value in (("--backbone", backbone), ("A command", command), ("--code", code)):
        if value:
            raise InputError(f"{option} cannot go with {path}. Put it in that file's methods.")
    study = _amended(read_study(path), flags)
    try:
        check_common_settings(study)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    base = _labelled(baseline, study, path) if baseline else None
    tested = [_labelled(method, study, path)] if method else study.methods
    if not (tested := [spec for spec in tested if spec is not base]):
        raise InputError(f"{baseline} would be its own baseline. Name another method.")
    return study, tested, base


def _methods(
    method: str | None,
    baseline: str | None,
    backbone: PathLike | None,
    command: Sequence[object] | None,
) -> list[dict[str, Any]]:
    frozen = {"backbone": str(backbone)} if backbone else {}
    if command is None:
        method = method or ("ncm" if backbone else "post-scaling")
        if baseline and baseline.casefold() == method.casefold():
            raise InputError(f"{baseline} would be its own baseline. Name another method.")
        own: dict[str, Any] = {"method": method, **frozen}
    elif method or (backbone and not baseline):
        option = "--method" if method else "--backbone"
        raise InputError(f"{option} cannot go with a command, which is the learner. Leave one out.")
    elif isinstance(command, str) or not command:
        raise InputError('A command is a list of arguments: ["python", "train.py", ...].')
    else:
        arguments = [str(argument) for argument in command]
        own = {"label": _command_label(arguments), "command": arguments}
    return [own, *([{"method": baseline, **frozen}] if baseline else [])]


def _command_label(arguments: Sequence[str]) -> str:
    """Its script's name, which is most often the first argument after the interpreter."""
    files = (Path(word).name for word in [*arguments[1:2], arguments[0]] if _is_file(word))
    return next(files, "command")


def _is_file(word: str) -> bool:
    try:
        return Path(word).is_file()
    except OSError:  # such as code that is too long for a name
        return False


def _amended(study: Study, flags: Mapping[str, Any]) -> Study:
    """A flag holds for every trained method, over what the file says of it."""
    read = study_of({"dataset": "digits", "methods": "wa", **flags}, Path.cwd(), "The options")
    replaced = read.set.keys() | (_MEMORY if read.set.keys() & _MEMORY else set())

    def remaining(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in settings.items() if key not in replaced}

    def amended(spec: MethodSpec) -> MethodSpec:
        recipe = spec.recipe if closed_form_name(spec.method) else read.recipe or spec.recipe
        return spec.model_copy(update={"set": remaining(spec.set), "recipe": recipe})

    methods = [amended(spec) if spec.method else spec for spec in study.methods]
    changes = {key: getattr(read, key) for key in flags}
    return study.model_copy(
        update=changes | {"methods": methods, "set": remaining(study.set) | read.set}
    )


def _labelled(label: str, study: Study, path: PathLike) -> MethodSpec:
    for spec in study.methods:
        if spec.name.casefold() == plain_label(label).casefold():
            return spec
    raise InputError(f"{path}: {unknown('method', label, [spec.name for spec in study.methods])}")
