"""What the user asks of an experiment: a study file, options, or a file that options amend."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..cil.registry import closed_form_name
from ..datasets.catalog import resolve
from ..errors import InputError, unknown
from ..files import PathLike
from ..learners.learner import numbered
from ..orders.constraints.rules import ConstraintsLike, as_constraints
from ..orders.order import Order
from ..results.reading.results_file import plain_label
from .methods import MEMORY
from .spec import MethodSpec, Protocol, Study, read_study, study_of

MAX_WORKERS = 256
Entry = dict[str, Any]  # of a study file's `methods`


@dataclass(frozen=True, kw_only=True)
class Request:
    """The keywords of `run_study` and `stress_test`, which say what each means."""

    study: PathLike | None = None
    dataset: Any = None
    root: PathLike | None = None
    download: bool = False
    per_phase: int | None = None
    base: int | None = None
    phases: str | Sequence[int] | None = None
    constraints: ConstraintsLike | None = None
    method: Any = None
    baseline: Any = None
    backbone: PathLike | None = None
    command: Sequence[PathLike | float] | None = None
    code: PathLike | Sequence[PathLike] = ()
    recipe: PathLike | None = None
    settings: Mapping[str, Any] | None = None
    orders: PathLike | Order | Sequence[PathLike | Order] = ()
    guide: PathLike | None = None
    from_: PathLike | Sequence[PathLike] | None = None

    out: PathLike | None = None
    workers: int | None = None
    scheduler: str | None = None
    device: str = "auto"
    plan: bool = False
    keep_results: bool = False
    retrain: bool = False

    def __post_init__(self) -> None:
        places = {"--workers": self.workers is not None, "--scheduler": self.scheduler}
        if len(given := [k for k, v in (places | {"--plan": self.plan}).items() if v]) > 1:
            raise InputError(f"{given[0]} cannot go with {given[1]}. Give one of them.")
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"--workers must be from 1 to {MAX_WORKERS}, not {self.workers}.")

    def described(self, **keys: Any) -> tuple[Study, list[MethodSpec], MethodSpec | None]:
        """The study, its learners and their baseline. `keys` are more of a study file's."""
        flags = self._flags() | {key: value for key, value in keys.items() if value is not None}
        study = self._from_options(flags) if self.study is None else self._amended(flags)
        if self.constraints is not None:
            study = study.model_copy(update={"constraints": as_constraints(self.constraints)})
        if self.study is None:
            base = study.methods[-1] if self.baseline is not None else None
            return study, [spec for spec in study.methods if spec is not base], base
        base = self._labelled(self.baseline, study) if self.baseline is not None else None
        named = [self._labelled(label, study) for label in listed(self.method)] or study.methods
        if not (tested := [spec for spec in named if spec is not base]):
            raise InputError(f"{self.baseline} would be its own baseline. Name another method.")
        return study, tested, base

    def _flags(self) -> dict[str, Any]:
        dataset, root = self.dataset, self.root
        if not (dataset is None or isinstance(dataset, str | os.PathLike)):
            ref = resolve(dataset, root)  # arrays are kept as a file, which every process reads
            dataset, root = ref.name, ref.root
        paths = {"dataset": dataset, "root": root, "recipe": self.recipe, "guide": self.guide}
        flags: dict[str, Any] = {key: str(path) for key, path in paths.items() if path is not None}
        flags |= {k: v for k, v in (("set", self.settings), ("download", self.download)) if v}
        sizes = {key: getattr(self, key) for key in Protocol.model_fields}
        if not isinstance(self.phases, str | None):
            sizes["phases"] = list(self.phases)
        return flags | {key: value for key, value in sizes.items() if value is not None}

    def _from_options(self, flags: dict[str, Any]) -> Study:
        if "dataset" not in flags:
            raise InputError(
                "Give a study file, or --dataset. For a command, a list of classes is enough."
            )
        given = self.method
        named = (
            list(given.items())
            if isinstance(given, Mapping)
            else [(None, m) for m in listed(given)]
        )
        if not named and self.command is None:
            named = [(None, "ncm" if self.backbone else "post-scaling")]
        if self.backbone and not named and self.baseline is None:
            raise InputError("--backbone cannot go with a command, which is the learner.")
        methods = self._command()
        for label, method in named:
            methods.append(self._method(label, method, methods))
        if self.baseline is not None:
            own = [one for one in methods if _is_meant(self.baseline, one)]
            base = own[0] if own else self._method(None, self.baseline, methods)
            if not (others := [one for one in methods if one is not base]):
                raise InputError(f"{base['label']} would be its own baseline. Name another method.")
            methods = [*others, base]
        return study_of({**flags, "methods": methods}, Path.cwd(), "The options")

    def _method(self, label: str | None, method: object, others: list[Entry]) -> Entry:
        backbone = {"backbone": str(self.backbone)} if self.backbone else {}
        if isinstance(method, str):
            return {"label": label or method, "method": method, **backbone}
        from ..learners.python import label_of

        taken = {str(one["label"]).casefold() for one in others}
        free = (name for name in numbered(label_of(method)) if name.casefold() not in taken)
        return {"label": label or next(free), "learner": method, **backbone}

    def _command(self) -> list[Entry]:
        if self.command is None:
            if self.code:
                raise InputError("--code lists the files of a command. Give one after --.")
            return []
        if isinstance(self.command, str) or not self.command:
            raise InputError('A command is a list of arguments: ["python", "train.py", ...].')
        arguments = [str(argument) for argument in self.command]
        # Its script is most often the first argument after the interpreter.
        files = (word for word in [*arguments[1:2], arguments[0]] if os.path.isfile(word))  # noqa: PTH113
        code = {"code": list(map(str, listed(self.code)))} if self.code else {}
        return [{"label": Path(next(files, "command")).name, "command": arguments, **code}]

    def _amended(self, flags: dict[str, Any]) -> Study:
        """An option holds for every trained method, over what the file says of it."""
        assert self.study is not None
        rivals = {"--backbone": self.backbone, "A command": self.command, "--code": self.code}
        for option in (option for option, value in rivals.items() if value):
            raise InputError(
                f"{option} cannot go with {self.study}. Put it in that file's methods."
            )
        study = read_study(self.study)
        read = study_of({"dataset": "digits", "methods": "wa", **flags}, Path.cwd(), "The options")
        replaced = read.set.keys() | (MEMORY if read.set.keys() & MEMORY else set())

        def remaining(settings: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in settings.items() if key not in replaced}

        def amended(spec: MethodSpec) -> MethodSpec:
            recipe = spec.recipe if closed_form_name(spec.method) else read.recipe or spec.recipe
            return spec.model_copy(update={"set": remaining(spec.set), "recipe": recipe})

        changes = {key: getattr(read, key) for key in flags.keys() - Protocol.model_fields.keys()}
        changes |= {"protocols": [Protocol(**read.options)]} if read.options else {}
        changes["methods"] = [amended(spec) if spec.method else spec for spec in study.methods]
        return study.model_copy(update=changes | {"set": remaining(study.set) | read.set})

    def _labelled(self, label: object, study: Study) -> MethodSpec:
        for spec in study.methods:
            if spec.name.casefold() == plain_label(str(label)).casefold():
                return spec
        labels = [spec.name for spec in study.methods]
        raise InputError(f"{self.study}: {unknown('method', str(label), labels)}")


def _is_meant(baseline: object, entry: Entry) -> bool:
    if isinstance(baseline, str):
        return baseline.casefold() == str(entry["label"]).casefold()
    return baseline is entry.get("learner")


def listed(given: object) -> list[Any]:
    """One or several."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
