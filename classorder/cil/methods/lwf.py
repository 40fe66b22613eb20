"""Learning without Forgetting (Li and Hoiem 2017), as FACIL runs it without exemplars."""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from ...training.feed import Batch
from ...training.fit import Hooks
from ...training.recipe import Recipe
from ..method import Method, distillation
from ..phase import Phase


class LwfRecipe(Recipe):
    distill_weight: NonNegativeFloat = 1.0
    temperature: PositiveFloat = 2.0


class Lwf(Method):
    """L = CE among the new classes + distill_weight * KD among the old ones, on new images alone.

    The old classes' rows of the head stay as they were. No loss compares an old class with a new
    one, which is why the order matters so much to it.
    """

    name = "lwf"
    recipe_type: ClassVar[type[LwfRecipe]] = LwfRecipe
    recipe: LwfRecipe

    def train_phase(self, phase: Phase) -> None:
        if (previous := phase.previous) is None:
            return phase.fit(self.loss, phase.rows, _shared_as="cross-entropy")

        @torch.no_grad()
        def restore_old_rows() -> None:  # without a gradient, weight decay would still move them
            self.head.weight[: phase.old] = previous.head.weight[: phase.old]
            self.head.bias[: phase.old] = previous.head.bias[: phase.old]

        phase.fit(self.loss, phase.rows, hooks=Hooks(after_update=restore_old_rows))

    def loss(self, batch: Batch, phase: Phase) -> Tensor:
        logits = self.head(self.backbone(batch.inputs))
        loss = F.cross_entropy(logits[:, phase.old :], batch.labels - phase.old)
        if phase.previous is None:
            return loss
        teacher = phase.previous.logits(batch.inputs)
        kept = distillation(logits[:, : phase.old], teacher, self.recipe.temperature)
        return loss + self.recipe.distill_weight * kept
