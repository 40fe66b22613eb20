"""The base class of every class-incremental method, and the losses that several share.

No loss reads a value back from the device.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from ..training.feed import Batch
from ..training.recipe import Recipe
from .model import Model
from .phase import Phase


class Method(Model):
    """A backbone and a linear head, trained by cross-entropy on each phase's new images.

    In each phase the runner calls `before_phase`, `train_phase` and `after_phase`, and then
    tests `predict`. Labels are positions in the head: classes are numbered as they arrive.

    Every phase starts from a new instance, loaded from the last checkpoint, so a resumed run
    knows all that an uninterrupted one does. What must outlive a phase goes in a parameter or a
    buffer made in `__init__`, in `memory`, or in `state` (tensors and plain values).
    """

    name: ClassVar[str] = "method"
    recipe_type: ClassVar[type[Recipe]] = Recipe

    def check(self, counts: Sequence[Sequence[int]], shape: tuple[int, ...]) -> None:
        """Raise `InputError` now, given each phase's images per class and an input's shape."""

    def before_phase(self, phase: Phase) -> None:
        self.head.reset(start=phase.old)

    def train_phase(self, phase: Phase) -> None:
        phase.fit(self.loss, phase.rows)

    def loss(self, batch: Batch, phase: Phase) -> Tensor:
        return F.cross_entropy(self.head(self.backbone(batch.inputs)), batch.labels)

    def after_phase(self, phase: Phase) -> None:
        pass

    def _check_classes(self, phases: Sequence[Mapping[str, int]]) -> None:
        """As `check`, for a message that names a class: given each phase's images by class."""


def distillation(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """Batch mean of -sum softmax(teacher / T) * log softmax(student / T), with no T^2 factor."""
    return F.cross_entropy(student / temperature, F.softmax(teacher / temperature, dim=1))


def embedding_drift(features: Tensor, previous: Tensor) -> Tensor:
    """Batch mean of |u - u'|^2 = 2 (1 - cos), for the features u and u' scaled to length 1."""
    return (F.normalize(features) - F.normalize(previous)).square().sum(1).mean()


def unit_distances(first: Tensor, second: Tensor) -> Tensor:
    """Euclidean distances (n, m) between rows scaled to length 1, with a finite gradient at 0."""
    return (2 - 2 * F.normalize(first) @ F.normalize(second).T).clamp(min=1e-12).sqrt()


def triplet(features: Tensor, labels: Tensor, margin: float, hardest: bool) -> Tensor:
    """Mean of max(0, d(anchor, positive) - d(anchor, negative) + margin) on unit features.

    The mean is over all triplets of the batch or, if `hardest`, over each anchor's farthest
    positive and nearest negative. With no triplet it is 0.
    """
    distances = unit_distances(features, features)
    negative = labels[:, None] != labels
    positive = ~negative & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    if hardest:
        farthest = distances.masked_fill(~positive, 0).amax(1)
        nearest = distances.masked_fill(~negative, 2).amin(1)
        gaps, valid = farthest - nearest, positive.any(1) & negative.any(1)
    else:
        gaps = distances[:, :, None] - distances[:, None, :]
        valid = positive[:, :, None] & negative[:, None, :]
    return masked_mean((gaps + margin).relu(), valid)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean where `mask` holds, and 0 if it holds nowhere."""
    return (values * mask).sum() / mask.expand_as(values).sum().clamp(min=1)
