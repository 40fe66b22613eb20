"""Replay with a second stage of training, on a balanced set: EEIL and BiC."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import InputError, some
from ...training.feed import Batch
from ...training.fit import Hooks
from ...training.networks import Backbone
from ...training.recipe import Fraction, Need
from ..method import distillation
from ..phase import Phase
from .replay import Replay, ReplayRecipe, select

# The original divides the noise by (1 + epoch) ** 0.55, and its epoch is 12 passes over the data.
NOISE_DECAY = 0.55
PASSES_PER_EPOCH = 12

HOLD_ONE_IN = 10
SHIFT_PENALTY = 0.1


class EeilRecipe(ReplayRecipe):
    balanced_lr: PositiveFloat = 5e-4
    balanced_epochs: NonNegativeInt = 30
    balanced_milestones: tuple[Fraction, ...] = (1 / 3, 2 / 3)
    distill_per_phase: bool = False
    distill_new: bool = False
    gradient_noise: NonNegativeFloat = 0.0  # the standard deviation in the first epoch

    def needs(self) -> list[Need]:
        return [
            *super().needs(),
            Need("distill_per_phase distill_new", "distill=true", self.distill),
        ]


class Eeil(Replay):
    """End-to-end incremental learning (Castro et al. 2018): replay, then balanced fine-tuning.

    The second stage trains the whole network, at a lower rate, on the exemplars and as many images
    of each new class as an old class keeps. The original also has one KD term for each old phase's
    classes, one for the new classes during the second stage, and noise on the gradients.
    """

    name = "eeil"
    recipe_type = EeilRecipe
    recipe: EeilRecipe

    def train_phase(self, phase: Phase) -> None:
        recipe = self.recipe
        hooks = Hooks(before_update=self._add_noise if recipe.gradient_noise else None)
        is_plain = not (recipe.gradient_noise or (recipe.distill_per_phase and phase.old))
        identity = self._loss_identity(phase) if is_plain else None
        phase.fit(self.loss, phase.rows, hooks=hooks, _shared_as=identity)
        if not phase.old:
            return
        schedule = replace(
            recipe.schedule(phase.number),
            lr=recipe.balanced_lr,
            head_lr=recipe.balanced_lr,
            epochs=recipe.balanced_epochs,
            milestones=recipe.balanced_milestones,
        )
        unbalanced = copy.deepcopy(self).requires_grad_(False)

        def balanced_loss(batch: Batch, phase: Phase) -> Tensor:
            logits = self.head(self.backbone(batch.inputs))
            loss = self._loss_of(logits, batch, phase)
            if not (recipe.distill_new and recipe.distill):
                return loss
            teacher = unbalanced.logits(batch.inputs)[:, phase.old :]
            term = distillation(logits[:, phase.old :], teacher, recipe.temperature)
            return loss + self._loss_weights(phase)[1] * term

        phase.fit(balanced_loss, self._balanced_rows(phase), schedule, hooks)

    def after_phase(self, phase: Phase) -> None:
        self.state["sizes"] = [*self.state.get("sizes", []), phase.new]
        super().after_phase(phase)

    def _balanced_rows(self, phase: Phase) -> Tensor:
        count = max(len(rows) for rows in self.memory)
        new = [select(self.recipe, rows, count, phase) for rows in phase.new_rows]
        return torch.cat([*self.memory, *new])

    def _distillation(self, student: Tensor, teacher: Tensor) -> Tensor:
        sizes = self.state["sizes"] if self.recipe.distill_per_phase else [student.shape[1]]
        pairs = zip(
            student.split_with_sizes(sizes, 1), teacher.split_with_sizes(sizes, 1), strict=True
        )
        return torch.stack([distillation(*pair, self.recipe.temperature) for pair in pairs]).sum()

    def _add_noise(self, epoch: int) -> None:
        deviation = self.recipe.gradient_noise / (1 + epoch // PASSES_PER_EPOCH) ** NOISE_DECAY
        for parameter in self.parameters():
            if parameter.grad is not None:
                parameter.grad.add_(torch.randn_like(parameter.grad), alpha=deviation)


class LsilRecipe(ReplayRecipe):
    mix_losses: bool = True
    bias_lr: PositiveFloat = 0.05
    bias_epochs: NonNegativeInt = 140
    bias_milestones: tuple[Fraction, ...] = (0.5, 5 / 7)
    bias_in_stage_one: bool = True
    bias_updates_bn: bool = True


class Lsil(Replay):
    """Large-scale incremental learning, or BiC (Wu et al. 2019): two parameters undo the bias.

        stage 1:  (1 - lam) CE + lam KD,   on all but a held-out tenth of an old class's exemplars,
                                           and as many images of each new class
        stage 2:  CE + 0.1 b^2 / 2,        over a and b alone, on the held-out images

    where a new class's logit z becomes a z + b. He et al. train a and b in stage 1 too, and let
    batch norm update in stage 2; the original does neither.
    """

    name = "lsil"
    recipe_type = LsilRecipe
    recipe: LsilRecipe

    def __init__(self, recipe: LsilRecipe, backbone: Backbone, classes: int) -> None:
        super().__init__(recipe, backbone, classes)
        self.a = nn.Parameter(torch.ones(()))
        self.b = nn.Parameter(torch.zeros(()))

    def check(self, counts: Sequence[Sequence[int]], shape: tuple[int, ...]) -> None:
        total = sum(len(phase) for phase in counts)
        needs = [(HOLD_ONE_IN, total - len(counts[-1])), (1, total)]
        for per_class, classes in sorted(needs, key=lambda need: -need[0] * need[1]):
            self.recipe.require(self.name, per_class, classes, total)

    def _check_classes(self, phases: Sequence[Mapping[str, int]]) -> None:
        small = [name for phase in phases for name, count in phase.items() if count < 2]
        if small and len(phases) > 1:
            raise InputError(
                "lsil holds images out, so every class needs two training images, and there is "
                f"only one of {some(small)}. Add images, raise --shots, or choose another method."
            )

    def train_phase(self, phase: Phase) -> None:
        if not phase.old:
            super().train_phase(phase)
            return
        nn.init.ones_(self.a)
        nn.init.zeros_(self.b)
        kept, held_out = self._split(phase)
        phase.fit(self.loss, kept)
        # Where small classes make the held-out set uneven, each class still counts equally.
        class_weights = (1 / phase.labels(held_out).bincount()).to(phase.device)

        def bias_loss(batch: Batch, phase: Phase) -> Tensor:
            with torch.no_grad():
                logits = self.head(self.backbone(batch.inputs))
            logits = self._corrected(logits, self.a, self.b)
            penalty = SHIFT_PENALTY * self.b**2 / 2
            return F.cross_entropy(logits, batch.labels, class_weights) + penalty

        schedule = replace(
            self.recipe.schedule(phase.number),
            optimizer="adam",
            head_lr=self.recipe.bias_lr,
            epochs=self.recipe.bias_epochs,
            milestones=self.recipe.bias_milestones,
            weight_decay=0.0,
            freeze_bn=self.recipe.freeze_bn or not self.recipe.bias_updates_bn,
        )
        phase.fit(bias_loss, held_out, schedule)
        self.head.scale[phase.old : phase.seen] = self.a.detach()
        self.head.shift[phase.old : phase.seen] = self.b.detach()

    def loss(self, batch: Batch, phase: Phase) -> Tensor:
        logits = self.head(self.backbone(batch.inputs))
        if phase.old:
            pair = (self.a, self.b) if self.recipe.bias_in_stage_one else (1.0, 0.0)
            logits = self._corrected(logits, *pair)
        return self._loss_of(logits, batch, phase)

    def _corrected(self, logits: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
        """Old classes keep the pair of their own phase, unless the head was reset."""
        old = self.head.old
        return torch.cat([self.head.correct(logits)[:, :old], a * logits[:, old:] + b], dim=1)

    def _split(self, phase: Phase) -> tuple[Tensor, Tensor]:
        exemplars = max(len(rows) for rows in self.memory)
        kept, held_out = [], []
        for rows in [*self.memory, *phase.new_rows]:
            count = max(1, min(exemplars, len(rows)) // HOLD_ONE_IN)
            rows = rows[torch.randperm(len(rows))]
            held_out.append(rows[:count])
            kept.append(rows[count:])
        return torch.cat(kept), torch.cat(held_out)
