"""Running a study: methods x orders x seeds."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial

import pandas as pd

from ..errors import InputError
from ..files import PathLike, locked
from ..progress import log
from ..runs.task import Task
from ..runs.workers import Outcomes, dask_client, run_locally, run_on_dask, worker_devices
from .folder import StudyFolder, check_folder
from .plan import Plan

MAX_WORKERS = 256
SECONDS_BETWEEN_SAVES = 2.0


def run_study(
    study: PathLike,
    *,
    out: PathLike | None = None,
    root: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    plan: bool = False,
    device: str = "auto",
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
    """
    check_where(workers, scheduler, plan)
    # With a cluster, `device` is the workers'; the machine that plans may have no such thing.
    devices = ["auto"] if scheduler else worker_devices(device, workers or 1)
    layout = Plan(study, out=out, root=root, device=devices[0], trains=not plan)
    check_folder(layout.out)
    with ExitStack() as stack:
        execute: Callable[[Sequence[Task]], Outcomes] = partial(run_locally, devices=devices)
        if scheduler:
            client = stack.enter_context(dask_client(scheduler))
            execute = partial(run_on_dask, client=client, device=device)
        stack.enter_context(locked(layout.folder))
        layout.complete()
        folder = StudyFolder(layout)
        if tasks := folder.unfinished:
            log.info("%d of %d runs are still to do.", len(tasks), len(folder.tasks))
            _collect(stack.enter_context(closing(execute(tasks))), folder)
    if plan:
        return folder.frame()
    errors = [folder.errors.get(row.task.name) for row in layout.rows if row.task]
    return folder.frame().assign(error=pd.Series(errors, dtype=object))


def check_where(workers: int | None, scheduler: str | None, plan: bool) -> None:
    options = {"--workers": workers is not None, "--scheduler": scheduler, "--plan": plan}
    if len(given := [option for option, value in options.items() if value]) > 1:
        raise InputError(f"{given[0]} cannot go with {given[1]}. Give one of them.")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"--workers must be from 1 to {MAX_WORKERS}, not {workers}.")


def _collect(outcomes: Outcomes, folder: StudyFolder) -> None:
    saved_at = time.monotonic()
    try:
        for task, error in outcomes:
            folder.finish(task, error)
            count = f"[{len(folder.results) + len(folder.errors)}/{len(folder.tasks)}]"
            if result := folder.results.get(task.name):
                log.info("%s %s: %.2f%%", count, task.title, result.final_accuracy)
            else:
                log.warning("%s %s failed. %s", count, task.title, folder.errors[task.name])
            if time.monotonic() - saved_at >= SECONDS_BETWEEN_SAVES:
                # A spreadsheet may hold results.csv open, which must not stop the training.
                try:
                    folder.save()
                except InputError as refusal:
                    log.warning("%s", refusal)
                saved_at = time.monotonic()
    finally:
        folder.save()
