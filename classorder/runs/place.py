"""What the queue needs of a place where runs happen, and the simplest one: this process."""

from typing import Protocol

from .job import Job

DIED = "Its worker died each time that it was tried. If memory ran out, use fewer workers."


class Stopped(BaseException):
    """Raised inside a run to end it. It is no Exception, so no run takes it for its own failure."""


class Place(Protocol):
    def has_room(self) -> bool: ...

    def start(self, job: Job) -> None: ...

    def next_ended(self) -> tuple[Job, str | None]:
        """Wait for a job that was started, and give its error or None."""

    def close(self) -> None:
        """End what is still running."""


class Here:
    def __init__(self, device: str) -> None:
        self._device = device
        self._jobs: list[Job] = []

    def has_room(self) -> bool:
        return not self._jobs

    def start(self, job: Job) -> None:
        self._jobs.append(job)

    def next_ended(self) -> tuple[Job, str | None]:
        job = self._jobs.pop()
        return job, job.run(self._device)

    def close(self) -> None:
        pass
