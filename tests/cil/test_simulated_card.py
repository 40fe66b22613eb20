"""Whole commands on a simulated cuda:1, where a tensor left on the host or on cuda:0 fails."""

import tracemalloc

import numpy as np
import pytest
import torch
from simulated_cuda import MEMORY, NAME, MixedDevices, card_of, memory_of, simulated_cards
from toys import SMALL, brief, colours, order_of

from classorder import Replay, compute_distances, compute_statistics, load_model, run_order
from classorder.cil.registry import METHODS
from classorder.datasets.dataset import Split
from classorder.datasets.store import StoredSplit
from classorder.distances.metrics import METRICS
from classorder.training import feed
from classorder.training.augment import Transform
from classorder.training.recipe import Recipe

CARD = "cuda:1"
DATA, ORDER = colours(counts=6, noise=60), order_of("ab", "cd")
QUICK = SMALL | {"epochs": 1}


def run(method, **options):
    settings = QUICK | brief(method) | options.pop("settings", {})
    if method in ("eeil", "lsil"):
        settings |= dict.fromkeys(brief(method), 1)
    return run_order(ORDER, dataset=DATA, method=method, settings=settings, device=CARD, **options)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_and_predicts(tmp_path, method):
    with simulated_cards():
        result = run(method, out=tmp_path)
        guesses = load_model(tmp_path, device=CARD).predict(DATA.test.inputs)
    right = np.array(guesses) == np.array(DATA.classes)[DATA.test.labels]
    assert 100 * right.mean() == pytest.approx(result.final_accuracy)
    assert [phase.device for phase in result.phases] == [NAME, NAME]


@pytest.mark.parametrize(
    "fault",
    [
        lambda inputs: inputs + torch.ones(8),
        lambda inputs: inputs + torch.ones(8, device="cuda"),
        lambda inputs: torch.ones(4)[torch.zeros(1, dtype=torch.int64, device=inputs.device)],
        lambda inputs: torch.zeros(()).add_(inputs.sum()),
        lambda inputs: inputs.numpy(),
    ],
    ids=["the host", "another card", "an index", "a sum", "numpy"],
)
def test_a_planted_mix_of_devices_fails(fault):
    class Mixing(Replay):
        def loss(self, batch, phase):
            fault(batch.inputs)
            return super().loss(batch, phase)

    with simulated_cards(), pytest.raises(MixedDevices):
        run(Mixing)


@pytest.mark.parametrize("proxy", ["supervised", "rotation"])
def test_each_proxy_and_every_metric(proxy):
    metrics = [name for name, metric in METRICS.items() if metric.reads != "hierarchy"]
    metrics = [name for name in metrics if proxy == "supervised" or name != "confusion"]
    with simulated_cards():
        statistics = compute_statistics(DATA, proxy=proxy, settings=QUICK, dims=8, device=CARD)
        found = [compute_distances(statistics, metric=name, device=CARD) for name in metrics]
    for name, matrix in zip(metrics, found, strict=True):
        expected = compute_distances(statistics, metric=name, device="cpu")
        np.testing.assert_allclose(matrix.distances, expected.distances)


def feed_of(split):
    card = torch.device(CARD)
    return feed.Feed(split, Transform(Recipe(), card, flip=False), card)


def test_a_full_card_is_fed_the_same_batches_from_the_host():
    with simulated_cards():
        resident = run("icarl")
    with simulated_cards(mem_get_info=lambda device: (0, MEMORY)):
        assert feed_of(DATA.train).resident is None
        assert run("icarl").confusion == resident.confusion


def test_host_memory_does_not_grow_with_the_data_on_the_card(tmp_path, monkeypatch):
    """tracemalloc sees numpy's arrays, which are the host's, and no tensors."""
    monkeypatch.setattr(feed, "BLOCK_BYTES", 1 << 20)

    def peak(count):
        file, shape = tmp_path / str(count), (count, 64, 64, 3)
        np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8).tofile(file)
        split = StoredSplit(np.memmap(file, shape=shape), np.zeros(count, np.int64), file)
        with simulated_cards():
            tracemalloc.start()
            resident = feed_of(split).resident
            _, most = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        assert card_of(resident) == 1 and np.array_equal(resident, split.inputs)
        return most

    peak(1)
    assert peak(2000) < 1.1 * peak(200) < 3 << 20


def test_workers_that_start_together_leave_the_card_room_to_train():
    """Each of four looks at the empty card before any has taken its fifth."""
    split, feeds, waiting = Split(np.zeros((10, 100), np.float32), np.arange(10)), [], [1, 2, 3]
    total = 5 * split.inputs.nbytes

    def memory(device):
        free = memory_of(device)[0] - MEMORY + total
        if waiting:
            waiting.pop()
            feeds.append(feed_of(split))
        return free, total

    with simulated_cards(mem_get_info=memory):
        feeds.append(feed_of(split))
    assert sum(each.resident is not None for each in feeds) == 1 and len(feeds) == 4
