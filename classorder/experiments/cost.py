"""--dry-run: an experiment's runs, and their time as measured on this machine."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from ..errors import InputError
from ..progress import log
from ..training.device import describe_device
from .devices import cards_for
from .folder import Row
from .plan import Plan


@dataclass(frozen=True)
class RunCost:
    protocol: str
    method: str
    order: str
    seed: int
    finished: bool
    seconds: float | None  # None for a program, which a dry run never starts


@dataclass(frozen=True)
class Cost:
    runs: list[RunCost]
    seconds: float  # of the unfinished runs, one after another
    at_once: int
    device: str
    distances_to_compute: list[str]  # their time is not in `seconds`


def cost_of(plan: Plan) -> Cost:
    request = plan.request
    if request.plan or request.scheduler:
        other = "--plan" if request.plan else "--scheduler"
        raise InputError(f"--dry-run times runs on this machine. Leave out {other}.")
    rows, workers, cards = plan.forecast(), request.workers or 1, cards_for(request.device)
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if workers > 1 else threads)
    try:
        times = _rehearsed([row for row in rows if not _is_finished(row)], cards[0])
        description = describe_device(torch.device(cards[0]))
    finally:
        torch.set_num_threads(threads)

    runs, counted = [], set()
    for number, row in enumerate(rows):
        name = row.task.name if row.task and not row.stand_in else number  # labels may share a run
        seconds = 0.0 if _is_finished(row) or name in counted else times[_kind(row)]
        counted.add(name)
        names = row.order.protocol, row.method, row.order.label, row.seed
        runs.append(RunCost(*names, _is_finished(row), seconds and round(seconds, 1)))
    processors = (os.cpu_count() or 1) if cards == ["cpu"] else len(cards)
    asked = plan.matrices.asked
    return Cost(
        runs=runs,
        seconds=round(sum(run.seconds or 0 for run in runs), 1),
        at_once=max(1, min(workers, processors, sum(not run.finished for run in runs))),
        device=description,
        distances_to_compute=[k for k, spec in plan.matrices.labels().items() if not asked[spec]],
    )


def _is_finished(row: Row) -> bool:
    return bool(row.task and row.task.outcome) and not row.stand_in


def _kind(row: Row) -> tuple[str, str]:
    return row.method, row.order.protocol


def _rehearsed(rows: list[Row], device: str) -> dict[tuple[str, str], float | None]:
    """Each method rehearses one run under each protocol."""
    times: dict[tuple[str, str], float | None] = {}
    with TemporaryDirectory() as scratch:
        for row in rows:
            if row.task and _kind(row) not in times:
                log.info("Timing %s under %s.", *_kind(row))
                shared = Path(scratch, "shared")
                times[_kind(row)] = row.task.learner.rehearse(row.task.trial, device, shared)
    return times
