"""A plan: what an experiment will run, checked from end to end; and carrying it out."""

import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ..errors import DiskFullError, InputError
from ..files import held
from ..progress import log, progress_bar, span
from ..results.reading.logged import Logs, logged_runs
from ..results.reading.study_logs import StudyLogs, as_they_ran
from .devices import checked_device
from .folder import Contents, Folder, Row, check_folder
from .journal import Journal
from .logged import taken_logs
from .matrices import Matrices
from .queue import Queue, open_queue
from .request import Request, listed
from .task import Task, drop_checkpoints

SAVING_SHARE = 0.05  # of an experiment's time, at most

# Each batch is chosen once all tasks of the one before it have finished or failed.
Batches = Iterator[list[Task]]


class Plan(ABC):
    """Making one trains and writes nothing."""

    kind: str  # in words
    shown_measure = "final_accuracy"  # in each run's line

    def __init__(self, request: Request, out: Path, **keys: object) -> None:
        self.request, self.out, self.folder = request, out, out.resolve()
        # With a cluster, the device is the workers'; the machine that plans may have no such thing.
        self.device = checked_device("auto" if request.scheduler else request.device)
        self.study, self.tested, self.baseline = request.described(**keys)
        self.journal = Journal(self.folder, request.keep_results, request.retrain)
        self.matrices = Matrices(self.study, self.folder, self.device)
        self.logs = StudyLogs()

    def logged(self, sizes: Sequence[Sequence[int]], tasks: Sequence[Task] = ()) -> Logs:
        """The runs of --from with one of these phase sizes. A method's own have its label.

        Finished `tasks` show their method's settings in full.
        """
        if not self.logs.starts and (paths := listed(self.request.from_) or self.study.from_):
            self.logs = taken_logs(list(map(Path, paths)), self.study, self.matrices, sizes)
        ended = {task.method: task.folder for task in tasks if task.outcome and self.logs.starts}
        methods = as_they_ran(self.logs.methods, ended)
        return logged_runs(self.logs.starts, (), methods, {task.method for task in tasks})

    @abstractmethod
    def streams(self) -> list[Batches]:
        """They do not wait for each other. A study has one, with one batch."""

    @abstractmethod
    def contents(self) -> Contents:
        """What the folder should hold now."""

    @abstractmethod
    def forecast(self) -> list[Row]:
        """A row for each run that it will take, with a stand-in where that is not known yet."""

    @property
    @abstractmethod
    def total(self) -> int:
        """The number of runs."""


@dataclass(frozen=True)
class Status:
    """Of an experiment as a command leaves it."""

    rows: pd.DataFrame  # of results.csv, with each run's `error`
    pending: list[int]
    failed: list[int]  # apart from those that a search has replaced

    @property
    def tasks(self) -> dict[str, object]:
        done = not (self.pending or self.failed)
        return {"pending": self.pending, "failed": self.failed, "done": done}


def carry_out(plan: Plan) -> Status:
    """Run all batches; or, under --plan, go as far as finished tasks lead, and store the next."""
    request, journal = plan.request, plan.journal
    check_folder(plan.out, plan.kind)
    where = request.workers, request.scheduler, request.device
    with nullcontext() if request.plan else open_queue(*where) as queue, held(plan.folder):
        plan.matrices.may_compute = True
        journal.read()  # another process may have held the folder until now
        folder, last = Folder(plan.folder, plan.kind), dict[Batches, list[Task]]()
        streams, tally = plan.streams(), _Tally(plan, folder)
        while streams := [one for one in streams if _advance(one, last, plan, queue is None)]:
            if queue is None:
                break
            tally.run([task for one in streams for task in last[one]], queue)
        tasks = [task for batch in last.values() for task in batch]
        journal.save(plan.study.keep_checkpoints, for_others=queue is None, is_whole=True)
        folder.save(contents := plan.contents())
        journal.tell_reused()
        if not plan.study.keep_checkpoints and all(task.outcome for task in tasks):
            shutil.rmtree(plan.folder / "shared", ignore_errors=True)
    errors = [row.task and row.task.error for row in contents.rows if not row.is_logged]
    return Status(
        contents.frame().assign(
            error=pd.Series(errors + [None] * len(contents.logged), dtype=object)
        ),
        sorted({task.number or 0 for task in tasks if task.pending}),
        sorted({task.number or 0 for task in tasks if task.error}),
    )


def _advance(stream: Batches, last: dict[Batches, list[Task]], plan: Plan, stays: bool) -> bool:
    """To its next batch with something to do. `stays`: a stored failure is not tried again."""
    for batch in stream:
        last[stream] = batch
        plan.journal.enter(batch, in_rounds=plan.kind != "study")
        for task in batch:
            if task.outcome and not plan.study.keep_checkpoints:
                drop_checkpoints(task.folder)
            if stays and not task.outcome:
                plan.journal.collect(task)
        if any(task.pending for task in batch):
            return True
    return False


class _Tally:
    """Runs batches under one counter, with a line for each run and the time that is left."""

    def __init__(self, plan: Plan, folder: Folder) -> None:
        self._plan, self._folder = plan, folder
        self._ended, self._seconds, self._save_at = 0, 0.0, 0.0

    def run(self, tasks: Sequence[Task], queue: Queue) -> None:
        plan, journal, started = self._plan, self._plan.journal, time.monotonic()
        waiting: dict[int, list[Task]] = {}  # two labels may stand for one run
        for task in tasks:
            if task.pending and task.number is not None:
                waiting.setdefault(task.number, []).append(task)
        request = plan.request
        elsewhere = bool(request.scheduler or (request.workers or 1) > 1)
        journal.save(plan.study.keep_checkpoints, for_others=elsewhere)
        self._folder.save(plan.contents(), will_change=True)
        batch = {
            number: (journal.stored[number], own[0].learner) for number, own in waiting.items()
        }
        done = journal.reused + self._ended
        total = max(plan.total, done + len(waiting))
        try:
            with progress_bar("Runs", total, done) as advance:
                for number in queue.run(plan.folder, batch):
                    for task in waiting.pop(number):
                        journal.collect(task, ended=True)
                    self._seconds += time.monotonic() - started
                    self._ended, done, started = self._ended + 1, done + 1, time.monotonic()
                    self._tell(task, done, total)
                    advance(1)
                    self._save_if_due()
        except BaseException:  # after a stop, some have ended without being handed over
            for task in (task for own in waiting.values() for task in own):
                journal.collect(task)
            self._folder.save(plan.contents())
            raise

    def _tell(self, task: Task, done: int, total: int) -> None:
        count = f"{done}/{total}"
        if done < total:
            count += f", about {span(self._seconds / self._ended * (total - done))} left"
        if task.outcome is None:
            log.warning("[%s] %s failed. %s", count, task.title, task.error)
        elif (value := getattr(task.outcome, self._plan.shown_measure)) is not None:
            words = self._plan.shown_measure.replace("_", " ")
            log.info("[%s] %s: %s %.2f", count, task.title, words, value)

    def _save_if_due(self) -> None:
        """A spreadsheet may hold results.csv open, which must not stop the training."""
        if (started := time.monotonic()) < self._save_at:
            return
        try:
            self._folder.save(self._plan.contents())
        except DiskFullError:
            raise
        except InputError as refusal:
            log.warning("%s", refusal)
        self._save_at = started + (time.monotonic() - started) / SAVING_SHARE
