"""Nearest class mean, as in SimpleCIL (Zhou et al. 2023)."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .classifier import Matrix, PerClass, Scores, Settings, chunks, unit


class Ncm(PerClass[Settings]):
    """The cosine to the mean of a class's raw features."""

    @cached_property
    def _means(self) -> Matrix:
        return unit(np.array([self.samples(label).mean(0) for label in range(len(self.rows))]))

    def scores(self, seen: Sequence[int], new: Sequence[int], queries: NDArray[Any]) -> Scores:
        means = self._means[list(seen)]
        return np.concatenate([unit(part) @ means.T for part in chunks(queries)], dtype=np.float32)

    def left_out(self, seen: Sequence[int], classes: Sequence[int]) -> Scores:
        scores, labels = self.scores(seen, seen, self.samples(*classes)), self.labels(classes)
        for label in classes:
            samples = self.samples(label)
            own = (unit(samples) * unit(samples.sum(0) - samples)).sum(1)
            scores[labels == label, list(seen).index(label)] = own if len(own) > 1 else -np.inf
        return scores
