"""Make the guides and the stored orders in standard/, from training images alone.

    python data_manifests/rebuild_standard.py DATA WORK

DATA holds CIFAR-100. WORK keeps each network's guide, and receives the files. Another machine
rounds differently and may give other orders, so the released files are never replaced: a new
guide gets a new version.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from classorder.datasets.catalog import load_manifest
from classorder.datasets.dataset import Dataset, Split
from classorder.datasets.load import load_dataset
from classorder.features.backbone import BLOCK, FrozenBackbone
from classorder.features.proxies import held_out_logits
from classorder.files import header, write_json
from classorder.orders.constraints.space import OrderSpace
from classorder.orders.families import GUIDED
from classorder.orders.objectives import Ints
from classorder.orders.phases import PhaseOptions, sizes_text
from classorder.surrogate.guide import Guide
from classorder.surrogate.guide_sources import VERSIONS, nearest_mean_guide
from classorder.training.recipe import Recipe, load_recipe

CPU = torch.device("cpu")
PROTOCOLS = {
    "cifar100": [(5, None), (10, None), (20, None), (2, 50), (5, 50), (10, 50)],
    "cifar25": [(5, None)],
    "digits": [(2, None)],
}


def first_rows(data: Dataset, count: int) -> list[Ints]:
    return [np.flatnonzero(data.train.labels == c)[:count] for c in range(len(data.classes))]


def by_proxy(data: Dataset, images: int) -> Guide:
    recipe = load_recipe("quick", {"epochs": 8, "precision": "float32"}, kind=Recipe)
    logits = held_out_logits(data, recipe, first_rows(data, images), CPU, seed=0)
    return Guide.of("proxy", data.classes, logits)


def by_backbone(data: Dataset, images: int, name: str, pixels: int) -> Guide:
    embed, _ = FrozenBackbone.named(name, pixels).start(CPU)
    rows = np.concatenate(first_rows(data, images))
    blocks = np.array_split(rows, len(rows) // BLOCK)
    vectors = np.concatenate([embed(data.train.read(block)) for block in blocks])
    by_class = list(np.arange(len(rows)).reshape(-1, images))
    return nearest_mean_guide(name, data.classes, Split(vectors, data.train.labels[rows]), by_class)


def kept(path: Path, make: Callable[..., Guide], *arguments: object) -> Guide:
    if not path.exists():
        make(*arguments).save(path)
    return Guide.load(path)


def cifar100_guide(root: Path, work: Path) -> Guide:
    """A network from scratch, a pretrained convolutional one and a transformer, weighing alike."""
    data = load_dataset("cifar100", root)
    proxy = kept(work / "g-proxy.npz", by_proxy, data, 192)
    resnet = kept(work / "g-resnet.npz", by_backbone, data, 192, "resnet18.a1_in1k", 64)
    dino = kept(work / "g-dino.npz", by_backbone, data, 64, "facebook/dinov2-small", 112)
    members = zip(proxy.rivals, resnet.rivals, *[dino.rivals] * 3, strict=True)
    return Guide("cifar100", data.classes, [np.concatenate(images) for images in members])


def digits_guide(work: Path) -> Guide:
    """The proxy hardly errs on the digits, so nearest mean on their pixels joins it."""
    data = load_dataset("digits")
    proxy = kept(work / "g-digits.npz", by_proxy, data, 192)
    pixels = Split(data.train.inputs.reshape(len(data.train.labels), -1), data.train.labels)
    nearest = nearest_mean_guide("pixels", data.classes, pixels, first_rows(data, 192))
    members = zip(proxy.rivals, nearest.rivals, strict=True)
    return Guide("digits", data.classes, [np.concatenate(images) for images in members])


def write(dataset: str, guide: Guide, work: Path) -> None:
    version, classes = VERSIONS[dataset], sorted(load_manifest(dataset).classes)
    guide = Guide(version, guide.classes, guide.rivals).among(classes)
    orders: dict[str, dict[str, object]] = {}
    for per_phase, base in PROTOCOLS[dataset]:
        sizes = PhaseOptions(per_phase, base).sizes(len(classes))
        for family in GUIDED:
            phases = guide.phases(family, OrderSpace(classes, sizes, None))
            orders.setdefault(sizes_text(sizes), {})[family] = {
                "classes": " ".join(name for phase in phases for name in phase),
                "accuracy": round(guide.accuracy(phases), 2),
            }
    stem = version.replace("/", "-")
    guide.save(work / f"{stem}.npz")
    write_json(work / f"{stem}.json", header("standard-orders") | {"orders": orders})


if __name__ == "__main__":
    root, work = map(Path, sys.argv[1:])
    cifar100 = cifar100_guide(root, work)
    write("cifar100", cifar100, work)
    write("cifar25", cifar100, work)
    write("digits", digits_guide(work), work)
