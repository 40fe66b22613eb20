"""Runs in local processes. A run keeps a checkpoint, so one whose worker died is tried again."""

import os
import signal
import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from typing import Any

import psutil
import torch
from loky import ProcessPoolExecutor

from ..progress import log
from .job import Job
from .place import DIED

ATTEMPTS = 2
# One thread, which a worker's commands inherit; several progress bars cannot share one terminal.
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "TERM": "dumb"}


@dataclass
class _Attempt:
    job: Job
    worker: int
    number: int


class Workers:
    """A pool of one for each worker, so that each keeps its device, and dies alone."""

    def __init__(self, devices: Sequence[str]) -> None:
        self._devices = devices
        self._pools: dict[int, Any] = {}
        self._running: dict[Future[str | None], _Attempt] = {}

    def has_room(self) -> bool:
        return len(self._running) < len(self._devices)

    def start(self, job: Job) -> None:
        busy = {attempt.worker for attempt in self._running.values()}
        self._submit(_Attempt(job, min(set(range(len(self._devices))) - busy), 1))

    def next_ended(self) -> tuple[Job, str | None]:
        while True:
            wait(self._running, timeout=5, return_when=FIRST_COMPLETED)
            for future, attempt in list(self._running.items()):
                if not future.done() and self._is_alive(attempt.worker):
                    continue
                del self._running[future]
                if future.done() and not isinstance(future.exception(), BrokenExecutor):
                    return attempt.job, future.result()
                self._pools.pop(attempt.worker).shutdown(wait=False, kill_workers=True)
                if attempt.number == ATTEMPTS:
                    return attempt.job, DIED
                log.warning("A worker died during %s, which is tried again.", attempt.job.title)
                self._submit(_Attempt(attempt.job, attempt.worker, attempt.number + 1))

    def close(self) -> None:
        busy = {attempt.worker for attempt in self._running.values()}
        for worker, pool in self._pools.items():
            pool.shutdown(kill_workers=worker in busy)

    def _submit(self, attempt: _Attempt) -> None:
        worker = attempt.worker
        if worker not in self._pools:
            torch.cuda.empty_cache()  # what the proxies used
            self._pools[worker] = ProcessPoolExecutor(
                1, initializer=_begin, initargs=(os.getpid(),), env=_ENVIRONMENT
            )
        try:
            future = self._pools[worker].submit(attempt.job.run, self._devices[worker])
        except BrokenExecutor as error:  # it died while it was idle
            future = Future()
            future.set_exception(error)
        self._running[future] = attempt

    def _is_alive(self, worker: int) -> bool:
        """loky misses a death while the dead worker's own children hold its pipes open."""
        processes = list(self._pools[worker]._processes.values())
        return not any(process.exitcode for process in processes)


def _begin(study: int) -> None:
    def leave_with_the_study() -> None:
        while psutil.pid_exists(study) and (os.name == "nt" or os.getppid() == study):
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=leave_with_the_study, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the study stops its workers
