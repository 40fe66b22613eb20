"""What goes wrong on a GPU or a cluster, staged on the CPU."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from simulated_cuda import simulated_cards
from torch import nn
from toys import SMALL, colours, numbers, order_of, vectors

from classorder import InputError, run_order
from classorder.progress import warn_once
from classorder.training import acceleration, fit
from classorder.training.acceleration import Acceleration, accelerated, run_layers, with_fallback
from classorder.training.augment import Transform
from classorder.training.device import (
    choose_device,
    cuda_is_poisoned,
    failure_message,
    usable_cards,
)
from classorder.training.feed import Feed
from classorder.training.recipe import Recipe

CPU = torch.device("cpu")


def run(method="icarl", **settings):
    options = {"method": method, "settings": SMALL | settings, "device": "cpu"}
    return run_order(order_of("ab", "cd"), dataset=colours(noise=120), **options)


@pytest.fixture
def compile_with(monkeypatch):
    def use(backend):
        torch.compiler.reset()
        call = torch.compile(acceleration._call, backend=backend, dynamic=False)
        monkeypatch.setattr(acceleration, "_compiled_call", lambda cuda_graphs: call)

    monkeypatch.setattr(acceleration, "_failed", set())
    return use


def test_every_thread_has_the_raised_recompile_limit(compile_with):
    graphs, layers = [], nn.ReLU()
    compile_with(lambda graph, inputs: graphs.append(graph) or graph.forward)

    def call_with(sizes):
        with accelerated(Acceleration(compiled=True)):
            for size in sizes:
                run_layers(layers, torch.ones(size))

    call_with([2])
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(call_with, range(3, 14)).result()
    assert len(graphs) == 12


@pytest.mark.parametrize("failing", ["fw_compiler", "bw_compiler"])
def test_a_failed_compilation_goes_on_eagerly_and_says_so_once(compile_with, caplog, failing):
    from torch._dynamo.backends.common import aot_autograd

    def fail(graph, inputs):
        raise RuntimeError("Python.h: No such file or directory")

    compilers = {"fw_compiler": lambda graph, inputs: graph, failing: fail}
    compile_with(aot_autograd(**compilers))
    layers, inputs = nn.Linear(2, 1), torch.ones(3, 2)
    with accelerated(Acceleration(compiled=True)):
        with_fallback(lambda: run_layers(layers, inputs).sum().backward())
    assert layers.weight.grad.tolist() == [[3, 3]]
    assert run(compile=True).confusion == run(compile=False).confusion
    assert caplog.text.count("Compilation failed") == 1
    assert "Python.h" in caplog.text


def test_a_fault_of_the_network_is_not_blamed_on_the_compiler(compile_with, caplog):
    compile_with("eager")
    with accelerated(Acceleration(compiled=True)), pytest.raises(RuntimeError, match="shapes"):
        with_fallback(lambda: run_layers(nn.Linear(2, 1), torch.ones(3, 5)))
    assert "Compilation failed" not in caplog.text


def test_a_backward_pass_that_cannot_be_recorded_gives_up_only_the_graphs(monkeypatch, caplog):
    calls = []

    def fail(gradient):
        raise RuntimeError("operation not permitted when stream is capturing")

    def compiled_call(cuda_graphs):
        def call(layers, inputs):
            calls.append(cuda_graphs)
            outputs = layers(inputs)
            outputs.register_hook(fail if cuda_graphs else lambda gradient: None)
            return outputs

        return call

    def loss(batch):
        return run_layers(layers, torch.ones(3, 2)).sum()

    monkeypatch.setattr(acceleration, "_failed", set())
    monkeypatch.setattr(acceleration, "_compiled_call", compiled_call)
    layers = nn.Linear(2, 1)
    for _ in range(2):
        with accelerated(Acceleration(compiled=True, cuda_graphs=True)):
            fit.step(loss, None, torch.optim.SGD(layers.parameters()), fit.PLAIN, 0)
        assert layers.weight.grad.tolist() == [[3, 3]]
    assert calls == [True, False, False]
    assert caplog.text.count("CUDA graphs failed") == 1


@pytest.mark.parametrize(("compile", "graphs"), [("auto", True), ("graphs", True), (True, False)])
def test_long_training_on_cuda_uses_graphs(monkeypatch, compile, graphs):
    monkeypatch.setattr(acceleration, "_can_compile", lambda device: True)
    recipe = Recipe(compile=compile, precision="float32")
    how = acceleration.choose_acceleration(recipe, torch.device("cuda"), (32, 32, 3), 10**7)
    assert (how.compiled, how.cuda_graphs) == (True, graphs)


@pytest.mark.parametrize("stop", [False, True])
def test_fused_sgd_takes_a_gradient_that_first_comes_after_the_first_step(monkeypatch, stop):
    """The CPU has the fused kernel too. `stop` resumes from an unfused optimiser's snapshot."""
    schedule = Recipe(optimizer="sgd", lr=0.1, epochs=3, nesterov=True).schedule()
    feed = Feed(vectors([[0.0]], 2).train, Transform(Recipe(), CPU, flip=False), CPU)
    monkeypatch.setattr(fit, "SECONDS_BETWEEN_SAVES", 0)

    def trained(**options):
        model = nn.ParameterList([torch.ones(2), torch.ones(2)])

        def loss(batch):
            return model[0].sum() + (model[1].square().sum() if model[0][0] < 1 else 0)

        fit.fit(model, loss, feed, torch.arange(2), schedule, seed=0, description="", **options)
        return list(model)

    snapshots, make = [], fit.make_optimizer
    expected = trained(save=lambda snapshot: snapshots.append(copy.deepcopy(snapshot)))
    monkeypatch.setattr(
        fit, "make_optimizer", lambda *given: make(*given[:2], torch.device("cuda"))
    )
    torch.testing.assert_close(trained(resume=snapshots[0] if stop else None), expected)
    assert expected[1][0] < 1


