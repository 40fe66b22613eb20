"""The embedding methods (Yu et al. 2020): a triplet loss and stored class means.

A linear layer on the backbone gives the embedding, and u is it scaled to length 1. Every phase
minimises the triplet loss plus the method's penalty, on the recipe's `later_` schedule. The first
phase starts by training the backbone as a plain classifier. A test image gets the class whose
mean of u, stored when the class was new, is nearest.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal, cast

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import InputError
from ...training.feed import Batch
from ...training.fit import Hooks
from ...training.networks import Backbone
from ...training.recipe import BatchSize, Need, Optimizer, Recipe, Schedule
from ..method import Method, embedding_drift, triplet
from ..phase import Phase

IMAGES_PER_CLASS = 8


class EmbeddingRecipe(Recipe):
    later_optimizer: Optimizer | None = "adam"
    later_lr: PositiveFloat | None = 1e-6
    later_batch_size: BatchSize | None = 32
    later_weight_decay: NonNegativeFloat | None = 2e-4
    freeze_bn: bool = True
    pretrain: bool = True
    embedding_width: PositiveInt = 512
    triplet_margin: NonNegativeFloat = 0.0
    mining: Literal["none", "hard"] = "none"
    penalty_weight: NonNegativeFloat = 1.0

    def needs(self) -> list[Need]:
        keys = [
            key
            for key in Schedule.__annotations__
            if getattr(self, f"later_{key}", None) is not None
        ]
        condition = "pretrain=true. The triplet loss follows the later_ keys"
        return [*super().needs(), Need(" ".join(keys), condition, self.pretrain)]


class EmbeddingMethod(Method):
    name = "embedding"
    recipe_type: ClassVar[type[EmbeddingRecipe]] = EmbeddingRecipe
    recipe: EmbeddingRecipe
    means: Tensor

    def __init__(self, recipe: EmbeddingRecipe, backbone: Backbone, classes: int) -> None:
        super().__init__(recipe, backbone, classes)
        self.head.projection = nn.Linear(backbone.width, recipe.embedding_width)
        self.register_buffer("means", torch.zeros(classes, recipe.embedding_width))

    def check(self, counts: Sequence[Sequence[int]], shape: tuple[int, ...]) -> None:
        size = self.recipe.schedule(2).batch_size
        if size % IMAGES_PER_CLASS or size < 2 * IMAGES_PER_CLASS:
            raise InputError(
                f"{self.name} takes {IMAGES_PER_CLASS} images of each of two or more classes, so "
                f"later_batch_size cannot be {size}. Use 16, 24, 32 and so on."
            )

    def embed(self, inputs: Tensor) -> Tensor:
        """The embedding before it is scaled to length 1."""
        embedding: Tensor = self.head.projection(self.backbone(inputs))
        return embedding

    def train_phase(self, phase: Phase) -> None:
        recipe = self.recipe
        if recipe.pretrain and not phase.old:
            phase.fit(super().loss, phase.rows, _shared_as="cross-entropy")
        if phase.new == 1:
            return  # there is no negative, so the class only gets its mean
        schedule = recipe.schedule(2)
        if not phase.old:
            schedule = replace(schedule, freeze_bn=False)
        hooks = Hooks(sampler=lambda rows, size: class_batches(phase, size))
        identity = None if phase.old else ("triplet", recipe.triplet_margin, recipe.mining)
        phase.fit(self.loss, phase.rows, schedule, hooks, _shared_as=identity)

    def loss(self, batch: Batch, phase: Phase) -> Tensor:
        embedding = self.embed(batch.inputs)
        loss = self._triplet(embedding, batch.labels)
        if not phase.old:
            return loss
        return loss + self.recipe.penalty_weight / 2 * self._penalty(embedding, batch, phase)

    def after_phase(self, phase: Phase) -> None:
        for label, rows in enumerate(phase.new_rows, phase.old):
            self.means[label] = F.normalize(phase.outputs(self.embed, rows)).mean(0)

    def logits(self, inputs: Tensor) -> Tensor:
        return -torch.cdist(F.normalize(self.embed(inputs)), self.means[: self.head.seen])

    def _triplet(self, embedding: Tensor, labels: Tensor) -> Tensor:
        return triplet(embedding, labels, self.recipe.triplet_margin, self.recipe.mining == "hard")

    def _penalty(self, embedding: Tensor, batch: Batch, phase: Phase) -> Tensor:
        raise NotImplementedError


def class_batches(phase: Phase, batch_size: int) -> list[Tensor]:
    """An epoch's worth of batches, each with eight images of each of a few random classes."""
    classes = min(phase.new, batch_size // IMAGES_PER_CLASS)

    def some_images(rows: Tensor) -> Tensor:
        return rows[torch.randperm(max(len(rows), IMAGES_PER_CLASS))[:IMAGES_PER_CLASS] % len(rows)]

    return [
        torch.cat([some_images(phase.new_rows[c]) for c in torch.randperm(phase.new)[:classes]])
        for _ in range(max(1, len(phase.rows) // (classes * IMAGES_PER_CLASS)))
    ]


class LwfE(EmbeddingMethod):
    """LwF-E (Yu et al. 2020): the embedding is held near the previous model's.

    L = triplet + (g / 2) * sum over the batch of |u - u'|^2,    g = 1
    """

    name = "lwf-e"

    def _penalty(self, embedding: Tensor, batch: Batch, phase: Phase) -> Tensor:
        before = cast(LwfE, phase.previous).embed(batch.inputs)
        return len(embedding) * embedding_drift(embedding, before)


class ImportanceMethod(EmbeddingMethod):
    """What EWC-E and MAS-E share: a penalty on moving the weights that mattered in the last phase.

    L = triplet + (g / 2) * sum over weights of importance * (weight - previous weight)^2
    """

    def after_phase(self, phase: Phase) -> None:
        """Importance is the mean over an epoch's batches of the squared gradient of a signal."""
        super().after_phase(phase)
        if phase.new == 1 and "importance" in self.state:
            return  # no weight has moved
        self.eval()
        weights = dict(self.named_parameters())
        importance = {name: torch.zeros_like(weight) for name, weight in weights.items()}
        plan = class_batches(phase, self.recipe.schedule(2).batch_size)

        def accumulate(batch: Batch) -> None:
            signal = self._signal(self.embed(batch.inputs), batch.labels)
            gradients = torch.autograd.grad(signal, list(weights.values()), allow_unused=True)
            for name, gradient in zip(weights, gradients, strict=True):
                if gradient is not None:  # torch 2.9 cannot materialize a frozen weight's zeros
                    importance[name] += self._importance_of(gradient) / len(plan)

        phase.each_batch(accumulate, plan)
        self.state["importance"] = importance

    def _penalty(self, embedding: Tensor, batch: Batch, phase: Phase) -> Tensor:
        before = dict(cast(Method, phase.previous).named_parameters())
        terms = [
            (self.state["importance"][name] * (weight - before[name]).square()).sum()
            for name, weight in self.named_parameters()
        ]
        return torch.stack(terms).sum()

    def _signal(self, embedding: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def _importance_of(self, gradient: Tensor) -> Tensor:
        return gradient.square()


class EwcRecipe(EmbeddingRecipe):
    penalty_weight: NonNegativeFloat = 1e7


class EwcE(ImportanceMethod):
    """EWC-E (Yu et al. 2020): importance is the squared gradient of the triplet loss; g = 1e7."""

    name = "ewc-e"
    recipe_type = EwcRecipe

    def _signal(self, embedding: Tensor, labels: Tensor) -> Tensor:
        return self._triplet(embedding, labels)


class MasRecipe(EmbeddingRecipe):
    penalty_weight: NonNegativeFloat = 1e6
    importance: Literal["squared", "absolute"] = "squared"


class MasE(ImportanceMethod):
    """MAS-E (Yu et al. 2020): importance comes from the gradient of the embeddings' summed lengths.

    g = 1e6. Yu et al.'s code squares that gradient; MAS proper takes its absolute value.
    """

    name = "mas-e"
    recipe_type: ClassVar[type[MasRecipe]] = MasRecipe
    recipe: MasRecipe

    def _signal(self, embedding: Tensor, labels: Tensor) -> Tensor:
        lengths: Tensor = embedding.norm(dim=1)
        return lengths.sum()

    def _importance_of(self, gradient: Tensor) -> Tensor:
        return gradient.square() if self.recipe.importance == "squared" else gradient.abs()


class SdcRecipe(MasRecipe):
    sigma: PositiveFloat = 0.2


class Sdc(MasE):
    """Semantic drift compensation (Yu et al. 2020) on MAS-E: old means follow the embedding.

        mean += sum_i w_i (u_i - u'_i) / sum_i w_i,    w_i = exp(-|u'_i - mean|^2 / (2 sigma^2))

    over the phase's training images i, with u' from the previous model.
    """

    name = "sdc"
    recipe_type = SdcRecipe
    recipe: SdcRecipe

    def after_phase(self, phase: Phase) -> None:
        if phase.old:
            now = F.normalize(phase.outputs(self.embed, phase.rows))
            before = F.normalize(phase.outputs(cast(Sdc, phase.previous).embed, phase.rows))
            self.means[: phase.old] += drift(
                self.means[: phase.old], before, now, self.recipe.sigma
            )
        super().after_phase(phase)


def drift(means: Tensor, before: Tensor, now: Tensor, sigma: float) -> Tensor:
    # As a softmax, because far from all images every weight would underflow to 0.
    weights = (-torch.cdist(means, before).square() / (2 * sigma**2)).softmax(1)
    return weights @ (now - before)
