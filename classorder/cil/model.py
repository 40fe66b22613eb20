"""What a method has learnt, apart from how it learns: all that a checkpoint holds."""

from typing import Any, ClassVar

from torch import Tensor, nn

from ..training.networks import Backbone
from ..training.recipe import Recipe
from .heads import Head, LinearHead


class Model(nn.Module):
    head: Any
    # Rounding swamps a loss that holds features still, since their change is smaller than it.
    _later_phases_bear_bfloat16: ClassVar[bool] = False

    def __init__(self, recipe: Recipe, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.recipe = recipe
        self.backbone = backbone
        self.head = LinearHead(backbone.width, classes)
        self.memory: list[Tensor] = []  # for each old class, the training rows it keeps
        self.state: dict[str, Any] = {}

    def logits(self, inputs: Tensor) -> Tensor:
        """The head's output over the seen classes, with any bias correction."""
        logits: Tensor = self.head.correct(self.head(self.backbone(inputs)))
        return logits

    def predict(self, inputs: Tensor) -> Tensor:
        """A score (n, seen classes); the highest wins."""
        return self.logits(inputs)

    def _show_classes(self, old: int, seen: int) -> None:
        for module in self.head.modules():
            if isinstance(module, Head):
                module.old, module.seen = old, seen
