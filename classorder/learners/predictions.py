"""predictions.npz: what a run took each test image for, after each phase."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..files import check_header, header, read_npz, write_npz

PREDICTIONS = "predictions.npz"
UNSEEN = -1


@dataclass(frozen=True)
class Predictions:
    """The images of a class come in the data set's order, so two runs can be paired by image."""

    classes: tuple[str, ...]
    labels: NDArray[np.int64]  # (images,) positions in `classes`
    predicted: NDArray[np.int64]  # (phases, images); UNSEEN until the image's class arrives
    seeded: bool = False  # another seed gives others, so the images are not all of a run's luck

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
