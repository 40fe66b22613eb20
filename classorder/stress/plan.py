"""A stress test, checked from end to end. Making the plan trains and writes nothing."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ..distances.matrix import DistanceMatrix
from ..errors import DiskFullError, InputError, some, unknown
from ..files import PathLike
from ..learners.learner import Learner, Trial
from ..learners.outcome import MEASURES
from ..orders.constraints.rules import ConstraintsLike, as_constraints
from ..orders.order import Order
from ..orders.phases import PhaseOptions, cut, describe_sizes
from ..progress import log
from ..results.rows import plain_label
from ..runs.journal import Journal
from ..studies.learners import make_learner
from ..studies.matrices import Matrices
from ..studies.spec import MatrixSpec, MethodSpec, Study
from .exact.search import exact_search
from .procedure import Budget, Procedure
from .question import Question
from .record import StressRecord
from .runner import Runner, Subject

_OUR_LABELS = re.compile(r"(worst|best|random)(-.*)?", re.IGNORECASE)


class StressPlan:
    def __init__(
        self,
        study: Study,
        tested: Sequence[MethodSpec],
        baseline: MethodSpec | None,
        *,
        phases: PhaseOptions,
        measure: str,
        constraints: ConstraintsLike | None,
        orders: Sequence[PathLike | Order],
        budget: Budget,
        out: Path,
        device: str,
    ) -> None:
        if measure not in MEASURES:
            raise unknown("measure", measure, MEASURES)
        self.study, self.tested, self.baseline = study, tested, baseline
        self.budget, self.out, self.device = budget, out, device
        self.folder = out.resolve()
        self.matrices = Matrices(study, self.folder, device)
        self.manifest = manifest = self.matrices.manifest
        if not phases.given:
            if len(study.phase_options) > 1:
                raise InputError(
                    f"The study has {len(study.protocols)} protocols, and a stress test takes one. "
                    "Choose it with --per-phase or --phases."
                )
            phases = PhaseOptions(**study.phase_options[0])
        given = self._read_orders(orders, phases)
        sizes = phases.sizes(len(manifest.classes), manifest.protocol)
        if given and not phases.given:
            sizes = given[0][1].sizes
        rules = as_constraints(study.constraints if constraints is None else constraints)
        self.question = Question(
            self.matrices.ref, manifest.classes, sizes, measure, rules or None, bool(baseline)
        )
        listed = self.question.space.listed
        if len(sizes) == 1 or (listed is not None and len(listed) == 1):
            cause = "The constraints allow" if len(sizes) > 1 else "One phase allows"
            raise InputError(f"{cause} only one order, so there is nothing to search.")
        self.given = self._labelled(given)
        for spec in [*tested, *filter(None, [baseline])]:
            self._check(spec)

    def procedure(self, spec: MethodSpec, journal: Journal, record: StressRecord) -> Procedure:
        learner, base = self._learner(spec), self._learner(self.baseline) if self.baseline else None
        subject = Subject(spec.name, learner, self.baseline.name if self.baseline else None, base)
        return Procedure(
            self.question,
            Runner(subject, self.question.measure, journal),
            self.budget,
            record,
            given=self.given,
            similarity=lambda: self.similarity,
            exact=exact_search(self.question, learner, base, self.device),
        )

    @cached_property
    def similarity(self) -> DistanceMatrix | None:
        """For a learner that gives only curves: the study's matrix, a proxy's, or WordNet's."""
        if self.study.scores:
            return self.matrices.find(self.study.scores[0])
        for spec in (MatrixSpec(), MatrixSpec(metric="wu-palmer")):
            try:
                return self.matrices.find(spec)
            except DiskFullError:
                raise
            except InputError as error:  # the samples, or a hierarchy, are not at hand
                log.info("The model goes without %s distances. %s", spec.matrix_name, error)
        log.warning(
            "The learner gives only a curve, and nothing tells which classes are alike, so the "
            "search knows little. Write per_class in its result, or give --root."
        )
        return None

    def _learner(self, spec: MethodSpec) -> Learner:
        return make_learner(spec, self.study, self.matrices)

    def _check(self, spec: MethodSpec) -> None:
        try:
            learner = self._learner(spec)
            for split in ("val", "test"):
                learner.identity(Trial(self.question.shuffle(0), 0, split))
        except InputError as error:
            raise InputError(f"{spec.name}: {error}") from error
        learner.describe(spec.name)
        if not learner.has_val:
            log.warning("%s has no {split}, so it is searched on its test accuracy.", spec.name)

    def _read_orders(
        self, orders: Sequence[PathLike | Order], phases: PhaseOptions
    ) -> list[tuple[str, Order]]:
        """Each with its name. A study may hold files for its other protocols, which are skipped."""
        found = []

        def load(path: PathLike, entries: str | None = None) -> Order:
            if Path(path).resolve().is_relative_to(self.folder):
                raise InputError(
                    f"{path}: is inside --out, where it may be replaced. Copy it elsewhere."
                )
            return Order.load(path, dataset=self.matrices.ref, entries=entries, **vars(phases))

        for spec in self.study.orders:
            for number, file in enumerate(spec.file or []):
                name = f"{spec.name}-{number}" if len(spec.file or []) > 1 else spec.name
                try:
                    found.append((name, load(file, spec.entries)))
                except InputError as error:
                    if len(self.study.protocols) < 2:
                        raise
                    log.warning("The order %s is left out. %s", name, error)
        for order in orders:
            if isinstance(order, Order):
                names = [self.manifest.classes[label] for label in order.ids(self.matrices.ref)]
                found.append(("given", Order(cut(names, order.sizes), None, order.origin)))
            else:
                found.append((plain_label(Path(order).stem), load(order)))
        return found

    def _labelled(self, given: list[tuple[str, Order]]) -> dict[str, Order]:
        question, labelled = self.question, dict[str, Order]()
        for name, order in given:
            if absent := sorted(set(question.classes) - set(order.classes)):
                raise InputError(
                    f"The order {name} lacks {some(absent)}. It must hold every class of --dataset."
                )
            if order.sizes != question.sizes:
                raise InputError(
                    f"The order {name} has {describe_sizes(order.sizes)}, and the stress test has "
                    f"{describe_sizes(question.sizes)}. Give orders with the same phase sizes."
                )
            if question.constraints and (broken := question.constraints.broken_by(order)):
                log.warning("The order %s breaks the constraints: %s", name, "; ".join(broken))
            if same := [label for label, other in labelled.items() if other.id == order.id]:
                log.warning("The order %s is the same as %s, and is confirmed once.", name, same[0])
                continue
            label = name = f"given {name}" if _OUR_LABELS.fullmatch(name) else name
            number = 1
            while label.casefold() in map(str.casefold, labelled):
                label = f"{name} ({(number := number + 1)})"
            labelled[label] = Order(order.phases, question.dataset, order.origin)
        return labelled
