"""Real Avalanche and Continuum serve our phases. Run with `make test-peers`."""

import re

import numpy as np
import pytest

from classorder import Order, export_order, make_order
from classorder.datasets.catalog import load_manifest

pytestmark = pytest.mark.peers

CLASSES = load_manifest("cifar25").classes
LABELS = np.tile(np.arange(25), 2)
IMAGES = np.broadcast_to(LABELS[:, None, None, None], (50, 4, 4, 3)).astype(np.uint8)


@pytest.fixture
def order():
    order = make_order("random", "cifar25", phases="11,1,8,5")
    assert order.ids() != np.argsort(order.ids()).tolist()
    return order


def run_export(order, to, **names):
    """Run the exported text, with the call that its last comment shows."""
    *_, call = re.findall(r"(?:^#.*\n)+", text := export_order(order, to), re.MULTILINE)
    exec(text + re.sub(r"(?m)^# ", "", call), names)
    return names


def shown(pixels):
    return {CLASSES[int(pixel)] for pixel in pixels}


@pytest.mark.parametrize("phases", [4, 3], ids=["all classes", "a subset"])
def test_avalanche(order, phases):
    import torch
    from avalanche.benchmarks import nc_benchmark

    order = Order(order.phases[:phases], order.dataset)
    data = torch.utils.data.TensorDataset(torch.tensor(IMAGES), torch.tensor(LABELS))
    data.targets = LABELS.tolist()
    names = run_export(order, "avalanche", nc_benchmark=nc_benchmark, train=data, test=data)
    for stream in (names["benchmark"].train_stream, names["benchmark"].test_stream):
        served = [shown(sample[0].max() for sample in phase.dataset) for phase in stream]
        assert served == [set(phase) for phase in order.phases]


def test_continuum(order):
    from continuum import ClassIncremental
    from continuum.datasets import InMemoryDataset

    data = InMemoryDataset(IMAGES, LABELS)
    names = run_export(order, "continuum", ClassIncremental=ClassIncremental, dataset=data)
    served = [
        shown((task[index][0].max() * 255).round() for index in range(len(task)))
        for task in names["scenario"]
    ]
    assert served == [set(phase) for phase in order.phases]
