"""Proxy networks: their pooled last layer is the space in which classes are compared."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..datasets.catalog import load_manifest
from ..datasets.dataset import Dataset, DatasetRef, Split
from ..datasets.load import subset
from ..datasets.names import match_names
from ..progress import log, progress_bar
from ..training.acceleration import choose_acceleration
from ..training.augment import Transform, rotations, view_labels
from ..training.feed import Batch, Feed
from ..training.fit import derive_seed, fit, seeded
from ..training.networks import Backbone, build_backbone
from ..training.recipe import Recipe
from .accumulate import Features

BATCH = 2048


@dataclass(frozen=True)
class Proxy:
    """The features of a data set's two splits."""

    train: Features
    test: Features
    width: int
    embedded: Callable[[], Dataset]  # the data set with features in place of its images
    accuracy: float | None = None  # at the task that it was trained on, in percent
    classify: Callable[[Tensor], Tensor] | None = None  # from features to class logits


class _ProxyNetwork(nn.Module):
    def __init__(self, backbone: Backbone, outputs: int) -> None:
        super().__init__()
        self.backbone, self.head = backbone, nn.Linear(backbone.width, outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(inputs))
        return logits


def train_proxy(
    task: str,
    dataset: Dataset,
    recipe: Recipe,
    *,
    device: torch.device,
    seed: int,
    check_width: Callable[[int], None],
) -> Proxy:
    """Train on all classes at once: `supervised` to name the class, `rotation` to tell by how many
    quarter turns an image was rotated. `check_width` may refuse the network before it is trained.
    """
    shape, rows = dataset.train.inputs.shape[1:], torch.arange(len(dataset.train.labels))
    supervised = task == "supervised"
    with seeded(device, seed, "proxy weights"):
        model = _ProxyNetwork(
            build_backbone(recipe, shape), len(dataset.classes) if supervised else 4
        )
    check_width(model.backbone.width)
    model.to(device)
    transform = Transform(recipe, device, flip=dataset.flip)
    train, test = (Feed(split, transform, device) for split in (dataset.train, dataset.test))

    def loss(batch: Batch) -> Tensor:
        inputs, labels = batch if supervised else _one_rotation_each(batch.inputs)
        return cross_entropy(model(inputs), labels)

    shown = len(rows) * recipe.epochs
    fit(
        model,
        loss,
        train,
        rows,
        recipe.schedule(),
        seed=derive_seed(seed, "proxy training"),
        description=f"Training the {task} proxy",
        acceleration=choose_acceleration(recipe, device, shape, shown),
    )
    model.requires_grad_(False)

    correct, count = torch.zeros((), dtype=torch.int64, device=device), 0
    for batch in test.in_order():
        inputs, labels = batch if supervised else _every_rotation(batch.inputs)
        correct += (model(inputs).argmax(1) == labels).sum()
        count += len(labels)

    def embedded(split: Split) -> Split:
        array, filled = np.empty((len(split.labels), model.backbone.width), np.float32), 0
        with progress_bar("Embedding images", len(array)) as advance:
            features = _features_of(model.backbone, Feed(split, transform, device))
            for batch in features(np.arange(len(array))):
                array[filled : filled + len(batch)] = batch.cpu().numpy()
                filled += len(batch)
                advance(len(batch))
        return Split(array, split.labels)

    return Proxy(
        _features_of(model.backbone, train),
        _features_of(model.backbone, test),
        model.backbone.width,
        lambda: dataset.converted(embedded),
        accuracy=100 * int(correct) / count,
        classify=(lambda features: model.head(features.to(device))) if supervised else None,
    )


def held_out_logits(
    dataset: Dataset,
    recipe: Recipe,
    rows: Sequence[NDArray[np.int64]],
    device: torch.device,
    seed: int,
) -> Iterator[NDArray[np.float32]]:
    """For each class, the supervised proxy's logits of these training rows.

    Two proxies learn from half of every class each, and score the other half: the cost of one.
    """
    labels, wanted = dataset.train.labels, np.concatenate(rows)
    half = np.empty(len(labels), np.int64)
    half[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % 2
    logits = np.empty((len(wanted), len(dataset.classes)), np.float32)
    for scored in np.unique(half[wanted]):
        own = half[wanted] == scored
        train, test = np.flatnonzero(half != scored), wanted[own]
        fold = replace(
            dataset, train=subset(dataset.train, train), test=subset(dataset.train, test)
        )
        proxy = train_proxy(
            "supervised", fold, recipe, device=device, seed=seed, check_width=lambda _: None
        )
        assert proxy.classify
        logits[own] = torch.cat([*map(proxy.classify, proxy.test(np.arange(len(test))))]).cpu()
    return iter(np.split(logits, np.cumsum(list(map(len, rows)))[:-1]))


def as_proxy(embedded: Dataset) -> Proxy:
    """Features that are computed already: a user's own, a backbone's, or a trained proxy's."""

    def in_batches(split: Split) -> Features:
        def features(rows: NDArray[np.int64]) -> Iterator[Tensor]:
            for start in range(0, len(rows), BATCH):
                yield torch.from_numpy(split.read(rows[start : start + BATCH]))

        return features

    train, test = embedded.train, embedded.test
    return Proxy(in_batches(train), in_batches(test), train.inputs.shape[1], lambda: embedded)


def described_by(embedded: Dataset, ref: DatasetRef) -> Dataset:
    """The embeddings with their classes named as the data set `ref` names them."""
    known = load_manifest(ref).classes
    # Only a complete set of ids is trusted: a part could as well be counted from 1.
    are_ids = set(embedded.classes) == {str(label) for label in range(len(known))}
    if are_ids and not any(name.isdecimal() for name in known):
        log.warning("%s: reading its labels as the label ids of %s.", embedded.ref.name, ref.name)
        names = [known[int(label)] for label in embedded.classes]
    else:
        names = match_names(embedded.classes, known, f"{embedded.ref.name}, against {ref.name}")
    return replace(embedded, ref=ref, classes=tuple(names))


def _features_of(network: Callable[[Tensor], Tensor], feed: Feed) -> Features:
    """A frozen network's outputs on unaugmented images, in float32."""

    def features(rows: NDArray[np.int64]) -> Iterator[Tensor]:
        return feed.outputs(network, torch.from_numpy(rows))

    return features


def _every_rotation(inputs: Tensor) -> Batch:
    return Batch(rotations(inputs), view_labels(4, len(inputs), inputs.device))


def _one_rotation_each(inputs: Tensor) -> Batch:
    """A random rotation of each image, so that an epoch costs what a supervised one does."""
    count, device = len(inputs), inputs.device
    turns = torch.randint(4, (count,), device=device)
    turned = rotations(inputs)[turns * count + torch.arange(count, device=device)]
    return Batch(turned.contiguous(memory_format=torch.channels_last), turns)
