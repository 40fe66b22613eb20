"""Where runs happen: in this process, in local worker processes, or on a Dask cluster.

Each function yields every task once, as it ends, with its error or None. A run keeps a checkpoint,
so one whose worker died is simply given out again.
"""

import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING, Any, cast

import torch

from ..errors import InputError
from ..progress import log
from ..training.device import choose_device
from .task import Task

if TYPE_CHECKING:
    from distributed import Client

Outcomes = Generator[tuple[Task, str | None], None, None]

ATTEMPTS = 2
CONNECT_SECONDS = 20
DIED = "Its worker died each time that it was tried. If memory ran out, use fewer workers."

# torch's random generators belong to the process, so two threads may not train at once.
_one_run_at_a_time = threading.Lock()


def worker_devices(device: str, workers: int) -> list[str]:
    """A device for each worker. Unless one GPU is named, the workers take the GPUs in turn."""
    chosen = choose_device(device)
    if chosen.type == "cuda" and chosen.index is None:
        return [f"cuda:{worker % torch.cuda.device_count()}" for worker in range(workers)]
    return [str(chosen)] * workers


def run_locally(tasks: Sequence[Task], devices: Sequence[str]) -> Outcomes:
    if len(devices) == 1:
        yield from ((task, task.run(devices[0])) for task in tasks)
        return
    torch.cuda.empty_cache()  # what the proxies used
    waiting, deaths = deque(tasks), Counter[str]()
    workers = [_Worker(device) for device in devices[: len(tasks)]]
    try:
        while waiting or any(worker.task for worker in workers):
            for worker in workers:
                if waiting and worker.task is None:
                    worker.give(waiting.popleft())
            busy = [worker for worker in workers if worker.task]
            # A dead worker's own children may hold its pipe open, so its life is checked too.
            wait([worker.pipe for worker in busy], timeout=5)
            for worker in busy:
                task = cast(Task, worker.task)
                try:
                    if not worker.has_answered():
                        continue
                except (EOFError, OSError):
                    worker.restart()
                    deaths[task.name] += 1
                    if deaths[task.name] < ATTEMPTS:
                        log.warning("A worker died during %s, which is tried again.", task.title)
                        waiting.append(task)
                    else:
                        yield task, DIED
                else:
                    yield task, worker.answer
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    """A process that runs one task at a time. It is spawned, since CUDA does not survive a fork."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.task: Task | None = None
        self.answer: str | None = None
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, self.device))
        self.process.start()
        theirs.close()
        self.started = False

    def give(self, task: Task) -> None:
        self.task = task
        with suppress(OSError):  # if it has died, reading its answer will tell
            self.pipe.send(task)

    def has_answered(self) -> bool:
        """Raises EOFError if the process has died."""
        if not self.pipe.poll():
            if self.process.is_alive() or self.pipe.poll():
                return False
            raise EOFError
        self.answer = self.pipe.recv()
        if not self.started:  # its greeting
            self.started = True
            return False
        self.task = None
        return True

    def restart(self) -> None:
        self.process.join(5)
        if not self.started and (self.process.exitcode or 0) > 0:
            raise InputError(
                "A worker process could not start; its message is above. In a script, call "
                'run_study under `if __name__ == "__main__":`.'
            )
        self.stop()
        self.task = None
        self._start()

    def stop(self) -> None:
        self.pipe.close()
        self.process.join(0 if self.task else 5)  # an idle worker leaves when its pipe closes
        self.process.kill()
        self.process.join()


def _serve(pipe: Connection, device: str) -> None:
    def leave_with_the_study() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=leave_with_the_study, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the study stops its workers
    os.environ["TERM"] = "dumb"  # several progress bars cannot share one terminal
    torch.set_num_threads(1)
    with suppress(EOFError, ConnectionError):
        pipe.send(None)
        while True:
            pipe.send(pipe.recv().run(device))


@contextmanager
def dask_client(address: str) -> Iterator["Client"]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install distributed") from error
    try:
        client = cast(Any, Client)(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: no Dask scheduler answers there ({error}). Give its address, "
            "such as tcp://node12:8786."
        ) from error
    with client:
        yield client


def run_on_dask(tasks: Sequence[Task], client: Any, device: str) -> Outcomes:
    from distributed import KilledWorker, as_completed

    if not client.nthreads():
        log.info("The scheduler has no workers yet. Waiting for them.")
    futures = {
        client.submit(_run_alone, task, device, pure=False, priority=-place): task
        for place, task in enumerate(tasks)
    }
    for future in cast(Any, as_completed)(futures, loop=client.loop):
        try:
            error = future.result()
        except KilledWorker:
            error = DIED
        except Exception as failure:  # the cluster's own: a run returns its error
            error = f"Dask could not run it ({type(failure).__name__}: {failure})."
        yield futures[future], error


def _run_alone(task: Task, device: str) -> str | None:
    if not task.study.is_dir():
        return f"The worker cannot see {task.study}. Put --out on a file system that all share."
    with _one_run_at_a_time:
        return task.run(device)
