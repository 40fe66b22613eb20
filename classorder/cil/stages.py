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
from ..training.acceleration import compile_seconds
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

    @property
    def count(self) -> int:
        return len(self.finished)

    def run(self, method: Model, identity: object, train: Train) -> None:
        shared = None
        if self.shared and identity is not None:
            shared = self.shared / f"{digest((self.context, identity, network_state(method)))}.pt"
        stage: dict[str, Any] = {"seconds": 0.0}
        if self.count < len(self.saved):
            stage = self.saved[self.count]
        if "weights" not in stage and shared:
            stage = read_if_sound(shared, "stage") or stage
        self.earlier_seconds += stage["seconds"]
        if "weights" in stage:
            method.load_state_dict(method.state_dict() | stage["weights"])
            self.finished.append(stage)
            return

        started = clock() - stage["seconds"]

        def save(snapshot: Snapshot) -> None:
            current = {"snapshot": snapshot, "seconds": clock() - started}
            write_tensors(self.progress, "progress", {"stages": [*self.finished, current]})

        train(stage.get("snapshot"), save)
        seconds = clock() - started
        self.finished.append({"weights": copy.deepcopy(method.state_dict()), "seconds": seconds})
        if shared:
            write_tensors(shared, "stage", {"weights": network_state(method), "seconds": seconds})
