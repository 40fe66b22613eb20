"""`classorder work`: running a folder's tasks with no driver, as a cluster job does."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

from ..errors import HeldError, InputError, RunsFailedError
from ..files import PathLike, Wait
from ..learners.claim import is_finished, stored_error
from ..learners.outcome import Outcome
from ..progress import log
from .devices import is_poisoned, own_device
from .task import StoredTask

_PASSES: tuple[Wait, ...] = ("no", "if dead")
POISONED = "That failure has left this process unable to use the GPU. Start it again to go on."


def work_on(
    folder: PathLike, *, task: int | None = None, device: str = "auto"
) -> dict[str, list[int]]:
    """Run one task of a planned study or stress test, or every pending one that is not taken.

    Returns the numbers of those that it `finished` and that `failed`. Any number of processes, on
    any hosts, may work in one folder. It runs the folder's commands and code, so trust the folder.
    """
    home = Path(folder).resolve()
    if task is not None and task < 0:
        raise InputError(f"--task {task}: tasks are numbered from 0.")
    waiting = list(enumerate(StoredTask.read(home, task), task or 0))
    if not waiting:
        what = "tasks" if task is None else f"task {task}"
        raise InputError(f"{folder}: has no {what}. 'classorder study --plan' prints its tasks.")
    if any(one.current and not one.learner and one.is_pending(home) for _, one in waiting):
        raise InputError(f"{folder}: was not planned for jobs. Run its command again with --plan.")
    if task is not None and not waiting[0][1].current:
        log.warning("Task %d is not in the plan any more, so it is not run.", task)
    device, ended = own_device(device), {"finished": list[int](), "failed": []}
    with stopped_by_sigterm(), chdir(Path.cwd()):
        # Others' tasks come last: it takes a while to tell whether another host is alive.
        for wait in _PASSES:
            waiting, turn = [], waiting
            for number, one in turn:
                if not one.current or (task is None and not one.is_pending(home)):
                    continue
                try:
                    ran = one.run(home, device, wait=wait, retry=task is not None)
                except HeldError:
                    waiting.append((number, one))
                    continue
                if ran:
                    ended[_tell(number, one, home)].append(number)
                elif task is not None:
                    log.info("Task %d is finished already.", number)
                if is_poisoned(device):
                    raise RunsFailedError(POISONED)
    if waiting:
        log.info("Other processes are running %d of the tasks.", len(waiting))
    return ended


def _tell(number: int, task: StoredTask, home: Path) -> str:
    if not is_finished(folder := task.folder(home)):
        log.warning("[task %d] %s failed. %s", number, task.title, stored_error(folder))
        return "failed"
    log.info("[task %d] %s: %.2f", number, task.title, Outcome.load(folder).final_accuracy)
    return "finished"


class _Stopped(BaseException):
    """Raised inside a run to end it. It is no Exception, so no run takes it for its own failure."""


@contextmanager
def stopped_by_sigterm() -> Iterator[None]:
    """As Slurm sends it at a job's time limit. By default it would skip every `finally`."""

    def stop(*_: object) -> None:
        raise _Stopped

    with ExitStack() as stack:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        try:
            yield
        except _Stopped:
            raise SystemExit(128 + signal.SIGTERM) from None
