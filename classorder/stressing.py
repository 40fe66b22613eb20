"""`stress_test`: it joins stress/, which finds the orders, to report/, which shows them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import InputError, RunsFailedError
from .files import PathLike, locked
from .orders.constraints.rules import ConstraintsLike
from .orders.order import Order
from .orders.phases import PhaseOptions
from .report.stress_page import write_stress_report
from .runs.journal import Journal
from .runs.queue import check_where, open_queue, planning_device, worker_devices
from .stress.cost import Cost, cost_of
from .stress.folder import REPORT, StressFolder, check_folder
from .stress.plan import StressPlan
from .stress.procedure import Budget
from .stress.record import StressRecord
from .stress.running import run_plan
from .stress.study import described_study


def stress_test(
    study: PathLike | None = None,
    *,
    dataset: PathLike | None = None,
    root: PathLike | None = None,
    per_phase: int | None = None,
    base: int | None = None,
    phases: str | Sequence[int] | None = None,
    method: str | None = None,
    backbone: PathLike | None = None,
    command: Sequence[PathLike] | None = None,
    code: PathLike | Sequence[PathLike] = (),
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    baseline: str | None = None,
    constraints: ConstraintsLike | None = None,
    seed: int = 0,
    measure: str = "average_accuracy",
    runs: int = 8,
    confirm: int = 3,
    shuffles: int | None = None,
    orders: PathLike | Order | Sequence[PathLike | Order] = (),
    workers: int | None = None,
    scheduler: str | None = None,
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
        study: a study file, whose methods are tested in turn. Without one, give `dataset`.
        method: a method's name or MODULE:CLASS; with a study, one of its labels.
        command: a program's arguments, with {order} and {result}, in place of `method`.
        code: files and folders that the command reads unseen, as a shell or native code does.
        baseline: a method or label. The measure is then the gain over it.
        measure: "average_accuracy", "final_accuracy" or "forgetting".
        runs: of the search, on the val split.
        confirm: test runs of each chosen order.
        shuffles: fresh shuffles to test. By default as many as `confirm`.
        orders: more orders to confirm, beside the study's order files.
        out: the folder for worst.json, best.json, results.csv and report.html.
    """
    return summary(*StressRequest(**locals()).run())


def summary(folder: StressFolder, failures: Mapping[str, str]) -> dict[str, Any]:
    found = folder.summary()
    for label, error in failures.items():
        found["learners"][label] = {"verdict": None, "failed": [error]}
    return found


@dataclass(frozen=True, kw_only=True)
class StressRequest:
    """The arguments of `stress_test`."""

    study: PathLike | None
    dataset: PathLike | None
    root: PathLike | None
    per_phase: int | None
    base: int | None
    phases: str | Sequence[int] | None
    method: str | None
    backbone: PathLike | None
    command: Sequence[PathLike] | None
    code: PathLike | Sequence[PathLike]
    recipe: PathLike | None
    settings: Mapping[str, Any] | None
    baseline: str | None
    constraints: ConstraintsLike | None
    seed: int
    measure: str
    runs: int
    confirm: int
    shuffles: int | None
    orders: PathLike | Order | Sequence[PathLike | Order]
    workers: int | None
    scheduler: str | None
    device: str
    download: bool
    keep_results: bool
    retrain: bool
    out: PathLike

    def run(self) -> tuple[StressFolder, dict[str, str]]:
        """With the error of each learner that has no finding. Some learner has one."""
        plan = self._plan()
        with (
            open_queue(workers=self.workers, scheduler=self.scheduler, device=self.device) as queue,
            locked(plan.folder),
        ):
            record = StressRecord.find(plan.folder) or StressRecord()
            findings, failures = run_plan(plan, self._journal(), record, queue)
            folder = StressFolder(plan.out, plan.manifest, findings, len(plan.tested) > 1)
            if findings:
                folder.write(record)
                write_stress_report(folder, plan.out / REPORT)
        if not findings:
            raise RunsFailedError("\n".join(dict.fromkeys(failures.values())))
        return folder, failures

    def cost(self) -> Cost:
        if self.scheduler:
            raise InputError("--dry-run times runs on this machine. Leave out --scheduler.")
        plan = self._plan()
        return cost_of(plan, self._journal(), worker_devices(self.device, self.workers or 1))

    def _plan(self) -> StressPlan:
        check_where(self.workers, self.scheduler)
        budget = Budget(self.runs, self.confirm, self.shuffles, self.seed)
        check_folder(Path(self.out))
        learners = described_study(
            self.study,
            dataset=self.dataset,
            root=self.root,
            method=self.method,
            baseline=self.baseline,
            backbone=self.backbone,
            command=self.command,
            code=[self.code] if isinstance(self.code, str | os.PathLike) else self.code,
            recipe=self.recipe,
            settings=self.settings,
            download=self.download,
        )
        orders = self.orders
        return StressPlan(
            *learners,
            phases=PhaseOptions(self.per_phase, self.base, self.phases),
            measure=self.measure,
            constraints=self.constraints,
            orders=[orders] if isinstance(orders, str | os.PathLike | Order) else orders,
            budget=budget,
            out=Path(self.out),
            device=planning_device(self.device, self.scheduler),
        )

    def _journal(self) -> Journal:
        return Journal(Path(self.out), keep_results=self.keep_results, retrain=self.retrain)
