"""From a study file to its rows: methods x orders x seeds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..cil.registry import find_method
from ..cil.run import Run
from ..errors import InputError, suggest, unknown
from ..files import PathLike
from ..hashing import digest
from ..progress import log
from ..runs.task import Task, run_name
from .matrices import Matrices
from .orders import StudyOrder, study_orders
from .spec import MethodSpec, Study, read_study

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Row:
    method: str
    order: StudyOrder
    seed: int
    task: Task | None = None  # None where the user trains elsewhere
    stand_in: bool = False  # the real task waits for distances

    @property
    def title(self) -> str:
        return f"{self.method} on {self.order.label} ({self.order.protocol}), seed {self.seed}"


class Plan:
    """Making a plan checks the whole study, and trains and writes nothing. `complete` does."""

    def __init__(
        self,
        path: PathLike,
        *,
        out: PathLike | None,
        root: PathLike | None,
        device: str,
        trains: bool,
    ) -> None:
        self.path, self.trains = Path(path), trains
        self.study = read_study(path, root)
        self.out = Path(out or self.path.stem)
        self.folder = self.out.resolve()
        self.method_keys: dict[str, str] = {}
        try:
            self.matrices = Matrices(self.study, self.folder, device)
            self._lay_out()
            self._check_unused()
            self._check_published()
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def complete(self) -> None:
        """Compute the distances and the searched orders, which replace their stand-ins."""
        self.matrices.may_compute = True
        try:
            self._lay_out()
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from error

    def _lay_out(self) -> None:
        study = self.study
        self.orders = study_orders(study, self.matrices)
        for spec in study.scores:
            self.matrices.find(spec)
        if (count := len(study.methods) * len(self.orders) * len(study.seeds)) > MAX_RUNS:
            raise InputError(f"makes {count:,} runs, and the limit is {MAX_RUNS:,}. Split it up.")
        self.rows: list[Row] = []
        # Method by method: workers then hold different orders, and what one method trains is
        # finished before another that could reuse it begins.
        for method in study.methods:
            try:
                self.rows += self._trained_rows(method) if self.trains else self._blank_rows(method)
            except InputError as error:
                raise InputError(f"method {method.name!r}: {error}") from error
        self.matrices.labels()

    def _blank_rows(self, method: MethodSpec) -> Iterator[Row]:
        return (Row(method.name, order, seed) for order in self.orders for seed in self.study.seeds)

    def _trained_rows(self, method: MethodSpec) -> Iterator[Row]:
        study, options, stand_in = self.study, self._options(method), False
        if method.distances is not None:
            matrix = self.matrices.find(method.distances)
            options["distances"], stand_in = matrix or self.matrices.stand_in(), matrix is None
        data: Any = self.matrices.ref
        for order in self.orders:
            run = Run.prepare(
                order.order, dataset=data, download=study.download, device="cpu", **options
            )
            data = run.curriculum.data
            for seed in study.seeds:
                row = Row(method.name, order, seed, stand_in=stand_in or order.stand_in)
                name, own = run_name(replace(run, seed=seed)), {"dataset": data.ref, "seed": seed}
                task = Task(name, row.title, self.folder, order.order, options | own, Path.cwd())
                yield replace(row, task=task)
        meaning = [run.identity[key] for key in ("method", "recipe", "data", "code")]
        self.method_keys[method.name] = digest(meaning)[:12]

    def _options(self, method: MethodSpec) -> dict[str, Any]:
        """The study's [set] reaches the methods that have the setting, under their own `set`."""
        try:
            known = find_method(method.method).recipe_type.model_fields
        except InputError as error:
            raise InputError(f"{error} To train a method elsewhere, use --plan.") from error
        common = {key: value for key, value in self.study.set.items() if key in known}
        if method.set.keys() & _MEMORY:
            common = {key: value for key, value in common.items() if key not in _MEMORY}
        return {
            "method": method.method,
            "recipe": method.recipe or self.study.recipe,
            "settings": common | method.set,
            "skip_unreadable": self.study.skip_unreadable,
        }

    def _check_unused(self) -> None:
        study: Study = self.study
        computed = [spec for spec in self.matrices.asked if spec.uses_proxy or spec.embeddings]
        if study.features.model_fields_set and not computed:
            raise InputError(
                "[features] has no effect: no order or score uses features. Remove it."
            )
        if not self.trains:
            if study.set or any(method.set or method.recipe for method in study.methods):
                log.warning("--plan trains no method, so the methods' settings are not used.")
            return
        known = {
            key for m in study.methods for key in find_method(m.method).recipe_type.model_fields
        }
        for key in sorted(study.set.keys() - known):
            raise InputError(
                f"[set]: none of the methods has a setting {key!r}.{suggest(key, known)}"
            )

    def _check_published(self) -> None:
        """A figure under a misspelt name would silently have nothing beside it."""
        if (published := self.study.published) is None:
            return
        methods = [method.name for method in self.study.methods]
        for figures, kind, names in (
            (published.accuracy, "method", methods),
            (published.scores, "score", list(self.matrices.labels())),
        ):
            for protocol, by_name in figures.items():
                families = [order.family for order in self.orders if order.protocol == protocol]
                _require("protocol", protocol, [order.protocol for order in self.orders])
                for name, by_family in by_name.items():
                    _require(kind, name, names)
                    for family in by_family:
                        _require("family", family, families)


_MEMORY = {"memory", "memory_per_class"}  # two ways to say one thing


def _require(kind: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise InputError(f"[published]: {unknown(kind, name, dict.fromkeys(known))}")
