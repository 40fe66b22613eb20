"""A process that runs tasks for a queue, so that it can die or be stopped alone.

It reads a task's number from each line of stdin, answers on stdout, and ends when stdin closes.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from ..errors import DiskFullError
from ..learners.reads import given_environment
from ..progress import log
from .devices import is_poisoned, own_device
from .task import StoredTask
from .work import stopped_by_sigterm

ATTEMPTS = 2  # a run keeps a checkpoint, so one whose worker died is tried again
GRACE_SECONDS = 10
DIED = "Its worker died each time that it was tried. If memory ran out, use fewer workers."


class Worker:
    """The queue's end. The process starts with its first task."""

    def __init__(self, home: Path, device: str, env: Mapping[str, str]) -> None:
        self._home, self._device = home, device
        self._env = {**env, "TERM": "dumb"}  # several progress bars cannot share one terminal
        self._process: subprocess.Popen[str] | None = None

    def run(self, number: int, is_cancelled: Callable[[], bool]) -> None:
        for attempt in range(1, ATTEMPTS + 1):
            answer = self._ask(number, is_cancelled)
            if answer is None or answer["poisoned"]:
                self.close()
            if answer and answer["full"]:
                raise DiskFullError(answer["full"])
            if answer or is_cancelled():
                return
            [task] = StoredTask.read(self._home, number)
            if attempt < ATTEMPTS:
                log.warning("A worker died during %s, which is tried again.", task.title)
        task.fail(self._home, DIED)

    def close(self) -> None:
        if (process := self._process) and process.stdin:
            self._process = None
            with suppress(BrokenPipeError):  # it has died
                process.stdin.close()
            process.wait()

    def _ask(self, number: int, is_cancelled: Callable[[], bool]) -> dict[str, str] | None:
        """None if the process has died, or the task is no longer wanted."""
        process = self._process or self._start()
        assert process.stdin
        try:
            print(number, file=process.stdin, flush=True)
        except BrokenPipeError:
            return None
        # A dead worker's children may hold its pipe open, so the pipe cannot tell of a death.
        while process.poll() is None and not is_cancelled():
            try:
                return dict(json.loads(self._answers.get(timeout=0.1)))
            except Empty:
                continue
        return None

    def _start(self) -> "subprocess.Popen[str]":
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(self._home), self._device],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=given_environment() | self._env,
        )
        self._answers = answers = SimpleQueue[str]()

        def listen() -> None:
            with process.stdout as lines:  # type: ignore[union-attr]
                for line in lines:
                    answers.put(line)

        threading.Thread(target=listen, daemon=True).start()
        return process


def _serve(home: Path, device: str) -> None:
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a learner prints is no answer
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the queue stops its workers
    numbers = SimpleQueue[int]()

    def listen() -> None:
        for line in requests:
            numbers.put(int(line))
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    with stopped_by_sigterm():
        threading.Thread(target=listen, daemon=True).start()
        while True:
            [task], full = StoredTask.read(home, numbers.get()), ""
            try:
                task.run(home, device)
            except DiskFullError as error:
                full = str(error)
            answer = {"full": full, "poisoned": is_poisoned(device)}
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), own_device(sys.argv[2]))
