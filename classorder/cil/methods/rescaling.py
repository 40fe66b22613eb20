"""Replay whose logits are rescaled after each phase, with no further training."""

from typing import Literal

import torch
from torch import Tensor

from ...training.fit import Hooks
from ...training.networks import Backbone
from ..phase import Phase
from .replay import Replay, ReplayRecipe


class PostScaling(Replay):
    """Post-scaling (He, Wang and Chen): replay, with the training set's class prior divided out.

        z_c + log((1 / N) / pi_c)

    N counts the seen classes, and pi_c is class c's share of the new images and the exemplars.
    """

    name = "post-scaling"

    def after_phase(self, phase: Phase) -> None:
        if phase.old:
            prior = phase.labels(phase.rows).bincount() / len(phase.rows)
            self.head.shift[: phase.seen] = -(phase.seen * prior).log()
        super().after_phase(phase)


class WaRecipe(ReplayRecipe):
    mix_losses: bool = True
    align_bias: bool = True
    clip_weights: bool = False


class WeightAligning(Replay):
    """Weight aligning (Zhao et al. 2020): replay, with the new rows shrunk to the old rows' norm.

    L = (1 - lam) CE + lam KD,    g = mean |w_old| / mean |w_new|,    w_new <- g w_new
    """

    name = "wa"
    recipe_type = WaRecipe
    recipe: WaRecipe

    def train_phase(self, phase: Phase) -> None:
        if self.recipe.clip_weights:
            phase.fit(self.loss, phase.rows, hooks=Hooks(after_update=self._clip))
        else:
            super().train_phase(phase)

    @torch.no_grad()
    def after_phase(self, phase: Phase) -> None:
        if phase.old:
            norms, new = self.head.weight.norm(dim=1), slice(phase.old, phase.seen)
            ratio = norms[: phase.old].mean() / norms[new].mean()
            self.head.weight[new] *= ratio
            if self.recipe.align_bias:
                self.head.bias[new] *= ratio
        super().after_phase(phase)

    def _clip(self) -> None:
        self.head.weight.detach().clamp_(min=0)


class Il2mRecipe(ReplayRecipe):
    distill: bool = False
    rectify: Literal["always", "if-new"] = "always"


class Il2m(Replay):
    """IL2M (Belouadah and Popescu 2019): replay without distillation, and rectified old logits.

        z_c * (mu_first(c) / mu_now(c)) * (confidence(now) / confidence(c's phase))

    mu(c) is the mean logit c on class c's training images: when c was new, and on its exemplars
    now. A phase's confidence is the mean top logit on its new images. He et al. rectify every test
    image; the original, only those first predicted as a new class.
    """

    name = "il2m"
    recipe_type = Il2mRecipe
    recipe: Il2mRecipe
    first_mean: Tensor
    first_confidence: Tensor
    factor: Tensor

    def __init__(self, recipe: Il2mRecipe, backbone: Backbone, classes: int) -> None:
        super().__init__(recipe, backbone, classes)
        for name in ("first_mean", "first_confidence", "factor"):
            self.register_buffer(name, torch.ones(classes))

    def after_phase(self, phase: Phase) -> None:
        old, seen = phase.old, phase.seen
        means, top_logits = [], []
        for label, rows in enumerate([*self.memory, *phase.new_rows]):
            logits = phase.outputs(self.logits, rows)
            means.append(logits[:, label].mean())
            top_logits.append(logits.amax(1))
        mean, confidence = torch.stack(means), torch.cat(top_logits[old:]).mean()
        self.first_mean[old:seen], self.first_confidence[old:seen] = mean[old:], confidence

        above, below = self.first_mean[:old], self.first_confidence[:old]
        # A ratio of logits means nothing unless all four are positive; such a class stays as is.
        is_usable = (above > 0) & (mean[:old] > 0) & (confidence > 0) & (below > 0)
        self.factor[:old] = torch.where(is_usable, above / mean[:old] * confidence / below, 1)
        super().after_phase(phase)

    def predict(self, inputs: Tensor) -> Tensor:
        logits = self.logits(inputs)
        rectified = logits * self.factor[: self.head.seen]
        if self.recipe.rectify == "always":
            return rectified
        return torch.where(logits.argmax(1, keepdim=True) >= self.head.old, rectified, logits)
