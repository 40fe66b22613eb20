"""An order joined to its data: the one place where class names become head positions."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch

from ..datasets.dataset import Dataset, Split, require_new_samples
from ..distances.matrix import DistanceMatrix
from ..errors import InputError, some
from ..measures import forgetting
from ..orders.order import Order, as_spelled
from ..orders.score import score_order
from ..training.augment import Transform
from ..training.feed import Feed
from ..training.recipe import Recipe
from .result import PhaseResult, RunResult

SHUFFLES = 200


class Curriculum:
    def __init__(self, order: Order, data: Dataset, shots: int | None) -> None:
        require_new_samples(data)
        self.data, self.sizes = data, order.sizes
        self.shape = tuple(data.train.inputs.shape[1:])
        label_of = {name: label for label, name in enumerate(data.classes)}
        # Sorted, so that the order inside a phase cannot change a result.
        spelled = as_spelled(order, data.classes, data.ref).phases
        self.phases = tuple(tuple(sorted(phase, key=label_of.__getitem__)) for phase in spelled)
        self.classes = [name for phase in self.phases for name in phase]
        self._position_of = torch.full((len(data.classes),), -1)
        self._position_of[[label_of[name] for name in self.classes]] = torch.arange(sum(self.sizes))

        for split_name, split in (("training", data.train), ("test", data.test)):
            counts = np.bincount(split.labels, minlength=len(data.classes))
            if empty := [name for name in self.classes if not counts[label_of[name]]]:
                raise InputError(
                    f"{data.ref.name}: there is no {split_name} image of {some(empty)}. "
                    "Add some, or leave the class out of the order."
                )
        self.rows = [
            [self._rows(label_of[name], shots if index else None) for name in phase]
            for index, phase in enumerate(self.phases)
        ]
        self.counts = [[len(rows) for rows in phase] for phase in self.rows]

    def feeds(self, recipe: Recipe, device: torch.device) -> tuple[Feed, Feed]:
        """The training and test feeds. Classes outside the order have the label -1."""
        transform = Transform(recipe, device, flip=self.data.flip)

        def feed(split: Split) -> Feed:
            return Feed(split, transform, device, self._position_of[torch.tensor(split.labels)])

        return feed(self.data.train), feed(self.data.test)

    def result(self, phases: Sequence[PhaseResult], **about: Any) -> RunResult:
        """Of a finished run. `about` gives its method, seed, recipe and confusion."""
        return RunResult(
            split=self.data.split,
            dataset=self.data.ref,
            order_id=Order(self.phases).id,
            phases=tuple(phases),
            final_accuracy=phases[-1].accuracy,
            average_accuracy=fmean(phase.accuracy for phase in phases),
            forgetting=forgetting([phase.phase_accuracies for phase in phases]),
            duplicates=self.data.duplicates,
            **about,
        )

    def _rows(self, label: int, shots: int | None) -> torch.Tensor:
        rows = np.flatnonzero(self.data.train.labels == label)
        if shots:  # the same few for every seed and order, like a published few-shot split
            rows = np.sort(np.random.RandomState(label).permutation(rows)[:shots])
        return torch.from_numpy(rows)


def novelties(order: Order, distances: DistanceMatrix) -> list[float]:
    """Each phase's score (He et al., Eq. 4) over its mean in shuffles with the same phase sizes.

    1 is as in a random order, and more means less transferable. The first phase gets 1.
    """
    own = np.array(score_order(order, distances).per_phase)
    random, cuts = np.random.RandomState(0), np.cumsum(order.sizes[:-1], dtype=np.int64)
    shuffles = (np.split(random.permutation(sorted(order.classes)), cuts) for _ in range(SHUFFLES))
    usual = np.mean(
        [score_order(Order([list(p) for p in phases]), distances).per_phase for phases in shuffles],
        axis=0,
    )
    # Rounded, because it is part of a run's identity and must not depend on summation order.
    ratios = np.divide(own, usual, out=np.ones_like(own), where=usual > 0)
    return [round(float(ratio), 6) for ratio in ratios]
