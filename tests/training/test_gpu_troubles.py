"""What goes wrong on a GPU or a cluster, staged on the CPU."""

import copy
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import torch
from torch import nn
from toys import SMALL, colours, numbers, order_of, vectors

from classorder import InputError, run_order
from classorder.progress import warn_once
from classorder.training import acceleration, fit
from classorder.training.acceleration import Acceleration, accelerated, run_layers
from classorder.training.augment import Transform
from classorder.training.device import choose_device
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

    monkeypatch.setattr(acceleration, "_compiler_failed", Event())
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

    if failing == "bw_compiler" and torch.__version__ < "2.10":
        pytest.skip("this torch compiles the backward pass only when it runs")

    def fail(graph, inputs):
        raise RuntimeError("Python.h: No such file or directory")

    compilers = {"fw_compiler": lambda graph, inputs: graph, failing: fail}
    compile_with(aot_autograd(**compilers))
    layers, inputs = nn.Linear(2, 1), torch.ones(3, 2)
    with accelerated(Acceleration(compiled=True)):
        run_layers(layers, inputs).sum().backward()
    assert layers.weight.grad.tolist() == [[3, 3]]
    assert run(compile=True).confusion == run(compile=False).confusion
    assert caplog.text.count("Compilation failed") == 1
    assert "Python.h" in caplog.text


def test_a_fault_of_the_network_is_not_blamed_on_the_compiler(compile_with, caplog):
    compile_with("eager")
    with accelerated(Acceleration(compiled=True)), pytest.raises(RuntimeError, match="shapes"):
        run_layers(nn.Linear(2, 1), torch.ones(3, 5))
    assert "Compilation failed" not in caplog.text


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


@pytest.fixture
def memory_for(monkeypatch):
    """Limits the backbone's batches, and returns the sizes of those that it was tested on."""

    def limit(testing, training=1000):
        sizes, call = [], acceleration._call

        def limited(layers, inputs):
            if len(inputs) > (training if torch.is_grad_enabled() else testing):
                raise torch.OutOfMemoryError("CUDA out of memory")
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
def test_memory_that_cannot_suffice_gets_a_remedy(memory_for, limits, message):
    memory_for(*limits)
    with pytest.raises(InputError, match=f"{message}.*--workers"):
        run()
