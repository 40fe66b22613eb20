"""--dry-run: a study's runs, and their time as measured on this machine."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from ..files import PathLike
from ..progress import log
from ..runs.queue import check_where, worker_devices
from ..training.device import describe_device
from .plan import PlannedRun, StudyPlan


@dataclass(frozen=True)
class DryRun:
    runs: list[dict[str, Any]]  # protocol, method, order, seed, finished, seconds (None: unknown)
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
    keep_results: bool = False,
    retrain: bool = False,
) -> DryRun:
    check_where(workers, None)
    devices = worker_devices(device, workers or 1)
    plan = StudyPlan(
        study,
        out=out,
        root=root,
        device=devices[0],
        trains=True,
        keep_results=keep_results,
        retrain=retrain,
    )
    plan.journal.announce([row.job for row in plan.rows if row.job and not row.stand_in])
    finished = [not row.stand_in and bool(row.job and row.job.finished) for row in plan.rows]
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
        identity = row.job.name if row.job and not row.stand_in else row.title
        seconds = 0.0 if done or identity in counted else times[_kind(row)]
        counted.add(identity)
        names = {"protocol": row.order.protocol, "method": row.method, "order": row.order.label}
        seconds = seconds and round(seconds, 1)
        runs.append(names | {"seed": row.seed, "finished": done, "seconds": seconds})
    processors = (os.cpu_count() or 1) if devices[0] == "cpu" else len(set(devices))
    labels = plan.matrices.labels()
    return DryRun(
        runs=runs,
        seconds=round(sum(run["seconds"] or 0 for run in runs), 1),
        at_once=max(1, min(len(devices), processors, finished.count(False))),
        device=description,
        distances_to_compute=[label for label in labels if not plan.matrices.asked[labels[label]]],
    )


def _kind(row: PlannedRun) -> tuple[str, str]:
    return row.method, row.order.protocol


def _rehearse(rows: Sequence[PlannedRun], device: str) -> dict[tuple[str, str], float | None]:
    """Each method rehearses one run under each protocol."""
    times: dict[tuple[str, str], float | None] = {}
    with TemporaryDirectory() as scratch:
        for row in rows:
            if row.job and _kind(row) not in times:
                log.info("Timing %s under %s.", *_kind(row))
                shared = Path(scratch, "shared")
                times[_kind(row)] = row.job.learner.rehearse(row.job.trial, device, shared)
    return times
