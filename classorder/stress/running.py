"""Running a plan's stress tests, one learner after another."""

import shutil

from ..errors import DiskFullError, InputError
from ..results.record import Record
from ..runs.journal import Journal
from ..runs.queue import Queue
from .earlier import set_verdict_aside
from .finding import Finding
from .plan import StressPlan
from .record import StressRecord
from .runner import parts_of
from .search import SearchFailed


def run_plan(
    plan: StressPlan, journal: Journal, record: StressRecord, queue: Queue
) -> tuple[list[Finding], dict[str, str]]:
    """The findings, and the error of each learner that has none. The caller holds the folder."""
    record.save(plan.folder)  # first, since it marks the folder as ours
    plan.matrices.may_compute = True
    findings, failures = [], {}
    for spec in plan.tested:
        try:
            procedure = plan.procedure(spec, journal, record)
            for batch in procedure.batches():
                if not all(run.finished for run in batch):
                    set_verdict_aside(plan.folder, record)
                record.save(plan.folder)
                procedure.runner.complete(batch, queue)
                for part in parts_of(batch):
                    if part.outcome and not plan.study.keep_checkpoints:
                        part.job.drop_checkpoints()
            findings.append(procedure.finding())
        except (SearchFailed, MemoryError) as failure:
            failures[spec.name] = str(failure)
        except InputError as error:
            if len(plan.tested) == 1 or isinstance(error, DiskFullError):
                raise
            failures[spec.name] = str(error)
    journal.tell_reused()
    if not _repeats_the_last(findings, Record.find(plan.folder)):
        set_verdict_aside(plan.folder, record)
    if not (plan.study.keep_checkpoints or failures):
        shutil.rmtree(plan.folder / "shared", ignore_errors=True)
    return findings, failures


def _repeats_the_last(findings: list[Finding], last: Record | None) -> bool:
    runs = {f"runs/{part.job.name}" for finding in findings for part in finding.parts}
    asked = {(f.subject.label, f.subject.baseline_label, f.question.measure) for f in findings}
    return last is None or (
        runs >= {run.folder for run in last.runs}
        and asked >= {(one.method, one.baseline, one.measure) for one in last.confirmed or []}
    )
