"""One learner's finished runs in a folder or in logs, for `predict` and `stress --from`."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..datasets.catalog import is_builtin
from ..datasets.dataset import DatasetRef
from ..distances.matrix import DistanceMatrix
from ..errors import InputError, some, unknown
from ..learners.claim import is_finished
from ..learners.outcome import Outcome
from ..orders.families import role_of
from ..orders.order import Order
from ..progress import log
from ..results.reading.gather import gather
from ..results.reading.results_file import plain_label
from ..results.record import RECORD, STRESS_RECORD, Record
from ..results.result_set import ResultSet
from ..surrogate.fitted.classwise import Layout, Observed
from ..surrogate.fitted.predictor import LEAST_ORDERS
from ..surrogate.question import Question
from .stress.stress_record import FittedRun, StressRecord


@dataclass(frozen=True)
class TrainedRuns:
    runs: list[Observed]  # to fit
    shuffles: list[Observed] = field(default_factory=list)  # on test, where `runs` are on val
    distances: DistanceMatrix | None = None
    measure: str = "average_accuracy"  # unless another is asked for
    baseline: str | None = None


def trained_runs(folder: Path, method: str | None) -> tuple[list[TrainedRuns], Record]:
    """One entry for each protocol that the learner has run."""
    stress, record = StressRecord.find(folder), Record.find(folder)
    if stress and not (record and stress.learners):
        raise InputError(f"{folder}: its stress test is unfinished. Run that command again.")
    if record is None:
        raise InputError(
            f"{folder}: has no {RECORD} or {STRESS_RECORD}. Give the folder of a study or of a "
            "stress test."
        )
    if stress:
        return [_of_stress_test(folder, stress, method)], record
    return _of_study(folder, record, method), record


def with_logged_runs(
    source: Path, method: str | None, classifier: Sequence[str]
) -> tuple[list[TrainedRuns], DatasetRef | None]:
    """Of logs, or of a study that took some. Only runs whose order is known can teach."""
    gathered = [results for results in gather([source], classifier=classifier) if results.orders]
    if not gathered:
        raise InputError(f"{source}: no log gives its order and phases, which a prediction needs.")
    label = _label(source, method, (name for results in gathered for name in results.methods))
    found, dataset = [], None
    for results in gathered:
        runs = [
            Observed(outcome, shuffle=not _is_extreme(results.orders[order]))
            for (name, order, _), outcome in results.outcomes.items()
            if name == label and order in results.orders
        ]
        if runs:
            dataset = next(iter(results.orders.values())).dataset
            distances = next(iter(results.matrices.values()), None)
            found.append(TrainedRuns(_judged(runs), distances=distances))
    if not found:
        raise InputError(f"{source}: the logs of {label} give no order, and a prediction needs it.")
    return found, dataset if dataset and is_builtin(dataset) else None


def earlier_runs(
    sources: Sequence[ResultSet],
    question: Question,
    label: str,
    baseline: str | None,
    *,
    alone: bool,
) -> list[Observed]:
    """The user's runs that a search can learn from: one of each order, under that label.

    A learner that is tested `alone` also takes those of the only method there, whatever its name.
    """
    wanted = Layout(tuple(sorted(question.classes)), question.sizes)
    by_method: dict[str, dict[str, Outcome]] = {}
    for results in sources:
        for (method, _, _), outcome in results.outcomes.items():
            if Layout.of(outcome) == wanted and getattr(outcome, question.measure) is not None:
                key = Order(outcome.phases).id
                by_method.setdefault(method.casefold(), {}).setdefault(key, outcome)
    own = by_method.get(label.casefold(), {})
    if baseline is not None:
        other = by_method.get(baseline.casefold(), {})
        return [Observed(own[order], other[order]) for order in sorted(own.keys() & other.keys())]
    if alone and len(by_method) == 1:
        [own] = by_method.values()
    return [Observed(own[order]) for order in sorted(own)]


def _of_stress_test(folder: Path, record: StressRecord, method: str | None) -> TrainedRuns:
    def observed(runs: Sequence[FittedRun]) -> list[Observed]:
        found = []
        for run in (run for run in runs if all(is_finished(folder / n) for n in run.folders)):
            own, *baseline = (Outcome.load(folder / name) for name in run.folders)
            found.append(Observed(own, baseline[0] if baseline else None, run.shuffle))
        return found

    by_label = {tested.method: tested for tested in record.learners}
    tested = by_label[_label(folder, method, by_label)]
    if not observed(tested.fitted):
        raise InputError(
            f"{folder}: {tested.method} has no finished runs yet. Run the stress test again."
        )
    distances = DistanceMatrix.load(folder / tested.distances) if tested.distances else None
    runs, shuffles = observed(tested.fitted), observed(tested.shuffles)
    return TrainedRuns(runs, shuffles, distances, tested.measure, tested.baseline)


def _of_study(folder: Path, record: Record, method: str | None) -> list[TrainedRuns]:
    finished = [run for run in record.runs if is_finished(folder / run.folder)]
    if not finished:
        raise InputError(
            f"{folder}: holds no finished run. A prediction needs the runs' own results, which a "
            "results.csv that was filled in elsewhere lacks."
        )
    label = _label(folder, method, dict.fromkeys(run.method for run in finished))
    usual = {entry.order_id for entry in record.orders if not _is_chosen(folder / entry.file)}
    by_protocol: dict[str, dict[str, Observed]] = {}  # two labels may stand for one run
    for run in finished:
        if run.method == label:
            observed = Observed(Outcome.load(folder / run.folder), shuffle=run.order_id in usual)
            by_protocol.setdefault(run.protocol, {})[run.folder] = observed
    if reasons := {run.outdated for run in finished if run.method == label and run.outdated}:
        log.warning("The runs of %s are outdated: %s.", label, min(reasons))
    files = [folder / name for name in record.matrices.values() if (folder / name).exists()]
    distances = DistanceMatrix.load(files[0]) if files else None
    return [
        TrainedRuns(_judged(runs.values()), distances=distances) for runs in by_protocol.values()
    ]


def _is_chosen(path: Path) -> bool:
    return path.exists() and _is_extreme(Order.load(path))


def _is_extreme(order: Order) -> bool:
    return role_of(order.origin) in ("chosen", "stress")


def _judged(runs: Collection[Observed]) -> list[Observed]:
    """Extremes flatter a model, so it is checked on them only where the others are too few."""
    usual = {Order(run.outcome.phases).id for run in runs if run.shuffle}
    return [replace(run, shuffle=run.shuffle or len(usual) < LEAST_ORDERS) for run in runs]


def _label(folder: Path, method: str | None, labels: Iterable[str]) -> str:
    known = {label.casefold(): label for label in labels}
    if method is None and len(known) > 1:
        raise InputError(f"{folder}: holds {some(known.values())}. Choose one with --method.")
    key = next(iter(known)) if method is None else plain_label(method).casefold()
    if key not in known:
        raise InputError(f"{folder}: {unknown('method', str(method), known.values())}")
    return known[key]
