"""What EWC-E and MAS-E share: a penalty on moving the weights that mattered in the last phase.

L = triplet + (g / 2) * sum over weights of importance * (weight - previous weight)^2
"""

from typing import cast

import torch
from torch import Tensor

from ...training.feed import Batch
from ..method import Method
from ..phase import Phase
from .embedding import EmbeddingMethod, class_batches


class ImportanceMethod(EmbeddingMethod):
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
