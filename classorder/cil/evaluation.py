"""Testing a method on the classes seen so far."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..training.feed import Feed
from .method import Method


@dataclass(frozen=True)
class Guesses:
    """For each test image, its head position and the (up to) five best guesses, best first."""

    labels: Tensor
    best: Tensor

    def metrics(self, phases: Sequence[Sequence[str]]) -> dict[str, Any]:
        """The accuracies of a `PhaseResult`, given the phases so far."""
        names = [name for phase in phases for name in phase]
        hits = self.best == self.labels[:, None]
        counts = self.labels.bincount(minlength=len(names)).double()
        correct = self.labels[hits[:, 0]].bincount(minlength=len(names)).double()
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


@torch.no_grad()
def evaluate(method: Method, test: Feed, seen: int) -> Guesses:
    rows = ((test.labels >= 0) & (test.labels < seen)).nonzero().flatten()
    best = test.outputs(lambda inputs: best_guesses(method, inputs, seen), rows)
    return Guesses(test.labels[rows], torch.cat(list(best)))


def best_guesses(method: Method, inputs: Tensor, seen: int) -> Tensor:
    scores = method.eval().predict(inputs)
    if scores.shape != (len(inputs), seen):
        raise InputError(
            f"{type(method).__name__}.predict gave shape {tuple(scores.shape)} for {len(inputs)} "
            f"inputs and {seen} seen classes. It must give one score for each."
        )
    if scores.isnan().any():
        raise InputError(f"{type(method).__name__}.predict gave NaN, so there is no accuracy.")
    return scores.topk(min(5, seen)).indices.cpu()
