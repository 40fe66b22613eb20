"""The queue of runs: it takes jobs at any time, and yields each once, as it ends."""

import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import torch

from ..errors import InputError
from ..training.device import choose_device
from .cluster import Cluster
from .job import Job
from .place import Here, Place, Stopped
from .workers import Workers

MAX_WORKERS = 256


class Queue:
    def __init__(self, place: Place) -> None:
        self._place = place
        self._waiting: deque[Job] = deque()
        self._open: set[str] = set()  # waiting or running
        self._ended, self._seconds = 0, 0.0

    def put(self, job: Job) -> None:
        """A job that is in the queue already is not added again."""
        if job.name not in self._open:
            self._open.add(job.name)
            self._waiting.append(job)

    def __iter__(self) -> Iterator[tuple[Job, str | None]]:
        """Each job with its error or None, until none is left. Jobs start in their turn."""
        while self._open:
            started = time.monotonic()
            while self._waiting and self._place.has_room():
                self._place.start(self._waiting.popleft())
            job, error = self._place.next_ended()
            self._open.remove(job.name)
            self._ended, self._seconds = self._ended + 1, self._seconds + time.monotonic() - started
            yield job, error

    def seconds_left(self, later: int = 0) -> float | None:
        """At the pace so far, for the jobs in the queue and `later` more."""
        return self._seconds / self._ended * (len(self._open) + later) if self._ended else None


@contextmanager
def open_queue(
    *, workers: int | None = None, scheduler: str | None = None, device: str = "auto"
) -> Iterator[Queue]:
    """Leaving the block ends the runs that are in flight. Inside it, SIGTERM is a clean stop."""
    check_where(workers, scheduler)
    place: Place
    if scheduler:
        place = Cluster(scheduler, device)
    else:
        devices = worker_devices(device, workers or 1)
        place = Workers(devices) if len(devices) > 1 else Here(devices[0])
    with _stopped_by_sigterm(), closing(place):
        yield Queue(place)


def check_where(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and scheduler:
        raise InputError("--workers cannot go with --scheduler. Give one of them.")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"--workers must be from 1 to {MAX_WORKERS}, not {workers}.")


def worker_devices(device: str, workers: int) -> list[str]:
    """A device for each worker. Unless one GPU is named, the workers take the GPUs in turn."""
    chosen = choose_device(device)
    if chosen.type == "cuda" and chosen.index is None:
        return [f"cuda:{worker % torch.cuda.device_count()}" for worker in range(workers)]
    return [str(chosen)] * workers


def planning_device(device: str, scheduler: str | None) -> str:
    """With a cluster, `device` is the workers'; the machine that plans may have no such thing."""
    return "auto" if scheduler else worker_devices(device, 1)[0]


@contextmanager
def _stopped_by_sigterm() -> Iterator[None]:
    """As Slurm sends it at a job's time limit. By default it would skip every `finally`."""

    def stop(*_: object) -> None:
        raise Stopped

    with ExitStack() as stack:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        try:
            yield
        except Stopped:
            raise SystemExit(128 + signal.SIGTERM) from None
