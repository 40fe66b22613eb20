from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from toys import SMALL, colours, order_of, vectors

from classorder import InputError, Replay, run_order
from classorder.training import acceleration, feed
from classorder.training.augment import Transform
from classorder.training.device import choose_device
from classorder.training.feed import Feed, shuffled
from classorder.training.fit import Hooks, fit
from classorder.training.networks import build_backbone
from classorder.training.recipe import Recipe

CPU = torch.device("cpu")


def feed_of(data):
    return Feed(data.train, Transform(Recipe(), CPU, flip=True), CPU)


@given(st.integers(1, 70), st.integers(2, 20))
def test_an_epoch_has_every_row_once_and_no_batch_of_one(count, size):
    plan = shuffled(torch.arange(count), size)
    assert min(len(rows) for rows in plan) >= 2
    assert sorted(torch.cat(plan).tolist()) == ([*range(count)] if count > 1 else [0, 0])


def test_streaming_gives_the_resident_batches(monkeypatch):
    def epoch(source):
        torch.manual_seed(0)
        return list(source.batches(shuffled(torch.arange(48), 10), augment=True))

    resident = feed_of(colours())
    monkeypatch.setattr(feed, "RESIDENT_BYTES", 0)
    streamed = feed_of(colours())
    assert resident.resident is not None and streamed.resident is None
    torch.testing.assert_close(epoch(streamed), epoch(resident), rtol=0, atol=0)


def trained(schedule, loss):
    """The backbone's weight and bias and the head's weight, all from 1, after each step."""
    model = nn.ModuleDict({"backbone": nn.Linear(1, 1), "head": nn.Linear(1, 1, bias=False)})
    for parameter in model.parameters():
        nn.init.ones_(parameter)
    history = []
    hooks = Hooks(after_update=lambda: history.append([p.item() for p in model.parameters()]))
    source, rows = feed_of(vectors([[0.0]], 2)), torch.arange(2)

    def total(batch):
        return loss * sum(parameter.sum() for parameter in model.parameters())

    fit(model, total, source, rows, schedule, seed=0, description="", hooks=hooks)
    return torch.tensor(history)


def test_rates_follow_the_milestones_for_the_backbone_and_the_head():
    recipe = Recipe(optimizer="sgd", momentum=0, weight_decay=0, epochs=10, later_lr=1)
    history = trained(replace(recipe.schedule(2), head_lr=2), loss=1)
    rates = -history.diff(dim=0, prepend=torch.ones(1, 3))
    expected = torch.tensor([1] * 7 + [0.1] * 2 + [0.01])
    torch.testing.assert_close(rates, torch.stack([expected, expected, 2 * expected], 1))


@pytest.mark.parametrize(("decay_all", "bias"), [(False, 1), (True, 0.9)])
def test_weight_decay_spares_biases_unless_asked(decay_all, bias):
    recipe = Recipe(optimizer="sgd", lr=1, weight_decay=0.1, epochs=1, decay_all=decay_all)
    assert trained(recipe.schedule(), loss=0)[0].tolist() == pytest.approx([0.9, bias, 0.9])


@pytest.mark.parametrize(
    ("network", "side", "shape", "weights"),
    [
        ("quick", 32, (96, 4, 4), 156_792),
        ("resnet32", 32, (64, 8, 8), 466_256),
        ("resnet18", 64, (512, 2, 2), 11_176_512),  # torchvision's, less its classifier
        ("resnet18-half", 64, (256, 4, 4), 2_807_296),
    ],
)
@pytest.mark.parametrize("last_relu", [True, False])
def test_networks(network, side, shape, weights, last_relu):
    backbone = build_backbone(Recipe(network=network, last_relu=last_relu), (side, side, 3))
    maps = backbone.maps(torch.randn(2, 3, side, side))
    assert maps.shape[1:] == shape and backbone.width == shape[0]
    assert (maps.min() >= 0) == last_relu
    assert sum(parameter.numel() for parameter in backbone.parameters()) == weights


@pytest.mark.parametrize("last_relu", [True, False])
def test_timm_resnets_give_maps_with_or_without_their_last_relu(last_relu):
    pytest.importorskip("timm")
    recipe = Recipe(network="pretrained:resnet18.a1_in1k", last_relu=last_relu)
    backbone = build_backbone(recipe, (64, 64, 3), weights=False)
    nn.init.ones_(backbone.layers.layer4[-1].bn2.weight)  # timm starts this branch at zero
    maps = backbone.maps(torch.randn(2, 3, 64, 64))
    assert maps.shape == (2, 512, 2, 2)
    assert (maps.min() >= 0) == last_relu


@pytest.mark.parametrize(("method", "graphs"), [("wa", 2), ("spb-m", 3)])
def test_new_phases_and_short_batches_compile_nothing_new(monkeypatch, method, graphs):
    """One graph for training, one for the teacher and, for SPB, one with batch norm frozen."""
    compiled = []

    def backend(graph, inputs):
        compiled.append(graph)
        return graph.forward

    torch.compiler.reset()
    call = torch.compile(acceleration._call, backend=backend, dynamic=False)
    monkeypatch.setattr(acceleration, "_compiled_call", lambda cuda_graphs: call)
    order, settings = order_of("ab", "c", "def", "g"), SMALL | {"compile": True}
    run_order(order, dataset=colours("abcdefg", 19), method=method, settings=settings, device="cpu")
    assert len(compiled) == graphs


def test_compilation_is_chosen_only_for_long_training_on_cuda(monkeypatch):
    monkeypatch.setattr(acceleration, "_can_compile", lambda device: True)

    def compiles(device, images):
        recipe, device = Recipe(precision="float32"), torch.device(device)
        return acceleration.choose_acceleration(recipe, device, (32, 32, 3), images).compiled

    assert compiles("cuda", 70 * 50_000)
    assert not compiles("cuda", 10_000)
    assert not compiles("cpu", 70 * 50_000)


@pytest.mark.parametrize(
    ("native", "precision", "used"),
    [(True, "auto", True), (True, "float32", False), (False, "auto", False)],
)
def test_bfloat16_is_for_training_on_hardware_that_has_it(monkeypatch, native, precision, used):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native}, False)
    kinds = set()

    def watched(layers, inputs):
        outputs = layers(inputs)
        kinds.add((layers.training, outputs.dtype))
        return outputs

    monkeypatch.setattr(acceleration, "_call", watched)
    settings = SMALL | {"precision": precision}
    result = run_order(order_of("ab"), dataset=colours("ab"), settings=settings, device="cpu")
    assert result.phases[0].bfloat16 == used
    assert kinds == {(True, torch.bfloat16 if used else torch.float32), (False, torch.float32)}


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "cuda:-1"])
def test_a_wrong_device_is_named(name):
    with pytest.raises(InputError, match=name):
        choose_device(name)


class OwnReplay(Replay):
    pass


@pytest.mark.parametrize(
    ("method", "precision", "later"),
    [
        ("wa", "auto", True),
        ("spb", "auto", False),
        ("lwf-e", "auto", False),
        ("lucir", "auto", False),
        (OwnReplay, "auto", False),
        ("spb", "bfloat16", True),
    ],
)
def test_losses_that_hold_features_still_get_float32(monkeypatch, method, precision, later):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True}, False)
    options = {"dataset": colours("abcd"), "settings": SMALL | {"precision": precision}}
    result = run_order(order_of("ab", "cd"), method=method, device="cpu", **options)
    assert [phase.bfloat16 for phase in result.phases] == [True, later]
