"""Running a plan's stress tests, one learner after another."""

import shutil

from ..progress import log
from ..runs.journal import Journal
from ..runs.queue import Queue
from .finding import Finding
from .plan import StressPlan
from .record import StressRecord
from .runner import parts_of
from .search import SearchFailed


def run_plan(
    plan: StressPlan, journal: Journal, record: StressRecord, queue: Queue
) -> tuple[list[Finding], list[SearchFailed]]:
    """A learner whose search fails does not stop the others. The caller holds the folder."""
    record.save(plan.folder)  # first, since it marks the folder as ours
    plan.matrices.may_compute = True
    findings, failures = [], []
    for procedure in plan.procedures(journal, record):
        try:
            for batch in procedure.batches():
                record.save(plan.folder)
                procedure.runner.complete(batch, queue)
                for part in parts_of(batch):
                    if part.outcome and not plan.study.keep_checkpoints:
                        part.job.drop_checkpoints()
        except SearchFailed as failure:
            log.warning("%s is left out.", procedure.subject.label)
            failures.append(failure)
        else:
            findings.append(procedure.finding())
    if not (plan.study.keep_checkpoints or failures):
        shutil.rmtree(plan.folder / "shared", ignore_errors=True)
    return findings, failures
