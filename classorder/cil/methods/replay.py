"""Replay of exemplars, and the two references: replay of nothing, and of every image."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator
from torch import Tensor
from torch.nn import functional as F

from ...errors import InputError
from ...training.feed import Batch
from ...training.networks import build_backbone
from ...training.recipe import Need, Recipe
from ..checkpoints import network_state
from ..method import Method, distillation
from ..phase import Phase

DEFAULT_PER_CLASS = 20


class MemoryRecipe(Recipe):
    """With neither size given, the total is 20 for each class of the whole order."""

    memory: NonNegativeInt | None = None
    memory_per_class: NonNegativeInt | None = None
    selection: Literal["random", "herding"] = "random"

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.memory is not None and self.memory_per_class is not None:
            raise ValueError("give memory or memory_per_class, not both.")
        return self

    def quota(self, seen: int, total: int) -> int:
        """The images that each class keeps once `seen` of `total` classes have arrived."""
        if self.memory_per_class is not None:
            return self.memory_per_class
        return (DEFAULT_PER_CLASS * total if self.memory is None else self.memory) // seen

    def require(self, method: str, per_class: int, classes: int, total: int) -> None:
        if classes and self.quota(classes, total) < per_class:
            raise InputError(
                f"The memory is too small: {method} needs {per_class} of each of {classes} "
                f"classes. The minimum is --memory {per_class * classes}, or "
                f"--set memory_per_class={per_class}."
            )


def updated_memory(recipe: MemoryRecipe, memory: Sequence[Tensor], phase: Phase) -> list[Tensor]:
    """Old classes keep a prefix of what they had, and new ones choose theirs."""
    quota = recipe.quota(phase.seen, phase.total)
    chosen = [select(recipe, rows, quota, phase) for rows in phase.new_rows]
    return [*(rows[:quota] for rows in memory), *chosen]


def select(recipe: MemoryRecipe, rows: Tensor, count: int, phase: Phase) -> Tensor:
    """At most `count` of one class's rows, the best first."""
    if recipe.selection == "herding" and count:
        return rows[herd(phase.unit_features(rows).cpu(), count)]
    return rows[torch.randperm(len(rows))[:count]]


def herd(features: Tensor, count: int) -> Tensor:
    """Step k adds the unused row that brings the mean of the chosen closest to the mean of all.

    That is iCaRL's Algorithm 4: argmin over x of |mean - (x + sum of the chosen) / k|.
    """
    features = features.double()
    mean, squares = features.mean(0), features.square().sum(1)
    chosen: list[int] = []
    for k in range(1, min(count, len(features)) + 1):
        wanted = k * mean - features[chosen].sum(0)
        errors = squares - 2 * features @ wanted
        errors[chosen] = torch.inf
        chosen.append(int(errors.argmin()))
    return torch.tensor(chosen, dtype=torch.int64)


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
    """Replay with distillation and no bias correction: the base of He et al.'s six methods.

        L = CE(z, y) + KD,    KD = -sum over old classes of softmax(z' / T) * log softmax(z / T)

    on the new images and the exemplars, where z' is the last phase's corrected output. With
    `mix_losses` it is (1 - lam) CE + lam KD, where lam = old classes / seen classes.
    """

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


class Finetune(Method):
    """Fine-tuning: cross-entropy on the new classes alone. The lower reference."""

    name = "finetune"
    _later_phases_bear_bfloat16 = True

    def train_phase(self, phase: Phase) -> None:
        phase.fit(self.loss, phase.rows, _shared_as="cross-entropy")


class Joint(Method):
    """Joint training: cross-entropy on every image seen so far. The upper reference."""

    name = "joint"
    _later_phases_bear_bfloat16 = True

    def train_phase(self, phase: Phase) -> None:
        phase.fit(self.loss, phase.rows, _shared_as="cross-entropy")

    def after_phase(self, phase: Phase) -> None:
        self.memory = [*self.memory, *phase.new_rows]
