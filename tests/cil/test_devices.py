"""Every method away from the CPU: a step on meta tensors, and gradients and runs on CUDA."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from toys import SMALL, brief, colours, order_of, start

from classorder import load_model, run_order
from classorder.cil import phase as phase_module
from classorder.cil.registry import METHODS
from classorder.training.augment import Transform
from classorder.training.device import tune_for_training
from classorder.training.feed import Batch, Feed
from classorder.training.fit import make_optimizer, set_training_mode, step

CASES = [
    *((name, {}) for name in METHODS),
    ("icarl", {"loss": "sigmoid"}),
    (
        "eeil",
        {"gradient_noise": 0.1, "distill_new": True, "distill_per_phase": True, "jitter": 0.2},
    ),
    ("wa", {"clip_weights": True, "crop_area": 0.08}),
    ("spb", {"triplet_weight": 1, "extra_views": "strong"}),
    ("spb-i", {"learner": "contrastive"}),
    ("topic", {"anchor": "variance"}),
]
ORDER = order_of("ab", "cd")


class OnDeviceOnly(TorchDispatchMode):
    """Fails on any host tensor, to or from an operation, but the optimiser's 0-d step counts."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        for value in tree_leaves((args, kwargs, result)):
            if isinstance(value, torch.Tensor) and value.ndim:
                assert value.is_meta, f"{operation} touches the host"
        return result


def second_phase(tmp_path, name, settings):
    method, phase = start(tmp_path, name, colours(noise=60), ORDER, 2, **brief(name) | settings)
    method.before_phase(phase)
    return method, phase


def move(method, phase, device):
    device, cpu_feed = torch.device(device), phase._feed
    tune_for_training(device)
    for model in (method, phase.previous):
        model.to(device)
        for name, value in vars(model).items():
            if name in ("state", "anchor_images"):
                vars(model)[name] = tree_map_only(torch.Tensor, lambda t: t.to(device), value)
    transform = Transform(method.recipe, device, flip=True)
    phase._feed = Feed(cpu_feed.split, transform, device, cpu_feed.labels)


def steps_on_meta(monkeypatch, method, phase):
    """A meta tensor has no values, so reading one back raises, as does a data-dependent shape."""
    losses = []

    def one_step(model, loss, feed, rows, schedule, *, hooks, **_):
        optimizer = make_optimizer(model, schedule, feed.device)
        set_training_mode(model, schedule.freeze_bn)
        batches = feed.batches(2 * hooks.sampler(rows, schedule.batch_size), augment=True)
        next(batches)  # an epoch's row numbers go to the device once, before its first step
        with OnDeviceOnly():
            losses.append(step(loss, next(batches), optimizer, hooks, 0))

    move(method, phase, "meta")
    monkeypatch.setattr(phase_module, "fit", one_step)
    method.train_phase(phase)
    return losses


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_no_step_mixes_devices_or_waits_for_one(tmp_path, monkeypatch, name, settings):
    losses = steps_on_meta(monkeypatch, *second_phase(tmp_path, name, settings))
    assert len(losses) == (2 if name in ("eeil", "lsil") else 1)
    assert all(loss.is_meta for loss in losses)


@pytest.mark.parametrize(
    "fault",
    [
        lambda loss, batch: loss * loss.item(),
        lambda loss, batch: loss + torch.ones(2).to(loss.device).sum(),
        lambda loss, batch: loss + batch.inputs[batch.labels > 2].sum(),
    ],
)
def test_the_meta_check_catches_a_fault(tmp_path, monkeypatch, fault):
    method, phase = second_phase(tmp_path, "wa", {})
    sound = method.loss
    method.loss = lambda batch, phase: fault(sound(batch, phase), batch)
    with pytest.raises((AssertionError, RuntimeError)):
        steps_on_meta(monkeypatch, method, phase)


needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def flat(tensors):
    return torch.cat([tensor.detach().cpu().flatten() for tensor in tensors])


def assert_near(found, expected, tolerance):
    """Relative to each vector's own length, so that a small one cannot hide in the tolerance."""
    assert len(found) == len(expected) > 0
    for one, other in zip(found, expected, strict=True):
        assert other.norm() > 0
        assert (one - other).norm() <= tolerance * other.norm()


