"""SPB (Wu, Gong and Li 2021, Eq. 1 and 2): no exemplars, and reciprocal adaptive weights.

    L = (new / old) L_ce + (old / new) L_em,    L_em = |u - u'|^2

L_ce is the cross-entropy of the cosine classifier, and u and u' are this model's and the previous
model's features, scaled to length 1. The first phase has L_ce alone.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import InputError
from ...training.augment import rotations, view_labels
from ...training.feed import Batch
from ...training.networks import Backbone, BasicBlock, pool
from ...training.recipe import Fraction, Need, Optimizer
from ..method import embedding_drift, masked_mean, triplet
from ..model import CosineHead
from ..phase import Phase
from .cosine import CosineMethod, CosineRecipe

PROJECTION_WIDTH = 128


class SpbFamilyRecipe(CosineRecipe):
    later_optimizer: Optimizer | None = "sgd"
    later_lr: PositiveFloat | None = 1e-3
    later_head_lr: PositiveFloat | None = 1e-2
    later_milestones: tuple[Fraction, ...] | None = (0.6,)
    freeze_bn: bool = True
    weights: Literal["reciprocal", "lucir", "none"] = "reciprocal"
    softmax: Literal["seen", "new"] = "seen"
    triplet_weight: NonNegativeFloat = 0.0
    triplet_margin: NonNegativeFloat = 0.0
    views: Annotated[int, Field(ge=2, le=4)] = 4
    strength: Annotated[float, Field(ge=0, le=2.5)] = 1.0

    def needs(self) -> list[Need]:
        return [
            *super().needs(),
            Need("lucir_weight", "weights=lucir", self.weights == "lucir"),
            Need("triplet_margin", "a triplet_weight", self.triplet_weight > 0),
        ]


class SpbRecipe(SpbFamilyRecipe):
    extra_views: Literal["none", "rotation", "strong"] = "none"
    pretext: Literal["none", "rotation"] = "none"

    def needs(self) -> list[Need]:
        return [
            *super().needs(),
            Need("views", "extra_views", self.extra_views != "none"),
            Need("strength", "extra_views=strong", self.extra_views == "strong"),
        ]


class SpbFamily(CosineMethod):
    """The loss of all three. Views are stacked one after another, the original first."""

    name = "spb"
    recipe_type: ClassVar[type[SpbFamilyRecipe]] = SpbFamilyRecipe
    recipe: SpbFamilyRecipe

    def check(self, counts: Sequence[Sequence[int]], shape: tuple[int, ...]) -> None:
        if self._view_kind() != "none" and len(shape) == 1:
            raise InputError(f"{self.name} transforms images, so it cannot train on embeddings.")

    def loss(self, batch: Batch, phase: Phase) -> Tensor:
        views = self._views(batch.inputs, phase)
        maps = self.backbone.maps(views)
        features = pool(maps)
        class_weight, drift_weight = self._loss_weights(phase)
        loss = class_weight * self._class_loss(features, batch.labels)
        if phase.previous is not None:
            loss = loss + drift_weight * embedding_drift(features, phase.previous.backbone(views))
        if weight := self.recipe.triplet_weight:
            originals, margin = features[: len(batch.labels)], self.recipe.triplet_margin
            loss = loss + weight * triplet(originals, batch.labels, margin, hardest=True)
        return loss + self._instance_loss(maps, features)

    def _view_kind(self) -> str:
        raise NotImplementedError

    def _views(self, inputs: Tensor, phase: Phase) -> Tensor:
        kind, recipe = self._view_kind(), self.recipe
        if kind == "rotation":
            return rotations(inputs, recipe.views)
        if kind == "strong":
            copies = torch.cat([inputs] * (recipe.views - 1))
            return torch.cat([inputs, phase.transform.strong(copies, recipe.strength)])
        return inputs

    def _loss_weights(self, phase: Phase) -> tuple[float, float]:
        if not phase.old or self.recipe.weights == "none":
            return 1.0, 1.0
        if self.recipe.weights == "lucir":
            return 1.0, self._lucir_weight(phase)
        return phase.new / phase.old, phase.old / phase.new

    def _class_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """L_ce on every view in `features`."""
        return self._cross_entropy(self.head, features, labels.repeat(len(features) // len(labels)))

    def _cross_entropy(self, head: CosineHead, features: Tensor, labels: Tensor) -> Tensor:
        first = head.old if self.recipe.softmax == "new" else 0
        return F.cross_entropy(head(features)[:, first:], labels - first)

    def _instance_loss(self, maps: Tensor, features: Tensor) -> Tensor | float:
        return 0.0


class Spb(SpbFamily):
    recipe_type = SpbRecipe
    recipe: SpbRecipe

    def __init__(self, recipe: SpbRecipe, backbone: Backbone, classes: int) -> None:
        super().__init__(recipe, backbone, classes)
        if recipe.pretext == "rotation":
            self.pretext_head = nn.Linear(backbone.width, 4)

    def check(self, counts: Sequence[Sequence[int]], shape: tuple[int, ...]) -> None:
        super().check(counts, shape)
        if self.recipe.pretext != "none" and len(shape) == 1:
            raise InputError("A rotation pretext needs images, not embeddings.")

    def train_phase(self, phase: Phase) -> None:
        recipe = self.recipe
        if recipe.pretext == "rotation" and not phase.old:
            phase.fit(self._pretext_loss, phase.rows)
        is_plain = not phase.old and recipe.extra_views == "none" and not recipe.triplet_weight
        identity = ("cosine cross-entropy", recipe.learn_eta) if is_plain else None
        phase.fit(self.loss, phase.rows, _shared_as=identity)

    def _view_kind(self) -> str:
        return self.recipe.extra_views

    def _pretext_loss(self, batch: Batch, phase: Phase) -> Tensor:
        logits = self.pretext_head(self.backbone(rotations(batch.inputs)))
        return F.cross_entropy(logits, view_labels(4, len(batch.labels), phase.device))


class SpbIRecipe(SpbFamilyRecipe):
    learner: Literal["rotation", "contrastive"] = "rotation"
    class_loss_on: Literal["original", "all"] = "original"
    rotation_head: Literal["map", "unit-map", "mlp"] = "map"
    reset_learner: bool = False
    temperature: PositiveFloat = 0.1

    def needs(self) -> list[Need]:
        return [
            *super().needs(),
            Need("temperature strength", "learner=contrastive", self.learner == "contrastive"),
            Need("rotation_head", "learner=rotation", self.learner == "rotation"),
        ]


class SpbI(SpbFamily):
    """SPB-I (Wu, Gong and Li 2021, Eq. 3 and 4): SPB plus a class-independent learner.

        L = (new / old) L_ce + (old / new) L_em + L_in

    L_ce sees only the original image, while L_em and L_in see all views. L_in, in every phase, is
    the cross-entropy of predicting the view's rotation, or a contrastive loss between strong views.
    """

    name = "spb-i"
    recipe_type = SpbIRecipe
    recipe: SpbIRecipe

    def __init__(self, recipe: SpbIRecipe, backbone: Backbone, classes: int) -> None:
        super().__init__(recipe, backbone, classes)
        self.learner = self._new_learner()

    def check(self, counts: Sequence[Sequence[int]], shape: tuple[int, ...]) -> None:
        super().check(counts, shape)
        if self._reads_maps() and not self.backbone.has_maps:
            raise InputError("This network gives no feature map. Add --set rotation_head=mlp.")

    def before_phase(self, phase: Phase) -> None:
        super().before_phase(phase)
        if phase.old and self.recipe.reset_learner:
            self.learner.load_state_dict(self._new_learner().state_dict())

    def _reads_maps(self) -> bool:
        return self.recipe.learner == "rotation" and self.recipe.rotation_head != "mlp"

    def _new_learner(self) -> nn.Sequential:
        """A body, and then a projection or a cosine classifier of rotations."""
        recipe, width = self.recipe, self.backbone.width
        if recipe.learner == "contrastive":
            body = nn.Sequential(nn.Linear(width, width), nn.ReLU())
            return nn.Sequential(body, nn.Linear(width, PROJECTION_WIDTH))
        if self._reads_maps():
            body = nn.Sequential(BasicBlock(width, width), BasicBlock(width, width, relu=False))
        else:
            body = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        return nn.Sequential(body, CosineHead(width, recipe.views, recipe.eta, recipe.learn_eta))

    def _view_kind(self) -> str:
        return "rotation" if self.recipe.learner == "rotation" else "strong"

    def _class_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        if self.recipe.class_loss_on == "original":
            features = features[: len(labels)]
        return super()._class_loss(features, labels)

    def _instance_loss(self, maps: Tensor, features: Tensor) -> Tensor:
        recipe, (body, last) = self.recipe, self.learner
        inputs = maps if self._reads_maps() else F.normalize(features)
        if self._reads_maps() and recipe.rotation_head == "unit-map":
            inputs = F.normalize(inputs)
        outputs = last(pool(body(inputs)))
        if recipe.learner == "contrastive":
            return contrastive(outputs, recipe.views, recipe.temperature)
        turns = view_labels(recipe.views, len(outputs) // recipe.views, outputs.device)
        return F.cross_entropy(outputs, turns)


def contrastive(projections: Tensor, views: int, temperature: float) -> Tensor:
    """Eq. 3, averaged over ordered pairs of views of one image.

    Each pair's denominator has its own positive and every view of the other images.
    """
    unit = F.normalize(projections)
    similarity = unit @ unit.T / temperature
    row = torch.arange(len(unit), device=unit.device)
    image = row % (len(unit) // views)
    same_image = image[:, None] == image
    negatives = similarity.masked_fill(same_image, -torch.inf).logsumexp(1, keepdim=True)
    return masked_mean(F.softplus(negatives - similarity), same_image & (row[:, None] != row))


class SpbMRecipe(SpbFamilyRecipe):
    classifiers: Literal["separate", "shared"] = "separate"
    combine: Literal["logits", "probabilities"] = "logits"

    def needs(self) -> list[Need]:
        return [
            *super().needs(),
            Need("strength", "spb or spb-i, which have strong views", False),
        ]


class SpbM(SpbFamily):
    """SPB-M (Wu, Gong and Li 2021, Eq. 5): SPB with one cosine classifier for each rotation.

        L = (new / old) L_mp + (old / new) L_em,    L_mp = mean over rotations b of L_ce^b

    Classifier b sees only rotation b, and a test image's predictions are summed over rotations.
    """

    name = "spb-m"
    recipe_type = SpbMRecipe
    recipe: SpbMRecipe

    def __init__(self, recipe: SpbMRecipe, backbone: Backbone, classes: int) -> None:
        super().__init__(recipe, backbone, classes)
        count = recipe.views if recipe.classifiers == "separate" else 1
        self.head = nn.ModuleList(self._new_head(classes) for _ in range(count))

    def before_phase(self, phase: Phase) -> None:
        if not phase.old:
            return
        per_class = [phase.outputs(self._unit_views, rows).mean(0) for rows in phase.new_rows]
        means = torch.stack(per_class, dim=1)  # (views, new classes, width)
        if len(self.head) == 1:
            means = means.mean(0, keepdim=True)
        for head, own in zip(self.head, means, strict=True):
            head.imprint(own, self.recipe.imprint_norm == "unit")

    def logits(self, inputs: Tensor) -> Tensor:
        pairs = self._with_heads(self.backbone(rotations(inputs, self.recipe.views)))
        outputs = torch.stack([head(view) for head, view in pairs])
        return (outputs if self.recipe.combine == "logits" else outputs.softmax(2)).sum(0)

    def _view_kind(self) -> str:
        return "rotation"

    def _class_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        pairs = self._with_heads(features)
        return torch.stack([self._cross_entropy(*pair, labels) for pair in pairs]).mean()

    def _with_heads(self, features: Tensor) -> list[tuple[CosineHead, Tensor]]:
        views = features.chunk(self.recipe.views)
        return [(self.head[turns % len(self.head)], view) for turns, view in enumerate(views)]

    def _unit_views(self, inputs: Tensor) -> Tensor:
        """(n, views, width)"""
        features = F.normalize(self.backbone(rotations(inputs, self.recipe.views)))
        return torch.stack(features.chunk(self.recipe.views), dim=1)
