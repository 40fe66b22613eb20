"""A stress test as a plan: for each learner, the rounds of a search and then a confirmation."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from ...distances.matrix import DistanceMatrix
from ...errors import DiskFullError, InputError, some
from ...files import PathLike, set_aside
from ...hashing import digest
from ...learners.claim import is_cut_off
from ...learners.learner import Learner, Trial
from ...measures import find_measure
from ...orders.order import Order
from ...orders.phases import PhaseOptions, cut, describe_sizes
from ...progress import log, quietly, warn_once
from ...results.reading.gather import gather
from ...results.reading.results_file import plain_label
from ...results.record import STRESS_RECORD
from ...results.verdict import Confirmed
from ...surrogate.exact_search import exact_search
from ...surrogate.fitted.classwise import Observed
from ...surrogate.guide_sources import NoGuide
from ...surrogate.interface import ExactSurrogate, FittedSurrogate, GuideSurrogate, Surrogate
from ...surrogate.question import Question
from ..folder import Contents, Row
from ..matrices import CACHE, content_key, slug
from ..methods import check_common_settings, make_learner
from ..plan import Batches, Plan
from ..request import Request, listed
from ..spec import NO_GUIDE, MatrixSpec, MethodSpec
from ..study_orders import LabelledOrder
from ..trained_runs import earlier_runs
from .finding import Finding, Group, summary_of
from .procedure import Budget, Procedure
from .rounds import Comparison, LearnerUnderTest, Searcher, SearchFailed, Seeds, tasks_of
from .stored_finding import confirmed_of
from .stress_record import FittedRun, StressRecord, Tested

_OUR_LABELS = re.compile(r"(worst|best|random)(-.*)?", re.IGNORECASE)


class StressPlan(Plan):
    kind = "stress test"

    def __init__(self, request: Request, measure: str, budget: Budget) -> None:
        find_measure(measure)
        if request.command is not None and request.method is not None:
            raise InputError("--method cannot go with a command, which is the learner.")
        super().__init__(request, Path(request.out or "stress"))
        self.budget, self.shown_measure = budget, measure
        self.findings: dict[str, Finding] = {}  # by label, as each learner ends
        self.confirmed: dict[str, Confirmed] = {}  # the same, as the folder stores them
        self.failures: dict[str, str] = {}  # of the learners that have no finding
        study, manifest = self.study, self.matrices.manifest
        check_common_settings(study)
        phases = PhaseOptions(request.per_phase, request.base, request.phases)
        if not phases.given:
            if len(study.phase_options) > 1:
                raise InputError(
                    f"The study has {len(study.protocols)} protocols, and a stress test takes one. "
                    "Choose it with --per-phase or --phases."
                )
            phases = PhaseOptions(**study.phase_options[0])
        given = self._read_orders(listed(request.orders), phases)
        sizes = phases.sizes(len(manifest.classes), manifest.protocol)
        if given and not phases.given:
            sizes = given[0][1].sizes
        rules, gain = study.constraints or None, self.baseline is not None
        self.question = Question(self.matrices.ref, manifest.classes, sizes, measure, rules, gain)
        allowed = self.question.space.listed
        if len(sizes) == 1 or (allowed is not None and len(allowed) == 1):
            cause = "The constraints allow" if len(sizes) > 1 else "One phase allows"
            raise InputError(f"{cause} only one order, so there is nothing to search.")
        self.given = self._labelled(given)
        for spec in [*self.tested, *filter(None, [self.baseline])]:
            self._check(spec)
        if study.guide or budget.runs == 0:
            self._guide()  # refuses a wrong one before anything is written
        self._earlier, self._used_seeds = self._users_runs()

    def streams(self) -> list[Batches]:
        if is_cut_off(self.folder / STRESS_RECORD):
            set_aside(self.folder / STRESS_RECORD)
        self._record = StressRecord.find(self.folder) or StressRecord()
        self._record.learners = []
        self._procedures = [self._procedure(spec, self._record) for spec in self.tested]
        return list(map(self._stream, self._procedures))

    def contents(self) -> Contents:
        self._record.save(self.folder)
        rows = {}  # learners share their baseline's runs on the shuffles
        for finding in self.ended:
            for group in finding.groups:
                for index, run in enumerate(group.runs):
                    order = self._labelled_order(finding, group, index)
                    for task in run.tasks:
                        row = Row(task.method, order, run.trial.seed, task)
                        rows[row.method, order.label, row.seed] = row
        confirmed = [self.confirmed[finding.subject.label] for finding in self.ended]
        return Contents(
            self.matrices.manifest,
            list(rows.values()),
            confirmed=confirmed,
            failed_searches=self.failures,
        )

    def forecast(self) -> list[Row]:
        """Up to its first unfinished round, a search is known. Later ones depend on its results."""
        record, rows = StressRecord.find(self.folder) or StressRecord(), []
        for procedure in (self._procedure(spec, record) for spec in self.tested):
            known: list[Comparison] = []
            with quietly(), suppress(SearchFailed):
                for batch in [] if procedure.searcher.must_compute_first else procedure.batches():
                    known += batch
                    if not all(run.finished for run in batch):
                        break
            self.journal.announce(tasks_of(known), in_rounds=True)
            later = procedure.find(Trial(self.question.shuffle(0), 0), "", False)
            search, confirm = procedure.planned
            for number, run in enumerate(known + [later] * (search + confirm - len(known))):
                step = "search" if number < search else "confirmation"
                order = LabelledOrder(step, step, run.trial.order)
                rows += [Row(t.method, order, run.trial.seed, t, run is later) for t in run.tasks]
        return rows

    @property
    def total(self) -> int:
        return sum(sum(one.planned) * len(one.subject.learners) for one in self._procedures)

    @property
    def ended(self) -> list[Finding]:
        return [self.findings[spec.name] for spec in self.tested if spec.name in self.findings]

    def summary(self) -> dict[str, Any]:
        """What --json prints. A learner that has not ended has no verdict."""
        learners: dict[str, dict[str, Any]] = {}
        for label in (spec.name for spec in self.tested):
            if finding := self.findings.get(label):
                learners[label] = summary_of(finding, partial(self.path, finding))
            else:
                failed = {"failed": [self.failures[label]]} if label in self.failures else {}
                learners[label] = {"verdict": None, **failed}
        return {"learners": learners} if len(learners) > 1 else learners.popitem()[1]

    def path(self, finding: Finding, group: Group) -> str:
        return str(self.out / self._labelled_order(finding, group, 0).file)

    def _procedure(self, spec: MethodSpec, record: StressRecord) -> Procedure:
        learner, base = self._learner(spec), self._learner(self.baseline) if self.baseline else None
        subject = LearnerUnderTest(
            spec.name, learner, self.baseline.name if self.baseline else None, base
        )

        def find(trial: Trial, order: str, shuffle: bool) -> Comparison:
            tasks = [self.journal.task(*one, trial, order) for one in subject.learners.items()]
            return Comparison(trial, shuffle, tasks)

        question, seeds = self.question, Seeds(self.budget.seed)
        images = None
        if data := learner.data():
            images = Counter(data.classes[label] for label in data.test.labels.tolist())
        fitted = FittedSurrogate(question, seeds.draw("model"), lambda: self.similarity, images)
        exact, guide = exact_search(question, learner, base, self.device), None
        surrogate: Surrogate
        if self.budget.runs == 0 and (guide := self._guide()):
            surrogate = guide
        elif exact:
            surrogate = ExactSurrogate(exact, subject.key(question), seeds.to_search("exact"))
        else:
            # A search that began with shuffles goes on with them, so that its runs stand.
            if self.study.guide or not Searcher(question, find, seeds, record, fitted).has_begun:
                guide = self._guide()
            surrogate = replace(fitted, guide=guide, earlier=self._earlier[spec.name])
            subject = replace(subject, saw_test=bool(self._earlier[spec.name]))
        if earlier := self._earlier[spec.name]:
            why = "--runs 0 searches nothing" if surrogate.is_guide else "it is searched exactly"
            use = "inform the search" if subject.saw_test else f"are not used: {why}"
            warn_once(f"The earlier runs of {spec.name} ({len(earlier)}) {use}.")
        if exact and not guide and self.study.guide not in (None, NO_GUIDE):
            warn_once(f"The guide is not used for {spec.name}: it is searched exactly.")
        if guide and self.matrices.guide_source.found.saw_test:
            subject = replace(subject, saw_test=True)
        formula = exact if exact and exact.deterministic else None
        return Procedure(
            question,
            subject,
            find,
            self.budget,
            record,
            surrogate,
            given=self.given,
            formula=formula,
            used_seeds=self._used_seeds,
        )

    def _users_runs(self) -> tuple[dict[str, list[Observed]], set[int]]:
        """Of --from, by learner; and their seeds. They only inform the search."""
        paths = [Path(path) for path in listed(self.request.from_) or self.study.from_]
        if inside := [path for path in paths if path.resolve().is_relative_to(self.folder)]:
            raise InputError(f"--from {inside[0]}: is inside --out. Give another --out.")
        sources, found = gather(paths) if paths else [], {}
        base, alone = self.baseline.name if self.baseline else None, len(self.tested) == 1
        for label in (spec.name for spec in self.tested):
            found[label] = earlier_runs(sources, self.question, label, base, alone=alone)
        if self.request.from_ and not any(found.values()):
            there = some(method for results in sources for method in results.methods)
            raise InputError(
                f"--from {paths[0]}: has no run of {some(found)} on a known order of these classes "
                f"and phases. It has {there}. Give the learner that label, or leave --from out."
            )
        seeds = (seed for results in sources for _, _, seed in results.outcomes)
        return found, {int(seed) for seed in seeds if seed.isdecimal()}

    def _guide(self) -> GuideSurrogate | None:
        matrices, like = self.matrices, self.question.shuffle(0)
        try:
            if self.study.guide == NO_GUIDE:
                raise NoGuide("--guide is none.")
            made = matrices.guide_source.found
        except NoGuide as error:
            if self.budget.runs == 0:
                raise InputError(f"--runs 0 confirms the guide's orders. {error}") from error
            if not self.study.guide:
                warn_once("With no samples and no --guide, the search starts from shuffles.")
            return None

        def order(family: str) -> Order:
            found = matrices.guided(family, like)
            assert found  # a dry run does not ask
            return found

        distances = cache(lambda: matrices.guide().distances)
        return GuideSurrogate(made.name, made.key, self.question.measure, order, distances)

    def _stream(self, procedure: Procedure) -> Batches:
        """A learner that fails does not stop the others."""
        subject, measure = procedure.subject, self.question.measure
        tested = Tested(method=subject.label, baseline=subject.baseline_label, measure=measure)
        self._record.learners.append(tested)
        try:
            for batch in procedure.batches():
                searching = batch[0].trial.split == "val"
                tested.fitted += _fitted(batch) if searching else []
                yield tasks_of(batch)
                for task in tasks_of(batch):
                    if task.outcome and getattr(task.outcome, measure) is None:
                        raise InputError(
                            f"--measure {measure} needs each class's accuracy, and {task.method} "
                            f"gave none in {task.folder}. Write per_class in its result, or choose "
                            "another measure."
                        )
            finding = procedure.finding()
        except InputError as error:
            is_the_users = len(self.tested) == 1 and not isinstance(error, SearchFailed)
            if is_the_users or isinstance(error, DiskFullError):
                raise
            self.failures[subject.label] = str(error)
            return
        self.confirmed[subject.label] = confirmed_of(finding, self.matrices.manifest)
        self.findings[subject.label] = finding
        if finding.verdict:
            tested.fitted, tested.shuffles = map(_fitted, finding.runs_for_the_model)
        if (distances := finding.searched.distances) is not None:
            tested.distances = f"{CACHE}/similarity-{content_key(distances)}.npz"
            distances.save(self.folder / tested.distances)

    def _labelled_order(self, finding: Finding, group: Group, index: int) -> LabelledOrder:
        order, label, subject = group.runs[index].trial.order, group.label, finding.subject
        if group.family == "random":
            label, file = f"{label}-{index}", f"orders/random-{index}.json"
        elif group.family == "given":
            file = f"orders/{slug(label)}-{order.id}.json"
        else:
            origin = {"stress": group.family, "method": subject.label}
            origin |= {"measure": self.question.measure}
            origin |= {"baseline": subject.baseline_label} if subject.baseline_label else {}
            order, file = self.question.order(order.phases, **origin), f"{group.family}.json"
            if len(self.tested) > 1:
                own = subject.label
                name = own if slug(own) == own.casefold() else f"{slug(own)}-{digest(own)[:8]}"
                label, file = f"{label}-{own}", f"learners/{name}/{file}"
        return LabelledOrder(group.family, label, order, given_file=file)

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
                classes = self.matrices.manifest.classes
                names = [classes[label] for label in order.ids(self.matrices.ref)]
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


def _fitted(runs: Sequence[Comparison]) -> list[FittedRun]:
    return [
        FittedRun(folders=[f"runs/{task.name}" for task in run.tasks], shuffle=run.shuffle)
        for run in runs
    ]
