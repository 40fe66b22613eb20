"""`run_study` and `stress_test`: they join an experiment's plan to its report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from .errors import RunsFailedError
from .experiments.folder import REPORT
from .experiments.plan import Status, carry_out
from .experiments.request import Request
from .experiments.stress.procedure import Budget
from .experiments.stress.stress_plan import StressPlan
from .experiments.study import StudyPlan
from .files import PathLike
from .orders.constraints.rules import ConstraintsLike
from .orders.order import Order

if TYPE_CHECKING:
    from .report.write import Chapter


def run_study(
    study: PathLike | None = None,
    *,
    dataset: Any = None,
    root: PathLike | None = None,
    per_phase: int | None = None,
    base: int | None = None,
    phases: str | Sequence[int] | None = None,
    method: Any = None,
    backbone: PathLike | None = None,
    command: Sequence[PathLike | float] | None = None,
    code: PathLike | Sequence[PathLike] = (),
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    baseline: Any = None,
    constraints: ConstraintsLike | None = None,
    orders: PathLike | Order | Sequence[PathLike | Order] = (),
    guide: PathLike | None = None,
    from_: PathLike | Sequence[PathLike] | None = None,
    draws: int | None = None,
    seeds: Sequence[int] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    plan: bool = False,
    device: str = "auto",
    download: bool = False,
    keep_results: bool = False,
    retrain: bool = False,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """Run methods x orders x seeds, and return the rows of results.csv.

    Finished runs are kept, so the same call resumes a study or extends it. A run that fails does
    not stop the others: its accuracies are NaN, and the extra column `error` says why. The frame's
    `attrs` hold the folder as `out`, and the tasks that are `pending` or `failed`.

    Args:
        study: a study file, which the other arguments amend. Without one, give `dataset`.
        dataset: a name, a path, `(X, y)` or `(X, y, X_test, y_test)`.
        method: a name, MODULE:CLASS, a Method class, a function or an estimator; a list of them, or
            a dictionary by label. With a study file, its labels.
        command: a program's arguments, with {order} and {result}.
        code: files and folders that the command reads unseen, as a shell or native code does.
        orders: families, solvers, files or orders. By default "standard".
        guide: of the guided orders: "proxy", a backbone, embeddings, or a folder of runs.
        from_: frameworks' logs, or folders of them, whose finished runs join this study's.
        workers: local processes, with one thread each. By default, runs take turns in this one.
        scheduler: the address of a Dask scheduler, whose workers see `out` and the data.
        plan: train nothing; store the tasks for `classorder work`, and export the orders.
        keep_results: accept finished runs although your code has been edited since.
        retrain: repeat the finished runs that a change of classorder has outdated.
        out: the study's folder. By default the file's name without .toml, or else "study".
    """
    study_plan = plan_study(**locals())
    status = carry_out(study_plan)
    status.rows.attrs |= {"out": str(study_plan.folder), **status.tasks}
    return status.rows


def stress_test(
    study: PathLike | None = None,
    *,
    dataset: Any = None,
    root: PathLike | None = None,
    per_phase: int | None = None,
    base: int | None = None,
    phases: str | Sequence[int] | None = None,
    method: Any = None,
    backbone: PathLike | None = None,
    command: Sequence[PathLike | float] | None = None,
    code: PathLike | Sequence[PathLike] = (),
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    baseline: Any = None,
    constraints: ConstraintsLike | None = None,
    seed: int = 0,
    measure: str = "average_accuracy",
    runs: int | None = None,
    confirm: int = 3,
    shuffles: int | None = None,
    orders: PathLike | Order | Sequence[PathLike | Order] = (),
    guide: PathLike | None = None,
    from_: PathLike | Sequence[PathLike] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    plan: bool = False,
    device: str = "auto",
    download: bool = False,
    keep_results: bool = False,
    retrain: bool = False,
    out: PathLike = "stress",
) -> dict[str, Any]:
    """Search for a learner's worst and best order, and confirm them on the test split.

    Returns what `classorder stress --json` prints. The same call again resumes, and a larger
    `runs` or `confirm` extends. If a run of the confirmation fails, the verdict is None.

    Args:
        measure: "average_accuracy", "final_accuracy" or "forgetting".
        baseline: a learner or label. The measure is then the gain over it.
        runs: of the search, on the val split: 4, or 8 without a guide. 0 takes the guide's orders.
        confirm: test runs of each chosen order.
        shuffles: fresh shuffles to test. By default as many as `confirm`.
        orders: more orders to confirm, beside the study's order files.
        plan: store the next batch of tasks, and add `pending`, `failed` and `done`.
        out: the folder for worst.json, best.json, results.csv and report.html.

    The other arguments are those of `run_study`.
    """
    stress_plan = plan_stress_test(**locals())
    status, _ = run_stress_test(stress_plan)
    return stress_plan.summary() | (status.tasks if plan else {})


def plan_study(*, draws: int | None, seeds: Sequence[int] | None, **common: Any) -> StudyPlan:
    return StudyPlan(Request(**common), draws, seeds)


def plan_stress_test(
    *, measure: str, runs: int | None, confirm: int, shuffles: int | None, seed: int, **common: Any
) -> StressPlan:
    return StressPlan(Request(**common), measure, Budget(runs, confirm, shuffles, seed))


def run_stress_test(plan: StressPlan) -> tuple[Status, list["Chapter"]]:
    """With the report on the learners that have ended."""
    from .report.write import write_chapters

    status = carry_out(plan)
    if not (plan.ended or plan.request.plan):
        raise RunsFailedError("\n".join(dict.fromkeys(plan.failures.values())))
    return status, write_chapters([plan.out], plan.out / REPORT) if plan.ended else []
