"""A run's accuracies, its result.json and its folder. Every accuracy is in percent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from ..arguments import checked
from ..datasets.dataset import DatasetRef, Duplicates, SplitName
from ..errors import InputError
from ..files import PathLike, check_header, header, read_json, read_model, write_json


class PhaseResult(BaseModel):
    """The test after one phase, on all classes seen so far. `classes` are the new ones."""

    model_config = ConfigDict(frozen=True)

    classes: tuple[str, ...]
    accuracy: float
    balanced_accuracy: float
    old_accuracy: float | None
    new_accuracy: float
    top5_accuracy: float
    phase_accuracies: tuple[float, ...]  # on the classes of phase 1, 2, ...
    per_class: dict[str, float]
    train_images: int
    seconds: float
    device: str
    compiled: bool
    bfloat16: bool


@dataclass(frozen=True)
class Guesses:
    """For each test image, its head position and the (up to) five best guesses, best first."""

    labels: NDArray[np.int64]
    best: NDArray[np.int64]

    def metrics(self, phases: Sequence[Sequence[str]]) -> dict[str, Any]:
        """The accuracies of a `PhaseResult`, given the phases so far."""
        names = [name for phase in phases for name in phase]
        hits = self.best == self.labels[:, None]
        counts = np.bincount(self.labels, minlength=len(names))
        correct = np.bincount(self.labels[hits[:, 0]], minlength=len(names))
        per_class = 100 * correct / counts
        edges = [0, *accumulate(len(phase) for phase in phases)]

        def percent(start: int, stop: int) -> float:
            return float(100 * correct[start:stop].sum() / counts[start:stop].sum())

        return {
            "accuracy": percent(0, len(names)),
            "balanced_accuracy": float(per_class.mean()),
            "old_accuracy": percent(0, edges[-2]) if edges[-2] else None,
            "new_accuracy": percent(edges[-2], edges[-1]),
            "top5_accuracy": 100 * int(hits.sum()) / len(hits),
            "phase_accuracies": [percent(*span) for span in pairwise(edges)],
            "per_class": dict(zip(names, per_class.tolist(), strict=True)),
        }

    def confusion(self, names: Sequence[str]) -> dict[str, dict[str, int]]:
        table: dict[str, dict[str, int]] = {name: {} for name in names}
        pairs = Counter(zip(self.labels.tolist(), self.best[:, 0].tolist(), strict=True))
        for (label, guess), count in sorted(pairs.items()):
            table[names[label]][names[guess]] = count
        return table


class RunResult(BaseModel):
    model_config = ConfigDict(frozen=True)

    method: str
    seed: int
    split: SplitName = "test"  # what the accuracies are measured on; the file names only val
    dataset: DatasetRef
    order_id: str
    recipe: dict[str, Any]
    phases: tuple[PhaseResult, ...]
    final_accuracy: float
    average_accuracy: float
    forgetting: float | None
    confusion: dict[str, dict[str, int]]  # true class -> predicted class -> images, zeros left out
    duplicates: Duplicates | None = None  # in its data set

    def to_dict(self) -> dict[str, Any]:
        usual = {"split": self.split == "test", "duplicates": not self.duplicates}
        unsaid = {key for key, is_usual in usual.items() if is_usual}
        return {**header("result"), **self.model_dump(mode="json", exclude=unsaid)}

    @checked
    def save(self, path: PathLike) -> None:
        write_json(path, self.to_dict())

    @classmethod
    @checked
    def load(cls, path: PathLike) -> "RunResult":
        """Read a run folder, or its result.json."""
        path = Path(path) / "result.json" if Path(path).is_dir() else Path(path)
        return read_model(path, cls, "result")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.identity = path / "run.json"
        self.result = path / "result.json"

    def checkpoint(self, phase: int) -> Path:
        return self.path / f"phase-{phase}.pt"

    def progress(self, phase: int) -> Path:
        return self.path / f"progress-{phase}.pt"

    def read_identity(self) -> dict[str, Any]:
        content = read_json(self.identity)
        if not isinstance(content, dict):
            raise InputError(f"{self.identity}: does not describe a run.")
        check_header(self.identity, content, "run")
        return content
