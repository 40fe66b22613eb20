"""What a method has learnt, apart from how it learns: all that a checkpoint holds.

A head has a row for every class of the order, and shows those seen so far. Fixed shapes let any
phase's checkpoint load into a newly built method.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..training.networks import Backbone
from ..training.recipe import Recipe


class Head(nn.Module):
    """Rows [:old] belong to earlier phases, and rows [old:seen] to the current one."""

    old = 0
    seen = 0


class LinearHead(Head):
    """Calling it gives raw logits; `correct` applies a method's per-class bias correction."""

    scale: Tensor
    shift: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(classes, width))
        self.bias = nn.Parameter(torch.empty(classes))
        self.register_buffer("scale", torch.empty(classes))
        self.register_buffer("shift", torch.empty(classes))
        self.reset()

    @torch.no_grad()
    def reset(self, start: int = 0) -> None:
        """Draw new rows from `start` on, with no correction."""
        self.weight[start:] = nn.Linear(*self.weight.shape[::-1]).weight[start:]
        self.bias[start:] = 0
        self.scale[start:] = 1
        self.shift[start:] = 0

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(features, self.weight[: self.seen], self.bias[: self.seen])

    def correct(self, logits: Tensor) -> Tensor:
        return logits * self.scale[: self.seen] + self.shift[: self.seen]


class CosineHead(Head):
    """Logits eta * cos(f, w_c), with one eta for all classes (Wu et al., Eq. 1)."""

    frozen: Tensor

    def __init__(
        self, width: int, classes: int, eta: float, learn_eta: bool = True, freeze_old: bool = True
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.Linear(width, classes).weight.detach())
        self.eta = nn.Parameter(torch.tensor(eta), requires_grad=learn_eta)
        # Old rows are read from this copy, which neither gradients nor weight decay reach.
        self.register_buffer("frozen", torch.zeros(classes, width))
        self.freeze_old, self.seen = freeze_old, classes

    def rows(self) -> Tensor:
        old = self.frozen if self.freeze_old else self.weight
        return torch.cat([old[: self.old], self.weight[self.old : self.seen]])

    def cosines(self, features: Tensor) -> Tensor:
        return F.normalize(features) @ F.normalize(self.rows()).T

    def forward(self, features: Tensor) -> Tensor:
        return self.eta * self.cosines(features)

    @torch.no_grad()
    def imprint(self, means: Tensor, unit_norm: bool = False) -> None:
        """Point the new rows along `means`, as long as the old rows are on average."""
        length = 1.0 if unit_norm else self.rows()[: self.old].norm(dim=1).mean()
        self.weight[self.old : self.seen] = length * F.normalize(means)

    @torch.no_grad()
    def close_phase(self) -> None:
        self.frozen[self.old : self.seen] = self.weight[self.old : self.seen]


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
