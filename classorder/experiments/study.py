"""A study: methods x orders x seeds, as one batch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..cache import cache_folder
from ..cil.registry import is_known
from ..datasets.load import load_dataset
from ..distances.matrix import DistanceMatrix
from ..errors import InputError, unknown
from ..files import PathLike
from ..learners.learner import Trial
from ..orders.families import GUIDED
from ..orders.order import Order
from ..orders.parsing.forms import split_pick
from ..orders.score import score_order
from ..progress import log
from .folder import Contents, Row
from .logged import beside, filled, tell_logged
from .methods import check_common_settings, make_learner
from .plan import Batches, Plan
from .request import Request, listed
from .spec import MethodSpec
from .study_orders import expanded, study_orders

MAX_RUNS = 100_000


class StudyPlan(Plan):
    kind = "study"

    def __init__(self, request: Request, draws: int | None, seeds: Sequence[int] | None) -> None:
        out = Path(request.out or (request.study and Path(request.study).stem) or "study")
        orders = [_entry(order) for order in listed(request.orders)] or None
        super().__init__(request, out, orders=orders, draws=draws, seeds=seeds and list(seeds))
        self.methods = [*self.tested, *filter(None, [self.baseline])]
        self.methods.sort(key=self.study.methods.index)
        self.elsewhere: str | None = None  # why its named methods get blank rows, and no tasks
        with self._blaming_the_file():
            self._lay_out()
            self._check_unused()
            self._check_published()

    def streams(self) -> list[Batches]:
        """The distances and the searched orders are computed now, and replace their stand-ins."""
        with self._blaming_the_file():
            self._lay_out()
        if self.elsewhere:
            log.warning("%s So results.csv has blank rows, to fill in elsewhere.", self.elsewhere)
        tell_logged(self._logged)
        self.journal.number([row.task for row in self.rows if row.task])
        # Order by order, so that a half-finished study already compares its methods.
        place = {entry.file: place for place, entry in enumerate(self.orders)}
        in_turn = sorted(self.rows, key=lambda row: (place[row.order.file], row.seed))
        return [iter([[row.task for row in in_turn if row.task]])]

    def contents(self) -> Contents:
        files = [split_pick(file)[0] for spec in self.study.orders for file in spec.file or []]
        files += [Path(spec.distances) for spec in self.matrices.asked if spec.distances]
        return Contents(
            self.matrices.manifest,
            self.rows,
            self._scored_on,
            self._scores,
            self.study.published,
            inputs=set(files),
            planned=self.request.plan,
            logs=self.logs,
            logged=beside(self.rows, self._logged),
        )

    def forecast(self) -> list[Row]:
        self.journal.announce([row.task for row in self.rows if row.task and not row.stand_in])
        return [row for row in self.rows if not row.is_logged]

    @property
    def total(self) -> int:
        return len({row.task.name for row in self.rows if row.task})

    @cached_property
    def _scored_on(self) -> dict[str, DistanceMatrix]:
        labelled = self.matrices.labels().items()
        return {label: matrix for label, spec in labelled if (matrix := self.matrices.find(spec))}

    @cached_property
    def _scores(self) -> dict[str, dict[str, float]]:
        return {
            entry.file: {k: score_order(entry.order, m).value for k, m in self._scored_on.items()}
            for entry in self.orders
        }

    @contextmanager
    def _blaming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.request.study or 'The options'}: {error}") from error

    def _lay_out(self) -> None:
        study = self.study
        self.orders = study_orders(study, self.matrices)
        for spec in study.scores:
            self.matrices.find(spec)
        if (count := len(self.methods) * len(self.orders) * len(study.seeds)) > MAX_RUNS:
            raise InputError(f"makes {count:,} runs, and the limit is {MAX_RUNS:,}. Split it up.")
        strangers = [one.method for one in self.methods if one.method and not is_known(one.method)]
        if self.request.plan and strangers:  # so its "icarl" is another framework's too
            self.elsewhere = f"classorder has no method {strangers[0]!r}."
        self.rows: list[Row] = []
        for method in self.methods:
            try:
                self.rows += self._rows(method)
            except InputError as error:
                raise InputError(f"method {method.name!r}: {error}") from error
        self.matrices.labels()
        tasks = [row.task for row in self.rows if row.task]
        self._logged = self.logged([entry.order.sizes for entry in self.orders], tasks)
        self.rows = filled(self.rows, self._logged, any_seed=not study.given("seeds"))

    def _rows(self, method: MethodSpec) -> list[Row]:
        given = self.study.given("seeds").get("seeds")
        blank = [
            Row(method.name, order, seed)
            for order in self.orders
            for seed in given or [order.own_seed]
        ]
        if self.elsewhere and method.method:
            return blank
        try:
            return list(self._with_tasks(method, blank))
        except InputError:
            if not (self.request.plan and method.method):
                raise
            try:
                load_dataset(self.matrices.ref, **self.study.given("skip_unreadable"))
            except InputError as error:
                self.elsewhere = f"The samples cannot be read: {error}"
                return blank
            raise

    def _with_tasks(self, method: MethodSpec, rows: list[Row]) -> Iterator[Row]:
        learner = make_learner(method, self.study, self.matrices)
        waits = method.distances is not None and self.matrices.find(method.distances) is None
        for row in rows:
            title = f"{row.order.label} ({row.order.protocol})"
            task = self.journal.task(method.name, learner, Trial(row.order.order, row.seed), title)
            yield replace(row, task=task, stand_in=waits or row.order.stand_in)
        if not self.matrices.may_compute:
            learner.describe(method.name)

    def _check_unused(self) -> None:
        computed = [spec for spec in self.matrices.asked if spec.uses_proxy or spec.embeddings]
        guided = any((spec.family or "").lower() in GUIDED for spec in expanded(self.study))
        if self.study.guide and not guided:
            raise InputError(f"guide has no effect: it is for {', '.join(GUIDED)}. Remove it.")
        makes_guide = guided and not self.matrices.guide_source.version
        if self.study.features.model_fields_set and not (computed or makes_guide):
            raise InputError(
                "[features] has no effect: no order or score uses features. Remove it."
            )
        if not self.elsewhere:
            check_common_settings(self.study)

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


def _entry(order: PathLike | Order) -> str:
    """As a study file would list it."""
    if not isinstance(order, Order):
        return str(order)
    order.save(path := cache_folder() / "python" / f"order-{order.id}.json")
    return str(path)


def _require(kind: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise InputError(f"[published]: {unknown(kind, name, dict.fromkeys(known))}")