def test_a_gpu_that_is_listed_but_cannot_start(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    warn_once.cache_clear()
    for name in ("cuda", "cuda:1"):
        with pytest.raises(InputError, match=r"CUDA cannot start.*driver"):
            choose_device(name)
    assert choose_device("cpu") == CPU and not caplog.text
    assert choose_device("auto").type != "cuda"
    assert "CUDA cannot start" in caplog.text


@pytest.mark.parametrize(
    ("built", "cards", "usable", "chosen"),
    [
        ("sm_75 sm_80 sm_120 compute_120", [(7, 0), (6, 1)], [], "cpu"),
        ("sm_75 sm_80 sm_120 compute_120", [(6, 1), (8, 9)], [1], "cuda:1"),
        ("sm_60 sm_70 sm_90a", [(6, 1), (12, 0)], [0], "cuda"),
        ("sm_70 compute_90", [(12, 0), (8, 0)], [0], "cuda"),
        ("gfx90a gfx942", [(9, 0), (9, 4)], [0, 1], "cuda"),
    ],
)
def test_a_card_without_kernels_is_never_chosen(monkeypatch, caplog, built, cards, usable, chosen):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    warn_once.cache_clear()
    with simulated_cards(get_arch_list=built.split, get_device_capability=cards.__getitem__):
        assert (usable_cards(), str(choose_device("auto"))) == (usable, chosen)
        for card in {0, 1} - set(usable):
            with pytest.raises(InputError, match="no kernels"):
                choose_device(f"cuda:{card}")
    assert ("no kernels" in caplog.text) == (not usable)


ASSERT = RuntimeError("CUDA error: device-side assert triggered\nFor debugging, pass")
NO_MEMORY = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
    torch.AcceleratorError("CUDA error: out of memory\nFor debugging, pass"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
]


@pytest.mark.parametrize("error", [None, ASSERT, *NO_MEMORY])
def test_only_a_card_that_fails_every_call_is_poisoned(error):
    def synchronize(device):
        if error and device.index == 1:
            raise error

    assert not cuda_is_poisoned("auto")
    with simulated_cards(is_initialized=lambda: True, synchronize=synchronize):
        assert cuda_is_poisoned("cuda:1") == (error is ASSERT)
        assert not cuda_is_poisoned("cpu")


def test_a_failure_is_told_in_one_line_with_a_remedy_for_memory():
    assert failure_message(ASSERT) == "RuntimeError: CUDA error: device-side assert triggered"
    assert all("--workers" in failure_message(error) for error in NO_MEMORY)


def test_a_search_works_where_numba_has_no_place_for_its_cache():
    """As on a read-only install without a home. Folders are refused, since root may write any."""
    program = """
import os
def refuse(*given, **named): raise PermissionError(13, "Read-only file system")
os.makedirs = refuse
import numpy as np
from classorder.orders.solvers.problem import nearest_neighbours
print(nearest_neighbours(np.array([[0, 2, 1], [2, 0, 3], [1, 3, 0.0]]), 1).ravel())
"""
    found = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True)
    assert found.stdout == "[2 0 0]\n", found.stderr


@pytest.fixture
def memory_for(monkeypatch):
    """Limits the backbone's batches, and returns the sizes of those that it was tested on."""

    def limit(testing, training=1000, error=NO_MEMORY[0]):
        sizes, call = [], acceleration._call

        def limited(layers, inputs):
            if len(inputs) > (training if torch.is_grad_enabled() else testing):
                raise error
            sizes.extend([] if torch.is_grad_enabled() else [len(inputs)])
            return call(layers, inputs)

        monkeypatch.setattr(acceleration, "_call", limited)
        return sizes

    return limit


def test_eval_batch_size_bounds_every_pass_outside_training(memory_for):
    expected, sizes = numbers(run(selection="herding"))["phases"], memory_for(1000)
    assert numbers(run(selection="herding", eval_batch_size=3))["phases"] == expected
    assert max(sizes) == 3


def test_testing_halves_its_batches_until_they_fit(memory_for):
    expected = numbers(run(selection="herding"))["phases"]
    memory_for(3)
    assert numbers(run(selection="herding"))["phases"] == expected


def test_memory_that_runs_out_midway_loses_and_repeats_no_image():
    points = [[[float(row)] for row in range(10)]]
    transform = Transform(Recipe(eval_batch_size=4), CPU, flip=False)
    feed, room = Feed(vectors(points, 10).train, transform, CPU), iter([4, 1, 1, *[4] * 6])

    def identity(inputs):
        if len(inputs) > next(room):
            raise torch.OutOfMemoryError
        return inputs

    assert torch.equal(torch.cat([*feed.outputs(identity, torch.arange(10))]), feed.resident)


@pytest.mark.parametrize(("limits", "message"), [((0,), "even one"), ((99, 8), "batches of 16")])
@pytest.mark.parametrize("error", NO_MEMORY[:2])
def test_memory_that_cannot_suffice_gets_a_remedy(memory_for, limits, message, error):
    memory_for(*limits, error=error)
    with pytest.raises(InputError, match=f"{message}.*--workers"):
        run()
