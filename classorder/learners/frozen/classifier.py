"""What the closed-form learners have in common. A class is a number, from 0."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from ...datasets.dataset import Split

Matrix = NDArray[np.float64]
Scores = NDArray[np.float32]  # (samples, classes); the highest wins, and of equals the first
Side = Annotated[int, Field(ge=4, le=1024)]

CHUNK = 4096  # samples that are held in float64 at a time


class Settings(BaseModel):
    """The values that every closed-form learner has. A learner adds its own in a subclass."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Defaults that have changed since. Runs are named against these, so that old ones are found.
    first_defaults: ClassVar[dict[str, Any]] = {}

    image_size: Side | None = None
    crop_size: Side | None = None
    precision: Literal["float32", "bfloat16"] = "float32"  # of the backbone
    shots: PositiveInt | None = None

    @property
    def is_random(self) -> bool:
        return False

    @property
    def revision(self) -> int:
        """Raise it for the settings whose numbers a correction changes."""
        return 1


S = TypeVar("S", bound=Settings)


class Classifier(ABC, Generic[S]):
    """A learner with its training samples: `rows[c]` are those of class c in `train`."""

    settings_type: ClassVar[type[Settings]] = Settings
    forgets_the_order: ClassVar[bool] = True  # only which classes it has seen matters, not when

    def __init__(
        self, settings: S, train: Split, rows: Sequence[NDArray[np.int64]], seed: int
    ) -> None:
        self.settings, self.seed, self.rows = settings, seed, rows
        self.width: int = train.inputs.shape[1]
        self.counts = [len(own) for own in rows]
        self._train = train

    @property
    def side(self) -> int:
        """Of the largest square matrix that it solves."""
        return 0

    @property
    def numbers_held(self) -> int:
        """About how many, at most, in float64."""
        return 4 * self.side**2 + 3 * self.width * (len(self.rows) + min(CHUNK, sum(self.counts)))

    def samples(self, *classes: int) -> Matrix:
        rows = np.concatenate([self.rows[label] for label in classes])
        return self._train.read(rows).astype(np.float64)

    def labels(self, classes: Sequence[int]) -> NDArray[np.int64]:
        """The class of each of `samples(*classes)`."""
        return np.repeat(classes, [self.counts[label] for label in classes])

    @abstractmethod
    def scores(self, seen: Sequence[int], new: Sequence[int], queries: NDArray[Any]) -> Scores:
        """For each of the classes `seen`, in rising order, after the phase that brought `new`."""

    @abstractmethod
    def left_out(self, seen: Sequence[int], classes: Sequence[int]) -> Scores:
        """The `scores` of the samples of `classes`, each by a model that has not seen it."""


class PerClass(Classifier[S]):
    """Each class is scored on its own, so one matrix of scores holds for every order."""


def unit(vectors: NDArray[Any]) -> Matrix:
    """Scaled to length 1. A zero vector stays."""
    vectors = np.asarray(vectors, np.float64)
    lengths: Matrix = np.linalg.norm(vectors, axis=-1, keepdims=True)
    scaled: Matrix = vectors / np.where(lengths > 0, lengths, 1)
    return scaled


def chunks(samples: NDArray[Any]) -> list[NDArray[Any]]:
    return [samples[first : first + CHUNK] for first in range(0, len(samples), CHUNK)]
