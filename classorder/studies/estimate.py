"""--dry-run: a study's runs, and their time as measured on this machine.

Each method rehearses one whole run under each protocol. Every call of the fit loop takes a few
real steps, which are timed and scaled to its schedule; all else (testing, choosing exemplars)
runs in full.
"""

import logging
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from ..cil.method import Method
from ..cil.phase import Phase
from ..cil.run import Run
from ..files import PathLike
from ..progress import log
from ..runs.task import Task
from ..runs.workers import worker_devices
from ..training.device import describe_device
from ..training.feed import Batch
from ..training.fit import PLAIN, Hooks
from ..training.recipe import Schedule
from .plan import Plan, Row
from .study import check_where

STEPS = 5  # the first one warms up


@dataclass(frozen=True)
class DryRun:
    runs: list[dict[str, Any]]  # protocol, method, order, seed, finished, seconds
    seconds: float  # of the unfinished runs, one after another
    at_once: int
    device: str
    distances_to_compute: list[str]  # their time is not in `seconds`


def dry_run(
    study: PathLike,
    *,
    out: PathLike | None = None,
    root: PathLike | None = None,
    workers: int | None = None,
    device: str = "auto",
) -> DryRun:
    check_where(workers, None, False)
    devices = worker_devices(device, workers or 1)
    plan = Plan(study, out=out, root=root, device=devices[0], trains=True)
    finished = [not row.stand_in and bool(row.task and row.task.result()) for row in plan.rows]
    to_do = {_kind(row) for row, done in zip(plan.rows, finished, strict=True) if not done}

    threads = torch.get_num_threads()
    torch.set_num_threads(1 if len(devices) > 1 else threads)
    try:
        times = _rehearse([row for row in plan.rows if _kind(row) in to_do], devices[0])
        description = describe_device(torch.device(devices[0]))
    finally:
        torch.set_num_threads(threads)

    runs: list[dict[str, Any]] = []
    counted = set()
    for row, done in zip(plan.rows, finished, strict=True):
        # Two labels may stand for one run.
        identity = row.task.name if row.task and not row.stand_in else row.title
        seconds = 0.0 if done or identity in counted else times[_kind(row)]
        counted.add(identity)
        names = {"protocol": row.order.protocol, "method": row.method, "order": row.order.label}
        runs.append(names | {"seed": row.seed, "finished": done, "seconds": round(seconds, 1)})
    processors = (os.cpu_count() or 1) if devices[0] == "cpu" else len(set(devices))
    labels = plan.matrices.labels()
    return DryRun(
        runs=runs,
        seconds=round(sum(run["seconds"] for run in runs), 1),
        at_once=max(1, min(len(devices), processors, finished.count(False))),
        device=description,
        distances_to_compute=[label for label in labels if not plan.matrices.asked[labels[label]]],
    )


def _kind(row: Row) -> tuple[str, str]:
    return row.method, row.order.protocol


def _rehearse(rows: Sequence[Row], device: str) -> dict[tuple[str, str], float]:
    """A run's seconds, by method and protocol. Training that an earlier method shares is free."""
    times: dict[tuple[str, str], float] = {}
    with TemporaryDirectory() as scratch:
        for row in rows:
            if row.task and _kind(row) not in times:
                log.info("Timing %s under %s.", *_kind(row))
                if not times:  # a process's first run also loads libraries and kernels
                    _time(row.task, device, Path(scratch, "warm-up"), None)
                out = Path(scratch, str(len(times)))
                times[_kind(row)] = _time(row.task, device, out, Path(scratch, "shared"))
    return times


def _time(task: Task, device: str, out: Path, shared: Path | None) -> float:
    level, started = log.level, time.perf_counter()
    log.setLevel(logging.ERROR)  # a rehearsal's accuracies mean nothing
    try:
        run = _Rehearsal.prepare(task.order, device=device, **task.options)
        assert isinstance(run, _Rehearsal)
        run = replace(run, acceleration=replace(run.acceleration, compiled=False))
        run.execute(out, shared)
    finally:
        log.setLevel(level)
    return time.perf_counter() - started + sum(run.skipped)


@dataclass(frozen=True)
class _Rehearsal(Run):
    skipped: list[float] = field(default_factory=list)  # seconds of training not done

    def start_phase(self, *arguments: Any, **keywords: Any) -> tuple[Method, Phase]:
        method, phase = super().start_phase(*arguments, **keywords)
        given = {name: value for name, value in vars(phase).items() if name != "rows"}
        return method, _ShortPhase(**given, skipped=self.skipped)


@dataclass(kw_only=True)
class _ShortPhase(Phase):
    skipped: list[float]

    def fit(
        self,
        loss: Callable[[Batch, Phase], Tensor],
        rows: Tensor,
        schedule: Schedule | None = None,
        hooks: Hooks = PLAIN,
        _shared_as: object = None,
    ) -> None:
        schedule = schedule or self._method.recipe.schedule(self.number)
        epoch = hooks.sampler(rows.cpu(), schedule.batch_size)
        batches, ends = list(islice(cycle(epoch), STEPS)), []

        def after_update() -> None:
            if hooks.after_update:
                hooks.after_update()
            if self.device.type != "cpu":
                torch.accelerator.synchronize(self.device)
            ends.append(time.perf_counter())

        super().fit(
            loss,
            rows,
            replace(schedule, epochs=min(1, schedule.epochs)),
            replace(hooks, sampler=lambda rows, size: batches, after_update=after_update),
            None if _shared_as is None else (_shared_as, schedule),
        )
        if ends:
            per_image = median((ends[i] - ends[i - 1]) / len(batches[i]) for i in range(1, STEPS))
            images = schedule.epochs * sum(map(len, epoch)) - sum(map(len, batches))
            self.skipped.append(per_image * images)
