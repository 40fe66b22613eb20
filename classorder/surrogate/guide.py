"""A guide: a cheap stand-in for a learner, from which the standard orders are made.

For each training image it holds the classes that outscore the image's own. Classes weigh equally.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..datasets.names import match_names
from ..distances.matrix import DistanceMatrix
from ..errors import InputError
from ..files import PathLike, check_header, header, read_npz, write_npz
from ..learners.frozen.classifier import Scores
from ..orders.constraints.space import OrderSpace
from ..orders.families import optimised
from ..orders.objectives import Floats, Ints
from ..orders.phases import cut
from .rivals import PhaseLoss, Rivals, anneal, losses, outscoring

Phases = Sequence[Sequence[str]]

EFFORT = 0.4  # of an exact search's limit, which binds only from several hundred classes


@dataclass(frozen=True, eq=False)
class Guide:
    name: str  # of what it was made from
    classes: tuple[str, ...]
    rivals: Sequence[NDArray[np.bool_]]  # for each class, by (image, rival)

    @classmethod
    def of(cls, name: str, classes: Sequence[str], by_class: Iterable[Scores]) -> Self:
        """From the scores of each class's images, by a model that has not seen them."""
        rivals = [outscoring(scores, label) for label, scores in enumerate(by_class)]
        return cls(name, tuple(classes), rivals)

    def among(self, classes: Sequence[str]) -> Self:
        """For these classes alone, in this sequence and spelling."""
        label_of = {name: label for label, name in enumerate(self.classes)}
        source = f"The data set's classes, in the guide {self.name}"
        labels = [label_of[name] for name in match_names(classes, self.classes, source)]
        return type(self)(self.name, tuple(classes), [self.rivals[c][:, labels] for c in labels])

    def phases(self, family: str, space: OrderSpace) -> Phases:
        """Of a guided family. `space` has the guide's classes, in its sequence."""
        if family in ("clumped", "spread"):
            sign = 1.0 if family == "clumped" else -1.0
            goal = space.sizes, np.eye(len(space.sizes)), sign
            names = optimised(self.distances, self.classes, *goal, 0, family, space.constraints)
            return self._in_sequence(cut(names, space.sizes), space, sign)
        sign, loss = -1 if family == "hard-first" else 1, self._loss(len(space.sizes))
        if space.listed is None:
            return space.names(anneal(self._bits, loss, space, sign, 0, EFFORT))
        orders = space.listed.astype(np.int64)
        return space.names(orders[np.argmin(sign * losses(self._bits, loss, orders))])

    def accuracy(self, phases: Phases) -> float:
        """Its average accuracy on that order, in percent."""
        phase_of = {name: number for number, phase in enumerate(phases) for name in phase}
        order: Ints = np.array([[phase_of[name] for name in self.classes]], np.int64)
        return 100 * float(1 - losses(self._bits, self._loss(len(phases)), order)[0])

    @cached_property
    def confusion(self) -> Floats:
        """By (class, rival): the share of its images lost. An image's rivals share it equally."""
        return np.array([(own / np.maximum(own.sum(1), 1)[:, None]).mean(0) for own in self.rivals])

    @cached_property
    def distances(self) -> DistanceMatrix:
        """Classes that it confuses are near."""
        mutual = self.confusion + self.confusion.T
        return DistanceMatrix(
            self.classes, (2 - mutual) * (1 - np.eye(len(mutual))), metric="guide"
        )

    def save(self, path: PathLike) -> None:
        arrays = {
            "classes": np.array(self.classes, dtype=str),
            "images": np.array([len(own) for own in self.rivals]),
            "rivals": np.concatenate([np.packbits(own, axis=1) for own in self.rivals]),
        }
        write_npz(path, arrays, header("guide") | {"name": self.name})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        arrays, meta = read_npz(path)
        check_header(path, meta, "guide")
        if set(arrays) != {"classes", "images", "rivals"}:
            raise InputError(f"{path}: is not a guide. Remove it.")
        classes = tuple(arrays["classes"].tolist())
        rivals = np.unpackbits(arrays["rivals"], axis=1, count=len(classes)).view(np.bool_)
        return cls(meta["name"], classes, np.split(rivals, arrays["images"].cumsum()[:-1]))

    @cached_property
    def _bits(self) -> Rivals:
        return Rivals.of(self.rivals, np.ones(len(self.classes), np.int64))

    def _loss(self, phases: int) -> PhaseLoss:
        return PhaseLoss.of("average_accuracy", phases)

    def _in_sequence(self, phases: Phases, space: OrderSpace, sign: float) -> Phases:
        """Phases of one size can trade places, and keep their confusion.

        `clumped` ends on the most confused: the latest phase is favoured, and gains least by it.
        """
        if space.rules:
            return phases
        row_of = {name: row for row, name in enumerate(self.classes)}

        def inside(phase: Sequence[str]) -> float:
            rows = [row_of[name] for name in phase]
            return sign * float(self.confusion[np.ix_(rows, rows)].sum())

        waiting = sorted(phases, key=inside)
        return [waiting.pop([len(one) for one in waiting].index(size)) for size in space.sizes]
