"""LUCIR, and what SPB shares with it: a cosine classifier whose new rows are imprinted.

Before a phase, w_c is set along the mean of u over class c's unaugmented images, where u is the
previous model's feature scaled to length 1.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator
from torch import Tensor
from torch.nn import functional as F

from ...progress import log
from ...training.feed import Batch
from ...training.networks import PRETRAINED, Backbone
from ...training.recipe import Need, Recipe
from ..method import Method, embedding_drift, masked_mean
from ..model import CosineHead
from ..phase import Phase
from .replay import MemoryRecipe, updated_memory

# Logits lie within ±eta, so below this the softmax is nearly flat and teaches little.
LOW_ETA = 2.0

HARD_NEGATIVES = 2


class CosineRecipe(Recipe):
    last_relu: bool = False
    eta: PositiveFloat = 1.0
    learn_eta: bool = True
    old_prototypes: Literal["frozen", "trainable"] = "frozen"
    imprint_norm: Literal["old", "unit"] = "old"
    lucir_weight: PositiveFloat = 5.0

    @model_validator(mode="before")
    @classmethod
    def _keep_a_pretrained_relu(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Without the ReLU that they were trained with, all features share one large direction.

        Imprinted rows then point along it, and win on every image.
        """
        pretrained = str(values.get("network")).startswith(PRETRAINED)
        return {"last_relu": pretrained} | values


class CosineMethod(Method):
    name = "cosine"
    recipe_type: ClassVar[type[CosineRecipe]] = CosineRecipe
    recipe: CosineRecipe

    def __init__(self, recipe: CosineRecipe, backbone: Backbone, classes: int) -> None:
        super().__init__(recipe, backbone, classes)
        self.head = self._new_head(classes)

    def before_phase(self, phase: Phase) -> None:
        if phase.old:
            means = torch.stack([phase.unit_features(rows).mean(0) for rows in phase.new_rows])
            self.head.imprint(means, self.recipe.imprint_norm == "unit")

    def after_phase(self, phase: Phase) -> None:
        heads = [head for head in self.head.modules() if isinstance(head, CosineHead)]
        for head in heads:
            head.close_phase()
        # With one class there is nothing to learn, and so no reason for the scale to grow.
        if not phase.old and phase.new > 1 and (eta := heads[0].eta.item()) < LOW_ETA:
            log.warning(
                "The cosine classifier's scale is only %.1f after phase 1, so it has probably "
                "learnt little. A short run has no time to grow it: start higher, with "
                "--set eta=10.",
                eta,
            )

    def logits(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(inputs))
        return logits

    def _new_head(self, classes: int) -> CosineHead:
        recipe = self.recipe
        freeze_old = recipe.old_prototypes == "frozen"
        return CosineHead(self.backbone.width, classes, recipe.eta, recipe.learn_eta, freeze_old)

    def _lucir_weight(self, phase: Phase) -> float:
        """LUCIR's weight on |u - u'|^2: l0 sqrt(old / new) on 1 - cos, which is half of it."""
        return float(self.recipe.lucir_weight * (phase.old / phase.new) ** 0.5 / 2)


class LucirRecipe(CosineRecipe, MemoryRecipe):
    memory_per_class: NonNegativeInt | None = 20
    selection: Literal["random", "herding"] = "herding"
    margin: NonNegativeFloat = 0.5

    def needs(self) -> list[Need]:
        return [
            *super().needs(),
            Need("margin selection", "a memory", 0 not in (self.memory, self.memory_per_class)),
        ]


class Lucir(CosineMethod):
    """LUCIR (Hou et al. 2019): a cosine classifier, feature distillation and margin ranking.

        L = CE + l0 sqrt(old / new) (1 - cos(f, f')) + L_mr

    L_mr is the mean of max(0, margin - cos_true + cos_k) over the exemplars in the batch and their
    two highest-scoring new classes k. Without exemplars (`memory = 0`) it vanishes.
    """

    name = "lucir"
    recipe_type = LucirRecipe
    recipe: LucirRecipe

    def check(self, counts: Sequence[Sequence[int]], shape: tuple[int, ...]) -> None:
        if self.recipe.memory:
            total = sum(len(phase) for phase in counts)
            self.recipe.require(self.name, 1, total, total)

    def train_phase(self, phase: Phase) -> None:
        identity = None if phase.old else ("cosine cross-entropy", self.recipe.learn_eta)
        phase.fit(self.loss, phase.rows, _shared_as=identity)

    def loss(self, batch: Batch, phase: Phase) -> Tensor:
        features = self.backbone(batch.inputs)
        cosines = self.head.cosines(features)
        loss = F.cross_entropy(self.head.eta * cosines, batch.labels)
        if phase.previous is None:
            return loss
        drift = embedding_drift(features, phase.previous.backbone(batch.inputs))
        true = cosines.gather(1, batch.labels[:, None])
        rivals = cosines[:, phase.old :].topk(min(HARD_NEGATIVES, phase.new)).values
        is_exemplar = (batch.labels < phase.old)[:, None]
        ranking = masked_mean((self.recipe.margin - true + rivals).relu(), is_exemplar)
        return loss + self._lucir_weight(phase) * drift + ranking

    def after_phase(self, phase: Phase) -> None:
        super().after_phase(phase)
        self.memory = updated_memory(self.recipe, self.memory, phase)
