"""Real Avalanche and Continuum: our phases, and Avalanche's log. Run with `make test-peers`."""

import re

import numpy as np
import pytest

from classorder import Order, export_order, make_order
from classorder.datasets.catalog import load_manifest
from classorder.results.reading.logged import read_logs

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


def test_avalanches_own_csv_gives_the_accuracies_that_it_measured(tmp_path):
    import torch
    from avalanche.benchmarks import nc_benchmark
    from avalanche.evaluation.metrics import accuracy_metrics, loss_metrics
    from avalanche.logging import CSVLogger
    from avalanche.training import Cumulative
    from avalanche.training.plugins import EvaluationPlugin

    torch.manual_seed(0)
    labels = torch.arange(9).repeat(20)
    data = torch.utils.data.TensorDataset(torch.eye(9)[labels] + torch.randn(180, 9) / 2, labels)
    data.targets = labels.tolist()
    benchmark = nc_benchmark(
        data, data, 3, task_labels=False, seed=0, per_exp_classes={0: 5, 1: 3, 2: 1}
    )
    model, logger = torch.nn.Linear(9, 9), CSVLogger(tmp_path / "cumulative")
    metrics = accuracy_metrics(epoch=True, experience=True), loss_metrics(experience=True)
    strategy = Cumulative(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.5),
        criterion=torch.nn.CrossEntropyLoss(),
        train_mb_size=10,
        eval_mb_size=100,
        evaluator=EvaluationPlugin(*metrics, loggers=[logger]),
    )
    strategy.eval(benchmark.test_stream)
    measured = []
    for count, experience in enumerate(benchmark.train_stream, 1):
        strategy.train(experience)
        strategy.eval(benchmark.test_stream)
        hits = (model(data.tensors[0]).argmax(1) == labels).numpy()
        seen = [one.classes_in_this_experience for one in benchmark.train_stream[:count]]
        measured.append([100 * hits[np.isin(labels, classes)].mean() for classes in seen])
    logger.close()

    (run,) = read_logs([tmp_path]).runs
    assert (run.method, run.order, run.weighs) == ("cumulative", None, "phases")
    for row, wanted in zip(run.outcome.matrix, measured, strict=True):
        assert row == pytest.approx(wanted, abs=0.0051)
    assert run.outcome.accuracy == pytest.approx(list(map(np.mean, measured)), abs=0.0051)
