"""A task: one learner on one trial. Its state is in the experiment's folder, for any process."""

import copy
import errno
import json
import logging
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from ..datasets.dataset import DatasetRef, SplitName
from ..errors import DiskFullError, InputError, invalid
from ..files import Wait, check_header, header, held, unwritable, write_text
from ..learners import legacy
from ..learners.claim import claim, error_file, is_finished, stored_error
from ..learners.learner import Basis, Identity, Learner, Trial
from ..learners.outcome import Outcome
from ..learners.stored import load_learner
from ..orders.order import Order
from ..progress import log, quietly

TASKS = "tasks"  # the folder of the list, and of its learners
_LIST = "list.jsonl"  # a header, then task N on line N: a job reads its own line and no other


@dataclass(eq=False)
class Task:
    """As a plan sees it."""

    method: str  # the learner's label
    title: str
    home: Path  # the experiment's folder, absolute
    name: str  # of its folder under runs/
    learner: Learner
    trial: Trial
    identity: Identity  # of what is asked for now
    basis: Basis  # of the run in its folder, which may be an older one
    outdated: str | None = None  # why a change of ours outdates that finished run
    kept: str | None = None  # the files that were edited after it, which the user has accepted
    acceptance: str | None = None  # a hash of what those files are now
    repeats: str | None = None  # the files whose edit has put a finished run aside
    number: int | None = None  # from the time when the journal has it
    outcome: Outcome | None = None
    error: str | None = None

    @property
    def folder(self) -> Path:
        return self.home / "runs" / self.name

    @property
    def pending(self) -> bool:
        return not (self.outcome or self.error)

    @property
    def method_key(self) -> str:
        """Equal for runs that may be pooled under one label, if they agree on what they read."""
        is_guessed = legacy.is_guessed(self.basis, self.identity)
        return (self.basis if self.outdated or is_guessed else self.identity.basis).key[:12]


class StoredTask(BaseModel):
    """All that another process needs to run it."""

    name: str
    title: str
    learner: str | None  # its file under tasks/, if the plan was for other processes
    phases: tuple[tuple[str, ...], ...]
    dataset: DatasetRef | None
    seed: int
    split: SplitName
    key: str  # of its identity when it was planned
    keep_checkpoints: bool = True
    current: bool = True  # false once the plan has changed, and no longer has it

    @classmethod
    def read(cls, home: Path, only: int | None = None) -> Iterator[Self]:
        """In the order of their numbers."""
        if not (path := home / TASKS / _LIST).exists():
            return
        with path.open("rb") as lines:
            try:
                check_header(
                    path, _Header.model_validate_json(next(lines, b"")).model_dump(), TASKS
                )
                wanted = lines if only is None else islice(lines, only, only + 1)
                yield from map(cls.model_validate_json, wanted)
            except ValidationError as error:
                raise InputError(f"{invalid(path, error)}. Delete it, and plan again.") from error

    @classmethod
    def write(cls, home: Path, tasks: list[Self]) -> None:
        lines = [json.dumps(header(TASKS)), *(task.model_dump_json() for task in tasks)]
        write_text(home / TASKS / _LIST, "\n".join([*lines, ""]))

    def folder(self, home: Path) -> Path:
        return home / "runs" / self.name

    def is_pending(self, home: Path) -> bool:
        return not (is_finished(self.folder(home)) or stored_error(self.folder(home)))

    def run(
        self,
        home: Path,
        device: str,
        learner: Learner | None = None,
        *,
        wait: Wait = "yes",
        retry: bool = True,
    ) -> bool:
        """Run, or resume. A failure is stored, so that others go on; a full disk is raised.

        Returns False if it had ended by the time that it was held. Raises a HeldError if another
        process has it, and this one does not `wait`. `retry`: although it has failed.
        """
        folder = self.folder(home)
        with held(folder, wait), quietly(logging.WARNING):  # the experiment shows one line a run
            if is_finished(folder) or not (retry or self.is_pending(home)):
                return False
            error_file(folder).unlink(missing_ok=True)
            try:
                self._run(home, learner, device)
            except DiskFullError:
                raise
            except InputError as error:
                self.fail(home, str(error))
            except (Exception, SystemExit) as error:
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise unwritable(folder, error) from error
                where = f"(traceback in errors/{error_file(folder).name})"
                self.fail(home, f"{_described(error)} {where}\n\n{traceback.format_exc()}")
        return True

    def fail(self, home: Path, message: str) -> None:
        write_text(error_file(self.folder(home)), message)

    def _run(self, home: Path, given: Learner | None, device: str) -> None:
        learner = copy.copy(given) if given else load_learner(home / TASKS / str(self.learner))
        trial = Trial(Order(self.phases, self.dataset), self.seed, self.split)
        identity = learner.identity(trial)
        if identity.key != self.key:
            raise InputError(
                "Its code, recipe or data is not what the plan saw when it was made. Run that "
                "command again."
            )
        claim(folder := self.folder(home), learner, identity, named=True)
        learner.run(trial, folder, device, home / "shared")
        if not self.keep_checkpoints:
            drop_checkpoints(folder)


class _Header(BaseModel):
    format: str
    version: int
    written_by: str


def tell_pending(folder: Path) -> None:
    """For those who read an experiment's results while jobs are still to come."""
    if count := sum(task.current and task.is_pending(folder) for task in StoredTask.read(folder)):
        log.warning("%s: %d task%s still pending.", folder, count, "s are" if count > 1 else " is")


def _described(error: BaseException) -> str:
    if "torch" in sys.modules:
        from ..training.device import failure_message

        return failure_message(error)
    return traceback.format_exception_only(error)[-1].partition("\n")[0]


def drop_checkpoints(folder: Path) -> None:
    for path in folder.glob("phase-*.pt"):
        path.unlink(missing_ok=True)
