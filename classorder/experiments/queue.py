"""Where tasks run while a command waits for them: this process, local workers, or Dask."""

import threading
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import chdir, closing, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Protocol, cast

from ..errors import DiskFullError, InputError, RunsFailedError
from ..learners.learner import Learner
from ..progress import log
from .devices import checked_device, is_poisoned
from .task import StoredTask
from .work import POISONED, stopped_by_sigterm
from .worker import Worker

CONNECT_SECONDS = 20
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}  # a worker's commands inherit it

Batch = Mapping[int, tuple[StoredTask, Learner]]  # by number, in the order in which they start


class Queue(Protocol):
    def run(self, home: Path, batch: Batch) -> Iterator[int]:
        """Each task's number, once it has finished or failed."""

    def close(self) -> None:
        """End what is still running."""


@contextmanager
def open_queue(workers: int | None, scheduler: str | None, device: str) -> Iterator[Queue]:
    """Leaving the block ends the runs that are in flight. Inside it, SIGTERM is a clean stop."""
    queue: Queue
    if scheduler:
        queue = _Cluster(scheduler, device)
    else:
        queue = _Workers(workers, device) if workers and workers > 1 else _Here(device)
    with stopped_by_sigterm(), closing(queue):
        yield queue


class _Here:
    def __init__(self, device: str) -> None:
        self._device = checked_device(device)

    def run(self, home: Path, batch: Batch) -> Iterator[int]:
        for number, (task, learner) in batch.items():
            with chdir(Path.cwd()):  # whatever the user's code does
                task.run(home, self._device, learner)
            yield number
            if is_poisoned(self._device):
                raise RunsFailedError(POISONED)

    def close(self) -> None:
        pass


class _Workers:
    def __init__(self, count: int, device: str) -> None:
        self._threads, self._device = ThreadPoolExecutor(count), device
        self._idle, self._closed = SimpleQueue[Worker](), threading.Event()
        self._all: list[Worker] = []
        self._count = count

    def run(self, home: Path, batch: Batch) -> Iterator[int]:
        while len(self._all) < min(self._count, len(batch)):
            self._all.append(Worker(home, self._device, _ONE_THREAD))
            self._idle.put(self._all[-1])
        for future in as_completed([self._threads.submit(self._run, number) for number in batch]):
            yield future.result()

    def close(self) -> None:
        self._closed.set()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._all:
            worker.close()

    def _run(self, number: int) -> int:
        worker = self._idle.get()
        try:
            worker.run(number, self._closed.is_set)
        finally:
            self._idle.put(worker)
        return number


class _Cluster:
    """Dask itself gives the task of a node that is lost to another."""

    def __init__(self, address: str, device: str) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("--scheduler needs Dask: pip install distributed") from error
        try:
            self._client = cast(Any, Client)(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"--scheduler {address}: no Dask scheduler answers there ({error}). Give its "
                "address, such as tcp://node12:8786."
            ) from error
        self._device, self._command = device, uuid.uuid4().hex

    def run(self, home: Path, batch: Batch) -> Iterator[int]:
        import distributed

        if not self._client.nthreads():
            log.info("The scheduler has no workers yet. Waiting for them.")
        where = home, self._device, self._command
        # All at once, since a cluster that scales itself must see all the work.
        futures = {
            self._client.submit(_on_dask, number, *where, pure=False, priority=-turn): number
            for turn, number in enumerate(batch)
        }
        for future in cast(Any, distributed).as_completed(futures, loop=self._client.loop):
            try:
                future.result()
            except DiskFullError:
                raise
            except Exception as failure:  # the cluster's own: a task stores its error
                cause = f"Dask could not run it ({type(failure).__name__}: {failure})."
                batch[futures[future]][0].fail(home, cause)
            yield futures[future]

    def close(self) -> None:
        with closing(self._client), suppress(OSError):  # the cluster may have gone
            self._client.run(_dismiss, self._command, on_error="ignore")


# The idle workers by Dask's thread, each with the command that it served.
_on_this_node: dict[int, tuple[str, Worker]] = {}


def _dismiss(command: str) -> None:
    """An idle process would keep its card's memory. One that is busy ends with its task."""
    for thread, (own, worker) in list(_on_this_node.items()):
        if own == command and thread in _on_this_node:
            del _on_this_node[thread]
            threading.Thread(target=worker.close).start()


def _on_dask(number: int, home: Path, device: str, command: str) -> None:
    """In a process of its own, which can be stopped, and which has the user's code as it is now."""
    from distributed import get_worker

    if not home.is_dir():
        raise InputError(f"The worker cannot see {home}. Put --out on a file system that all share")
    own, worker = _on_this_node.pop(threading.get_ident(), (None, None))
    if worker is None or own != command:
        if worker:
            worker.close()
        worker = Worker(home, device, {})
    host = get_worker()
    task = host.state.tasks[host.get_current_task()]
    try:
        worker.run(number, lambda: task.state == "cancelled")  # Dask would let it run on
    finally:
        _on_this_node[threading.get_ident()] = command, worker
