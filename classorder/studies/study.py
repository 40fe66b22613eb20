"""Running a study: methods x orders x seeds."""

import shutil
import time

import pandas as pd

from ..errors import DiskFullError, InputError
from ..files import PathLike, locked
from ..progress import log, span
from ..runs.queue import Queue, check_where, open_queue, planning_device
from .folder import StudyFolder, check_folder
from .plan import StudyPlan

SAVING_SHARE = 0.05  # of a study's time, at most


def run_study(
    study: PathLike,
    *,
    out: PathLike | None = None,
    root: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    plan: bool = False,
    device: str = "auto",
    keep_results: bool = False,
    retrain: bool = False,
) -> pd.DataFrame:
    """Run what a study file describes, and return the rows of its results.csv.

    Finished runs are kept, so the same call resumes a study or extends it. A run that fails does
    not stop the others: its accuracies are NaN, and the extra column `error` says why.

    Args:
        out: the study's folder. By default the file's name without .toml, in the current folder.
        root: the data set's folder, in place of the file's `root`.
        workers: local processes, with one thread each. By default, runs take turns in this one.
        scheduler: the address of a Dask scheduler, whose workers see `out` and the data.
        plan: train no method; write the orders, their exports and blank rows to fill in.
        keep_results: accept finished runs although your code has been edited since.
        retrain: repeat the finished runs that a change of classorder has outdated.
    """
    check_where(workers, scheduler)
    given = {"--workers": workers, "--scheduler": scheduler}
    given |= {"--keep-results": keep_results, "--retrain": retrain}
    if plan and (rivals := [option for option, value in given.items() if value]):
        raise InputError(f"{rivals[0]} cannot go with --plan. Give one of them.")
    layout = StudyPlan(
        study,
        out=out,
        root=root,
        device=planning_device(device, scheduler),
        trains=not plan,
        keep_results=keep_results,
        retrain=retrain,
    )
    check_folder(layout.out, trains=not plan)
    with (
        open_queue(workers=workers, scheduler=scheduler, device=device) as queue,
        locked(layout.folder),
    ):
        layout.complete()
        folder = StudyFolder(layout)
        if plan:
            return folder.frame()
        layout.journal.begin(list(folder.jobs.values()))
        layout.journal.tell_reused()
        _collect(queue, folder)
        if not (layout.study.keep_checkpoints or folder.unfinished):
            shutil.rmtree(layout.folder / "shared", ignore_errors=True)
    errors = [folder.errors.get(row.job.name) for row in layout.rows if row.job]
    return folder.frame().assign(error=pd.Series(errors, dtype=object))


def _collect(queue: Queue, folder: StudyFolder) -> None:
    if not (jobs := folder.unfinished):
        return
    log.info("%d of %d runs are still to do.", len(jobs), len(folder.jobs))
    for job in jobs:
        queue.put(job)
    save_at = 0.0
    try:
        for job, error in queue:
            folder.finish(job, error)
            count = f"{len(folder.outcomes) + len(folder.errors)}/{len(folder.jobs)}"
            if seconds := queue.seconds_left():
                count += f", about {span(seconds)} left"
            if outcome := folder.outcomes.get(job.name):
                log.info("[%s] %s: %.2f%%", count, job.title, outcome.final_accuracy)
            else:
                log.warning("[%s] %s failed. %s", count, job.title, folder.errors[job.name])
            if (started := time.monotonic()) >= save_at:
                _save_if_possible(folder)
                save_at = started + (time.monotonic() - started) / SAVING_SHARE
    finally:
        folder.look_for_outcomes()  # after a stop, some have ended without being handed over
        folder.save()


def _save_if_possible(folder: StudyFolder) -> None:
    """A spreadsheet may hold results.csv open, which must not stop the training."""
    try:
        folder.save()
    except DiskFullError:
        raise
    except InputError as refusal:
        log.warning("%s", refusal)
