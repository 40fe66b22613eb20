"""A phase's calls of the fit loop: resumed after a stop, or taken from another run.

A resumed phase is replayed from its start with the same seeds. Only the calls of the fit loop
are slow, so only they are saved and skipped.
"""

import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..hashing import digest
from ..training.acceleration import Acceleration, as_run, compile_seconds
from ..training.fit import Snapshot
from .checkpoints import read_if_sound, write_tensors
from .model import Model

Train = Callable[[Snapshot | None, Callable[[Snapshot], None]], None]


def clock() -> float:
    """Seconds that leave out compilation."""
    return time.perf_counter() - compile_seconds()


def network_state(method: Model) -> dict[str, Any]:
    parts = ("backbone.", "head.")
    return {key: value for key, value in method.state_dict().items() if key.startswith(parts)}


class Stages:
    def __init__(self, progress: Path, shared: Path | None, context: object) -> None:
        """`context` is all outside a phase that decides training: data, transforms, device."""
        self.progress, self.shared, self.context = progress, shared, context
        self.saved = read_if_sound(progress, "progress").get("stages", [])
        self.finished: list[dict[str, Any]] = []
        self.earlier_seconds = 0.0  # spent on this phase by another process
        self.compiled = self.bfloat16 = False  # whether any of its training was

    @property
    def count(self) -> int:
        return len(self.finished)

    def run(
        self, method: Model, identity: object, train: Train, how: Acceleration, most: Acceleration
    ) -> None:
        """`how` is this stage's acceleration, and `most` is the run's."""
        shared = None
        if self.shared and identity is not None:
            name = digest((self.context, identity, how, network_state(method)))
            shared = self.shared / f"{name}.pt"
        stage: dict[str, Any] = {"seconds": 0.0}
        if self.count < len(self.saved):
            # The first release trained every stage in one way, and recorded it nowhere.
            stage = {"compiled": most.compiled, "bfloat16": most.bfloat16} | self.saved[self.count]
        if "weights" not in stage and shared:
            stage = read_if_sound(shared, "stage") or stage
        self.earlier_seconds += stage["seconds"]
        if "weights" in stage:
            method.load_state_dict(method.state_dict() | stage["weights"])
            self._finish(stage)
            return

        started = clock() - stage["seconds"]

        def record() -> dict[str, Any]:
            return {
                "seconds": clock() - started,
                "compiled": as_run(how).compiled or stage.get("compiled", False),
                "bfloat16": how.bfloat16 or stage.get("bfloat16", False),
            }

        def save(snapshot: Snapshot) -> None:
            current = {"snapshot": snapshot, **record()}
            write_tensors(self.progress, "progress", {"stages": [*self.finished, current]})

        train(stage.get("snapshot"), save)
        done = record()
        self._finish({"weights": copy.deepcopy(method.state_dict()), **done})
        if shared:
            write_tensors(shared, "stage", {"weights": network_state(method), **done})

    def _finish(self, stage: dict[str, Any]) -> None:
        self.finished.append(stage)
        self.compiled |= stage["compiled"]
        self.bfloat16 |= stage["bfloat16"]
