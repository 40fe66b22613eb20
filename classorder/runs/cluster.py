"""Runs on a Dask cluster, which itself gives a dead worker's run to another."""

import ctypes
import threading
from queue import SimpleQueue
from typing import Any, cast

from ..errors import DiskFullError, InputError
from ..progress import log
from ..training.device import choose_device
from .job import Job
from .place import DIED, Stopped

CONNECT_SECONDS = 20

# torch's random generators belong to the process, so two threads may not train at once.
_one_run_at_a_time = threading.Lock()


class Cluster:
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
        self._device, self._started = device, 0
        self._running: dict[Any, Job] = {}
        self._ended: SimpleQueue[Any] = SimpleQueue()

    def has_room(self) -> bool:
        return True  # a cluster that scales itself must see all the work

    def start(self, job: Job) -> None:
        if not self._started and not self._client.nthreads():
            log.info("The scheduler has no workers yet. Waiting for them.")
        self._started += 1
        future = self._client.submit(_run, job, self._device, pure=False, priority=-self._started)
        self._running[future] = job
        future.add_done_callback(self._ended.put)

    def next_ended(self) -> tuple[Job, str | None]:
        from distributed import KilledWorker

        future = self._ended.get()
        job = self._running.pop(future)
        try:
            return job, future.result()
        except DiskFullError:
            raise
        except KilledWorker:
            return job, DIED
        except Exception as failure:  # the cluster's own: a run returns its error
            return job, f"Dask could not run it ({type(failure).__name__}: {failure})."

    def close(self) -> None:
        self._client.close()


def _run(job: Job, device: str) -> str | None:
    """Dask lets a task run on when its client has gone, so a thread looks out for that."""
    from distributed import get_worker

    if not job.home.is_dir():
        return f"The worker cannot see {job.home}. Put --out on a file system that all share."
    worker = get_worker()
    task, thread = worker.state.tasks[worker.get_current_task()], threading.get_ident()
    over = threading.Event()

    def stop_if_cancelled() -> None:
        while not over.wait(0.2):
            if task.state == "cancelled":
                raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
                raise_in(ctypes.c_ulong(thread), ctypes.py_object(Stopped))
                return

    lookout = threading.Thread(target=stop_if_cancelled, daemon=True)
    try:
        try:
            lookout.start()
            with _one_run_at_a_time:
                return job.run(str(choose_device(device)))
        finally:
            over.set()
            lookout.join()
    except Stopped:
        return "It was stopped."
