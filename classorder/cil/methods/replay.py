"""Replay with distillation and no bias correction: the base of He et al.'s six methods.

    L = CE(z, y) + KD,    KD = -sum over old classes of softmax(z' / T) * log softmax(z / T)

on the new images and the exemplars, where z' is the last phase's corrected output. With
`mix_losses` it is (1 - lam) CE + lam KD, where lam = old classes / seen classes.
"""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from ...training.feed import Batch
from ...training.networks import build_backbone
from ...training.recipe import Need
from ..checkpoints import network_state
from ..memory import MemoryRecipe, updated_memory
from ..method import Method, distillation
from ..phase import Phase


class ReplayRecipe(MemoryRecipe):
    distill: bool = True
    distill_weight: NonNegativeFloat = 1.0
    temperature: PositiveFloat = 2.0
    mix_losses: bool = False
    adaptive_distill: bool = False
    adaptive_power: float = 1.0
    finetune: bool = True
    head: Literal["reset", "keep"] = "reset"

    def needs(self) -> list[Need]:
        return [
            *super().needs(),
            Need(
                "distill_weight temperature mix_losses adaptive_distill",
                "distill=true",
                self.distill,
            ),
            Need("adaptive_power", "adaptive_distill=true", self.distill and self.adaptive_distill),
        ]


class Replay(Method):
    name = "replay"
    recipe_type: ClassVar[type[ReplayRecipe]] = ReplayRecipe
    recipe: ReplayRecipe
    _later_phases_bear_bfloat16 = True

    def check(self, counts: Sequence[Sequence[int]], shape: tuple[int, ...]) -> None:
        total = sum(len(phase) for phase in counts)
        self.recipe.require(self.name, 1, total, total)

    def before_phase(self, phase: Phase) -> None:
        from_scratch = phase.old and not self.recipe.finetune
        if from_scratch:
            fresh = build_backbone(self.recipe, phase.input_shape)
            self.backbone.load_state_dict(fresh.state_dict())
        self.head.reset(start=0 if from_scratch or self.recipe.head == "reset" else phase.old)

    def train_phase(self, phase: Phase) -> None:
        phase.fit(self.loss, phase.rows, _shared_as=self._loss_identity(phase))

    def loss(self, batch: Batch, phase: Phase) -> Tensor:
        return self._loss_of(self.head(self.backbone(batch.inputs)), batch, phase)

    def after_phase(self, phase: Phase) -> None:
        self.memory = updated_memory(self.recipe, self.memory, phase)

    def _loss_of(self, logits: Tensor, batch: Batch, phase: Phase) -> Tensor:
        class_weight, distill_weight = self._loss_weights(phase)
        loss = class_weight * F.cross_entropy(logits, batch.labels)
        if phase.previous is None or not distill_weight:
            return loss
        teacher = phase.previous.logits(batch.inputs)
        return loss + distill_weight * self._distillation(logits[:, : phase.old], teacher)

    def _distillation(self, student: Tensor, teacher: Tensor) -> Tensor:
        return distillation(student, teacher, self.recipe.temperature)

    def _loss_weights(self, phase: Phase) -> tuple[float, float]:
        """The weights of CE and KD."""
        if not (phase.old and self.recipe.distill):
            return 1.0, 0.0
        weight = self.recipe.distill_weight
        if self.recipe.adaptive_distill and phase.novelty is not None:
            # The floor keeps a negative power finite where new classes duplicate old ones.
            weight *= max(phase.novelty, 0.01) ** self.recipe.adaptive_power
        share = phase.old / phase.seen
        return (1 - share, share * weight) if self.recipe.mix_losses else (1.0, weight)

    def _loss_identity(self, phase: Phase) -> object:
        weights = self._loss_weights(phase)
        if phase.previous is None or weights == (1.0, 0.0):
            return "cross-entropy"
        return "distillation", weights, self.recipe.temperature, network_state(phase.previous)
