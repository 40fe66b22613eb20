"""TOPIC (Tao et al. 2020): few-shot learning that holds a neural gas of anchor images in place.

    L = CE + anchor_weight AL + min_weight d(u, m_j) + max_weight sum_i max(0, margin - d(m_i, m_j))

u is the feature scaled to length 1, which the head reads too, without a bias. j is the node of the
image's class, and i runs over the nodes of other classes linked to j. A node's m is the current
feature of its anchor image. AL is the mean squared change of the old anchors' features or, with
`anchor = "variance"`, the paper's sum of squared changes over each node's variance. The authors did
not release the gas or the min-max loss, so those parts are not checked against their code.

Ours differs from their released script (xyutao/fscil) in these points:

- We take a phase's last epoch, not its best on the test set, and train phase 1 rather than load it.
- Each later class adds an anchor. A node's is its nearest image, not that of its commonest class.
- An anchor's target is its feature at the end of its own phase, so drift cannot add up.
- The min loss pulls towards the anchor's current feature, not towards a learnt centre.
- Old classes' logits pass gradient to the features. There is no saturation or lighting noise.
- Their weight of 0.9 for variances above 0.5 is left out: unit features have none so large.
- Our gas makes one pass at rate 0.02, with alpha = 1 and edges that last 200 steps.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import InputError
from ...training.feed import Batch
from ...training.fit import Hooks
from ...training.recipe import Recipe
from ..method import Method, unit_distances
from ..phase import Phase

ANCHOR_WEIGHTS = {"plain": 350.0, "variance": 0.5}

# The gas: nodes that cover the feature space, linked where they are neighbours.
RATE = 0.02
ALPHA = 1.0
LIFETIME = 200
RANKS_MOVED = 12  # exp(-rank) makes the step of any farther node negligible


class TopicRecipe(Recipe):
    freeze_bn: bool = True
    nodes: PositiveInt = 400
    anchor: Literal["plain", "variance"] = "plain"
    anchor_weight: NonNegativeFloat | None = None  # None: by ANCHOR_WEIGHTS
    min_weight: NonNegativeFloat = 0.3
    max_weight: NonNegativeFloat = 1e-5
    margin: NonNegativeFloat = 0.5
    last_block_only: bool = True


class Topic(Method):
    """`state` holds, for each node, its anchor's row, label and feature, its variance and edges."""

    name = "topic"
    recipe_type = TopicRecipe
    recipe: TopicRecipe

    def check(self, counts: Sequence[Sequence[int]], shape: tuple[int, ...]) -> None:
        if self.recipe.last_block_only:
            self._last_block()

    def before_phase(self, phase: Phase) -> None:
        self.head.weight.detach()[phase.old :].normal_(std=0.001)
        if not phase.old:
            return
        self._add_nodes(phase)
        self.anchor_images = phase.outputs(lambda inputs: inputs, self.state["rows"])
        if self.recipe.last_block_only:
            self.backbone.requires_grad_(False)
            self._last_block().requires_grad_(True)

    def train_phase(self, phase: Phase) -> None:
        if not phase.old:
            super().train_phase(phase)
            return
        old_rows = self.head.weight.detach()[: phase.old]
        frozen = old_rows.clone()

        def restore_old_rows() -> None:
            old_rows.copy_(frozen)

        rows = torch.cat(list(phase.new_rows))
        phase.fit(self.loss, rows, hooks=Hooks(after_update=restore_old_rows))

    def loss(self, batch: Batch, phase: Phase) -> Tensor:
        if not phase.old:
            return F.cross_entropy(self.logits(batch.inputs), batch.labels)
        recipe, state, count = self.recipe, self.state, len(batch.labels)
        both = self.backbone(torch.cat([batch.inputs, self.anchor_images]))
        features, nodes = both[:count], F.normalize(both[count:])
        old = len(nodes) - phase.new
        change = (nodes[:old] - state["features"][:old]).square()
        is_plain = recipe.anchor == "plain"
        anchor: Tensor = change.mean() if is_plain else (change / state["variances"][:old]).sum()

        own = batch.labels - phase.old + old  # the new classes' nodes are last, one a class
        pull = unit_distances(features, nodes).gather(1, own[:, None]).mean()
        linked = state["ages"].index_select(0, own) > 0  # j is its class's only node
        gaps = recipe.margin - unit_distances(nodes.index_select(0, own), nodes)
        push: Tensor = (gaps.relu() * linked).sum(1).mean()
        weight = recipe.anchor_weight
        weight = ANCHOR_WEIGHTS[recipe.anchor] if weight is None else weight
        loss = F.cross_entropy(self._classify(features), batch.labels) + weight * anchor
        return loss + recipe.min_weight * pull + recipe.max_weight * push

    def after_phase(self, phase: Phase) -> None:
        if not phase.old:
            self._add_nodes(phase)
        rows, first_new = self.state["rows"].cpu(), -phase.new if phase.old else 0
        self.state["features"][first_new:] = phase.unit_features(rows[first_new:])
        self.memory = [rows[phase.labels(rows) == label] for label in range(phase.seen)]

    def logits(self, inputs: Tensor) -> Tensor:
        return self._classify(self.backbone(inputs))

    def _last_block(self) -> nn.Module:
        layers: Any = self.backbone.layers
        if isinstance(layers, nn.Identity):  # embeddings: there is nothing to freeze
            return layers
        if not self.backbone.has_maps:
            raise InputError(
                "topic knows the last block only of the built-in networks and timm's ResNets. "
                "Add --set last_block_only=false."
            )
        blocks = getattr(layers, "layer4", layers)
        last: nn.Module = [block for block in blocks if [*block.parameters()]][-1]
        return last

    def _classify(self, features: Tensor) -> Tensor:
        return F.linear(F.normalize(features), self.head.weight[: self.head.seen])

    def _add_nodes(self, phase: Phase) -> None:
        """`nodes` of them in the first phase, and later one for each new class."""
        per_class = [phase.unit_features(rows).cpu() for rows in phase.new_rows]
        features, rows = torch.cat(per_class), torch.cat(list(phase.new_rows))
        state = {key: value.cpu() for key, value in self.state.items()}
        if phase.old:
            fixed, added = len(state["rows"]), torch.stack([part.mean(0) for part in per_class])
            start, ages = torch.cat([state["features"], added]), state["ages"]
        else:
            fixed, added = 0, features[torch.randperm(len(features))[: self.recipe.nodes]]
            start, ages = added, torch.zeros(0, 0, dtype=torch.int64)
        nodes, ages = learn_gas(features, start, F.pad(ages, (0, len(added)) * 2), fixed)
        distances = torch.cdist(nodes[fixed:], features)
        if phase.old:
            labels = torch.arange(phase.old, phase.seen)
            distances[labels[:, None] != phase.labels(rows)] = torch.inf
        nearest = distances.argmin(1)
        grown = {
            "rows": rows[nearest],
            "features": features[nearest],
            "variances": node_variances(features, nodes[fixed:]),
        }
        grown = {key: torch.cat([state[key], new]) if fixed else new for key, new in grown.items()}
        self.state = {key: value.to(phase.device) for key, value in {**grown, "ages": ages}.items()}