def gradients(tmp_path, monkeypatch, name, device, fault=None):
    """Those of each stage of phase 2, with the weights moved so that every penalty counts."""
    method, phase = second_phase(tmp_path, name, {})
    with torch.no_grad():
        for parameter in method.parameters():
            parameter += 0.01 * torch.randn_like(parameter)
    inputs, found = torch.randn(8, 3, 8, 8), []
    if fault:
        fault(phase)

    def one_gradient(model, loss, feed, rows, schedule, **_):
        set_training_mode(model, schedule.freeze_bn)
        model.zero_grad()
        loss(Batch(inputs.to(device), torch.tensor([2, 3] * 4, device=device))).backward()
        found.append(flat(p.grad for p in model.parameters() if p.grad is not None))

    move(method, phase, device)
    with monkeypatch.context() as patch:
        patch.setattr(phase_module, "fit", one_gradient)
        method.train_phase(phase)
    return found


def changes(out, name, device, **settings):
    """What phases 2 and 3 add to the weights. Nothing is drawn from the device's generator."""
    steady = {"padding": 0, "flip": False, "optimizer": "sgd", "later_optimizer": "sgd"}
    settings = SMALL | brief(name) | steady | {"precision": "float32"} | settings
    order, data = order_of("ab", "cd", "ef"), colours("abcdef", 16, noise=120)
    run_order(order, dataset=data, method=name, settings=settings, device=device, out=out)
    models = [load_model(out, phase=number, device="cpu").method for number in (1, 2, 3)]
    return list(torch.stack([flat(model.parameters()) for model in models]).diff(dim=0))


@pytest.mark.parametrize("name", ["wa", "spb"])
def test_the_gradient_check_catches_a_wrong_teacher(tmp_path, monkeypatch, name):
    sound = gradients(tmp_path, monkeypatch, name, "cpu")
    assert_near(gradients(tmp_path, monkeypatch, name, "cpu"), sound, 1e-3)
    faulty = gradients(tmp_path, monkeypatch, name, "cpu", lambda phase: phase.previous.train())
    with pytest.raises(AssertionError):
        assert_near(faulty, sound, 1e-3)


def test_the_run_check_allows_rounding_and_catches_a_fault_in_later_phases(tmp_path):
    sound = changes(tmp_path / "sound", "spb", "cpu")
    rounded = changes(tmp_path / "rounded", "spb", "cpu", std=(58.40001, 57.1, 57.4))
    assert_near(rounded, sound, 0.05)
    with pytest.raises(AssertionError):
        assert_near(changes(tmp_path / "faulty", "spb", "cpu", freeze_bn=False), sound, 0.05)


@needs_cuda
@pytest.mark.gpu
@pytest.mark.parametrize("name", METHODS)
def test_gradients_on_cuda_are_the_cpus(tmp_path, monkeypatch, name):
    expected = gradients(tmp_path, monkeypatch, name, "cpu")
    assert_near(gradients(tmp_path, monkeypatch, name, "cuda"), expected, 1e-3)


@needs_cuda
@pytest.mark.gpu
@pytest.mark.parametrize("name", METHODS)
def test_later_phases_on_cuda_are_the_cpus(tmp_path, name):
    expected = changes(tmp_path / "cpu", name, "cpu")
    assert_near(changes(tmp_path / "cuda", name, "cuda"), expected, 0.05)


@needs_cuda
@pytest.mark.gpu
@pytest.mark.parametrize("compile", [False, True, "graphs"])
def test_every_phase_learns_on_cuda_at_its_default_precision(compile):
    settings = SMALL | {"epochs": 15, "compile": compile}
    order, data = order_of("ab", "cd", "ef"), colours("abcdef", 32)
    result = run_order(order, dataset=data, method="icarl", settings=settings, device="cuda")
    for phase in result.phases:
        assert (phase.device, phase.compiled) == (torch.cuda.get_device_name(), bool(compile))
        assert phase.accuracy == 100
