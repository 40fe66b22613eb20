"""--from: the logged runs that an experiment takes, and the tasks that they make needless."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from ..errors import InputError, some
from ..learners.frameworks.framework import Framework
from ..logs.search import find_starts
from ..logs.start import DATA_SETS, Classes, Start, mattering
from ..orders.phases import protocol_label
from ..progress import log
from ..results.reading.logged import LoggedRun, Logs, StudyMethod, with_problem
from ..results.reading.results_file import plain_label
from ..results.reading.study_logs import StudyLogs
from .folder import Row
from .matrices import Matrices
from .methods import make_learner
from .spec import Study


def taken_logs(
    paths: Sequence[Path], study: Study, matrices: Matrices, sizes: Iterable[Sequence[int]]
) -> StudyLogs:
    """Those of other classes, or of other phases than one of `sizes`, are left out."""
    manifest, methods, wanted = matrices.manifest, [], list(map(list, sizes))
    specs = [spec for spec in study.methods if spec.framework]
    for one, other in combinations(specs, 2):
        if one.model_dump(exclude={"label"}) == other.model_dump(exclude={"label"}):
            raise InputError(
                f"the methods {one.name!r} and {other.name!r} differ only in their label, so one "
                "run would stand for both. Put what differs in their `set`, or remove one."
            )
    for spec in specs:
        learner = make_learner(spec, study, matrices)
        assert isinstance(learner, Framework)
        classifier = (learner.classifier or "cnn") if learner.config else ""
        methods.append(
            StudyMethod(
                label=spec.name,
                framework=learner.framework,
                classifier=classifier,
                settings=mattering(learner.stated()),
            )
        )
    # A name that we do not know is the study's data set if its methods' configurations use it.
    words = {str(method.settings.get("dataset")) for method in methods}
    ours = Classes(title=manifest.name, names=manifest.classes, ref=matrices.ref)
    others: dict[str, None] = {}

    def taken(start: Start) -> Start:
        is_new = start.dataset in words and start.dataset.lower() not in DATA_SETS
        if is_new and start.count == len(ours.names):
            start.adopted = ours
        is_same = plain_label(start.classes.title) == plain_label(ours.title)
        if start.problem or not start.dataset or (is_same and start.sizes in wanted):
            return start
        phases = protocol_label(start.sizes) if start.sizes else "unknown phase sizes"
        others[setting := f"{start.classes.title}, {phases}"] = None
        return with_problem(start, f"other classes or phases: it is of {setting}")

    starts = list(map(taken, find_starts(paths)))
    if all(start.problem for start in starts):
        cause = f"they are of {some(others)}" if others else starts[0].problem
        raise InputError(
            f"--from {paths[0]}: has no finished run on these classes and phases ({cause}). Check "
            "the data set and the phase sizes, or leave it out."
        )
    return StudyLogs(starts=starts, methods=methods)


def filled(rows: Sequence[Row], logs: Logs, *, any_seed: bool) -> list[Row]:
    """A logged run of a row's method and order stands for it, unless that has been trained."""
    seeds: dict[tuple[str, str], set[str]] = {}
    for run in logs.runs:
        seeds.setdefault((run.method, run.order_id), set()).add(run.seed)

    def is_logged(row: Row) -> bool:
        own = seeds.get((row.method, row.order.order.id), ())
        is_open = not (row.stand_in or (row.task and row.task.outcome))
        return is_open and (bool(own) if any_seed else str(row.seed) in own)

    return [replace(row, task=None, is_logged=True) if is_logged(row) else row for row in rows]


def beside(rows: Sequence[Row], logs: Logs) -> list[LoggedRun]:
    """Those that get a row in results.csv. A run that the study has trained itself keeps its."""
    own = {(row.method, row.order.order.id, str(row.seed)) for row in rows if row.task}
    return [r for r in logs.runs if r.dataset and (r.method, r.order_id, r.seed) not in own]


def tell_logged(logs: Logs) -> None:
    """Before any job is spent."""
    if logs.runs:
        methods = some(dict.fromkeys(run.method for run in logs.runs))
        counts = len(logs.runs), methods, len(logs.left_out)
        log.warning("Runs taken from the logs: %d, of %s. Left out: %d.", *counts)
    for name, why in {run.method: run.apart for run in logs.runs if run.apart}.items():
        log.warning("%s is not pooled with the study's method of that name: %s.", name, why)