def learn_gas(features: Tensor, nodes: Tensor, ages: Tensor, fixed: int) -> tuple[Tensor, Tensor]:
    """One pass over `features` in random order; the first `fixed` nodes do not move.

    The node of rank i = 1, 2, ... by distance moves by RATE exp(-i / ALPHA) (f - m). The two
    nearest get an edge of age 1; the winner's other edges age, and go when past LIFETIME.
    `ages` (nodes, nodes) is 0 where there is no edge.
    """
    nodes, ages = nodes.clone(), ages.clone()
    steps = RATE * torch.exp(-torch.arange(1, min(RANKS_MOVED, len(nodes)) + 1) / ALPHA)
    for feature in features[torch.randperm(len(features))]:
        offsets = feature - nodes
        nearest = offsets.square().sum(1).topk(len(steps), largest=False).indices
        nodes[nearest] += (steps * (nearest >= fixed))[:, None] * offsets[nearest]
        if len(nearest) > 1:
            winner, second = nearest[:2].tolist()
            row = ages[winner] + (ages[winner] > 0)
            row[row > LIFETIME] = 0
            row[second] = 1
            ages[winner], ages[:, winner] = row, row
    return nodes, ages


def node_variances(features: Tensor, nodes: Tensor) -> Tensor:
    """Each node's variance by dimension, over the features nearest to it.

    The variance of all features counts as one more sample, so that none is 0.
    """
    winners = torch.cdist(features, nodes).argmin(1)
    squares = torch.zeros_like(nodes).index_add_(0, winners, (features - nodes[winners]).square())
    counts = winners.bincount(minlength=len(nodes))[:, None]
    return (squares + features.var(0, correction=0) + 1e-8) / (counts + 1)
