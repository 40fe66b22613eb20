"""From a study file to its rows: methods x orders x seeds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError, unknown
from ..files import PathLike
from ..learners.learner import Trial
from ..progress import log
from ..runs.job import Job
from ..runs.journal import Journal
from .learners import check_common_settings, make_learner
from .matrices import Matrices
from .orders import StudyOrder, study_orders
from .spec import MethodSpec, read_study

MAX_RUNS = 100_000


@dataclass(frozen=True)
class PlannedRun:
    method: str
    order: StudyOrder
    seed: int
    job: Job | None = None  # None where the user trains elsewhere
    stand_in: bool = False  # the real job waits for distances

    @property
    def title(self) -> str:
        return f"{self.method} on {self.order.label} ({self.order.protocol}), seed {self.seed}"


class StudyPlan:
    """Making a plan checks the whole study, and trains and writes nothing. `complete` does."""

    def __init__(
        self,
        path: PathLike,
        *,
        out: PathLike | None,
        root: PathLike | None,
        device: str,
        trains: bool,
        keep_results: bool = False,
        retrain: bool = False,
    ) -> None:
        self.path, self.trains = Path(path), trains
        self.study = read_study(path, root)
        self.out = Path(out or self.path.stem)
        self.folder = self.out.resolve()
        self.journal = Journal(self.folder, keep_results=keep_results, retrain=retrain)
        try:
            if not self.study.orders:
                raise InputError("orders: is missing. Add it.")
            self.matrices = Matrices(self.study, self.folder, device)
            self._lay_out()
            self._check_unused()
            self._check_published()
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def complete(self) -> None:
        """Compute the distances and the searched orders, which replace their stand-ins."""
        self.matrices.may_compute = True
        self.journal.read()  # another process may have held the folder until now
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
        self.rows: list[PlannedRun] = []
        for method in study.methods:
            try:
                self.rows += self._trained_rows(method) if self.trains else self._blank_rows(method)
            except InputError as error:
                raise InputError(f"method {method.name!r}: {error}") from error
        self.matrices.labels()

    def _blank_rows(self, method: MethodSpec) -> Iterator[PlannedRun]:
        seeds = self.study.seeds
        return (PlannedRun(method.name, order, seed) for order in self.orders for seed in seeds)

    def _trained_rows(self, method: MethodSpec) -> Iterator[PlannedRun]:
        learner = make_learner(method, self.study, self.matrices)
        waits = method.distances is not None and self.matrices.find(method.distances) is None
        for row in self._blank_rows(method):
            job = self.journal.job(learner, Trial(row.order.order, row.seed), row.title)
            yield replace(row, job=job, stand_in=waits or row.order.stand_in)
        if not self.matrices.may_compute:
            learner.describe(method.name)

    def _check_unused(self) -> None:
        study = self.study
        computed = [spec for spec in self.matrices.asked if spec.uses_proxy or spec.embeddings]
        if study.features.model_fields_set and not computed:
            raise InputError(
                "[features] has no effect: no order or score uses features. Remove it."
            )
        if not self.trains:
            if study.set or any(method.set or method.recipe for method in study.methods):
                log.warning("--plan trains no method, so the methods' settings are not used.")
            return
        check_common_settings(study)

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


def _require(kind: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise InputError(f"[published]: {unknown(kind, name, dict.fromkeys(known))}")
