"""--dry-run: a stress test's runs, and their time as measured on this machine."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from ..learners.learner import Learner, Trial
from ..progress import log, quietly
from ..runs.job import Job
from ..runs.journal import Journal
from ..training.device import describe_device
from .plan import StressPlan
from .procedure import Procedure
from .record import StressRecord
from .runner import parts_of


@dataclass(frozen=True)
class LearnerCost:
    method: str
    search: int
    confirm: int
    finished: int
    seconds: float | None  # of the unfinished runs; None for a program, which is never started


@dataclass(frozen=True)
class Cost:
    learners: list[LearnerCost]
    seconds: float  # one run after another
    at_once: int
    device: str


def cost_of(plan: StressPlan, journal: Journal, devices: list[str]) -> Cost:
    record = StressRecord.find(plan.folder) or StressRecord()
    learners: dict[str, Learner] = {}
    search, confirm, finished = Counter[str](), Counter[str](), Counter[str]()
    for procedure in (plan.procedure(spec, journal, record) for spec in plan.tested):
        for label, learner in procedure.subject.learners.items():
            learners[label] = learner
            search[label] += procedure.planned[0]
            confirm[label] += procedure.planned[1]
        finished.update(label for label, job in _known_jobs(procedure) if job.finished)

    costs = []
    for label, learner in learners.items():
        seconds: float | None = 0.0
        if to_do := search[label] + confirm[label] - finished[label]:
            log.info("Timing %s.", label)
            each = _rehearse(learner, Trial(plan.question.shuffle(0), 0), devices)
            seconds = each and round(each * to_do, 1)
        costs.append(LearnerCost(label, search[label], confirm[label], finished[label], seconds))
    processors = (os.cpu_count() or 1) if devices[0] == "cpu" else len(set(devices))
    return Cost(
        learners=costs,
        seconds=round(sum(cost.seconds or 0 for cost in costs), 1),
        at_once=min(len(devices), processors),
        device=describe_device(torch.device(devices[0])),
    )


def _known_jobs(procedure: Procedure) -> list[tuple[str, Job]]:
    """Up to the first round that is unfinished: the later ones depend on its results."""
    jobs: list[tuple[str, Job]] = []
    if procedure.exact_search_is_ahead:
        return jobs
    with quietly():
        for batch in procedure.batches():
            jobs += [(part.method, part.job) for part in parts_of(batch)]
            if not all(run.finished for run in batch):
                break
    procedure.runner.journal.announce([job for _, job in jobs], in_rounds=True)
    return jobs


def _rehearse(learner: Learner, trial: Trial, devices: list[str]) -> float | None:
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if len(devices) > 1 else threads)
    try:
        with TemporaryDirectory() as scratch:
            return learner.rehearse(trial, devices[0], Path(scratch))
    finally:
        torch.set_num_threads(threads)
