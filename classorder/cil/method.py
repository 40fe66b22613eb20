"""The base class of every class-incremental method."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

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
