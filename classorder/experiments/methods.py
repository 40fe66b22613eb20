"""From an entry of a study's `methods` to its Learner."""

from collections.abc import Collection

from ..cil.method import Method
from ..cil.registry import closed_form_name, is_builtin
from ..errors import InputError, suggest
from ..learners.command import Command
from ..learners.frameworks.framework import Framework
from ..learners.frozen.closed_form import Frozen
from ..learners.learner import Learner
from ..learners.live_code import Snapshot
from ..learners.method_code import current_method
from ..learners.single import method_learner
from ..training.networks import PRETRAINED, located
from .matrices import Matrices
from .spec import MethodSpec, Study

MEMORY = {"memory", "memory_per_class"}  # two ways to say one thing


def make_learner(spec: MethodSpec, study: Study, matrices: Matrices) -> Learner:
    if spec.command:
        return Command(
            arguments=tuple(spec.command),
            dataset=matrices.ref,
            base=study.folder,
            cwd=spec.cwd,
            code=tuple(spec.code or ()),
            env=spec.env,
            timeout=spec.timeout,
        )
    if spec.framework and spec.path:
        return Framework(
            framework=spec.framework,
            path=spec.path,
            dataset=matrices.ref,
            base=study.folder,
            args=tuple(spec.args),
            code=tuple(spec.code or ()),
            **spec.given("config", "set", "python", "env", "timeout", "classifier", "image_size"),
            **study.given("download", "skip_unreadable"),
        )
    if spec.learner is not None and not _is_method(spec.learner):
        from ..learners.estimator import estimator_learner, is_estimator
        from ..learners.python import function_learner

        if spec.backbone:
            raise InputError(
                f"backbone does not reach {spec.name}. Give embeddings as the data set: "
                "compute_statistics(..., save_embeddings=FILE) writes them."
            )
        if not is_estimator(spec.learner):
            return function_learner(spec.learner, label=spec.name, dataset=matrices.ref)
        fetching = study.model_dump(include={"download", "skip_unreadable"})
        return estimator_learner(spec.learner, label=spec.name, dataset=matrices.ref, **fetching)
    # The study's [set] reaches the methods that have the setting, under their own `set`.
    known = set(_settings_of(spec)) - (MEMORY if spec.set.keys() & MEMORY else set())
    common = {key: value for key, value in study.set.items() if key in known}
    settings, is_trained = common | spec.set, closed_form_name(spec.method) is None
    if spec.backbone and "network" not in spec.set:
        settings.pop("network", None)
    elif isinstance(network := settings.get("network"), str) and network.startswith(PRETRAINED):
        settings["network"] = located(network, study.folder)
    distances = None
    if spec.distances is not None:
        distances = matrices.find(spec.distances) or matrices.stand_in()
    method = spec.method or spec.learner
    if not (isinstance(method, str) or is_builtin(method)):
        method = Snapshot(method, method, method.__module__, spec.name)
    return method_learner(
        method=method,
        backbone=spec.backbone and located(spec.backbone, study.folder),
        dataset=matrices.ref,
        recipe=spec.recipe or (study.recipe if is_trained else None),
        settings=settings,
        distances=distances,
        download=study.download,
        skip_unreadable=study.skip_unreadable,
    )


def check_common_settings(study: Study) -> None:
    known = {key for spec in study.methods for key in _settings_of(spec)}
    for key in sorted(study.set.keys() - known):
        raise InputError(f"[set]: none of the methods has a setting {key!r}.{suggest(key, known)}")


def _is_method(given: object) -> bool:
    return isinstance(given, type) and issubclass(given, Method)


def _settings_of(spec: MethodSpec) -> Collection[str]:
    if _is_method(spec.learner):
        return list(spec.learner.recipe_type.model_fields)
    if spec.method is None:
        return ()
    if closed_form_name(spec.method):
        return Frozen.keys(spec.method)
    try:
        return current_method(spec.method).recipe_type.model_fields
    except InputError as error:
        raise InputError(
            f"{error} For a program of your own, give its `command`; to train it elsewhere, use "
            "--plan."
        ) from error
