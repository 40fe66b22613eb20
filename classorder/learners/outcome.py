"""What a run gives, whatever kind of learner made it. Every accuracy is in percent."""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from .. import measures
from ..cil.result import RunResult
from ..datasets.dataset import Duplicates
from ..errors import InputError, validated
from ..files import check_header, header, read_json, read_npz, write_json, write_npz

PREDICTIONS = "predictions.npz"
UNSEEN = -1


class Outcome(BaseModel):
    """The accuracy after each phase on all classes seen so far, and what else the learner gave."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    phases: tuple[tuple[str, ...], ...]  # the new classes of each
    accuracy: tuple[float, ...]
    per_class: tuple[dict[str, float], ...] | None = None  # every class seen, after each phase
    # After the last phase: true class -> predicted class -> amount. A row may be in any unit,
    # such as images or percent, and leaves its zeros out.
    confusion: dict[str, dict[str, float]] | None = None
    # Row t: the accuracy on each phase so far, after phase t. It is left out of a dump, because a
    # stress test's stored steps are known by the dumps of their runs.
    matrix: tuple[tuple[float, ...], ...] | None = Field(None, exclude=True)
    forgetting: float | None = None  # by default from `matrix`, and that from `per_class`
    seconds: float | None = None
    duplicates: Duplicates | None = None  # in its data set, where we read that

    def model_post_init(self, _: object) -> None:
        if self.matrix is None and self.per_class:
            object.__setattr__(self, "matrix", self._matrix_of_classes(self.per_class))
        if self.forgetting is None and self.matrix:
            object.__setattr__(self, "forgetting", measures.forgetting(self.matrix))

    def _matrix_of_classes(self, rows: tuple[dict[str, float], ...]) -> measures.Matrix:
        """A phase's classes weigh equally, unless a stored `forgetting` weighed their images."""

        def weighed(images: dict[str, float]) -> measures.Matrix:
            return tuple(
                tuple(
                    fmean([row[name] for name in phase], [images.get(name, 1) for name in phase])
                    for phase in self.phases[:number]
                )
                for number, row in enumerate(rows, 1)
            )

        equal, stored = weighed({}), self.forgetting
        if stored is None or math.isclose(stored, measures.forgetting(equal) or 0, abs_tol=1e-9):
            return equal
        return weighed(
            {name: sum(row.values()) or 1 for name, row in (self.confusion or {}).items()}
        )

    @property
    def final_accuracy(self) -> float:
        return self.accuracy[-1]

    @property
    def average_accuracy(self) -> float:
        return fmean(self.accuracy)

    @property
    def backward_transfer(self) -> float | None:
        return measures.backward_transfer(self.matrix) if self.matrix else None

    @property
    def worst_class_accuracy(self) -> float | None:
        return min(self.per_class[-1].values()) if self.per_class else None

    @classmethod
    def of(cls, result: RunResult) -> Self:
        return cls.model_validate(
            {
                "phases": [phase.classes for phase in result.phases],
                "accuracy": [phase.accuracy for phase in result.phases],
                "per_class": [phase.per_class for phase in result.phases],
                "confusion": result.confusion,
                "matrix": [phase.phase_accuracies for phase in result.phases],
                "forgetting": result.forgetting,
                "seconds": sum(phase.seconds for phase in result.phases),
                "duplicates": result.duplicates,
            }
        )

    def save(self, folder: Path) -> None:
        content = self.model_dump(mode="json") | {"matrix": self.matrix}
        write_json(folder / "result.json", header("outcome") | content)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a finished run's result.json: an Outcome, or the fuller result of `cil-run`."""
        path = folder / "result.json"
        content = read_json(path)
        if not isinstance(content, dict):
            raise InputError(f"{path}: is not a run's result.")
        if content.get("format") != header("outcome")["format"]:
            return cls.of(RunResult.load(path))
        check_header(path, content, "outcome")
        return validated(path, cls, content)


@dataclass(frozen=True)
class Predictions:
    """predictions.npz: what a run took each test image for, after each phase.

    The images of a class come in the data set's order, so two runs can be paired by image.
    """

    classes: tuple[str, ...]
    labels: NDArray[np.int64]  # (images,) positions in `classes`
    predicted: NDArray[np.int64]  # (phases, images); UNSEEN until the image's class arrives
    seeded: bool = False  # another seed gives others, so the images are not all of its noise

    def save(self, folder: Path) -> None:
        arrays = {
            "classes": np.array(self.classes, dtype=str),
            "labels": self.labels.astype(np.int16),
            "predicted": self.predicted.astype(np.int16),
        }
        write_npz(folder / PREDICTIONS, arrays, header("predictions") | {"seeded": self.seeded})

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        path = folder / PREDICTIONS
        if not path.exists():
            return None
        arrays, meta = read_npz(path)
        check_header(path, meta, "predictions")
        if set(arrays) != {"classes", "labels", "predicted"}:
            raise InputError(f"{path}: is not a run's predictions. Remove it.")
        return cls(
            tuple(arrays["classes"].tolist()),
            arrays["labels"].astype(np.int64),
            arrays["predicted"].astype(np.int64),
            bool(meta.get("seeded")),
        )
