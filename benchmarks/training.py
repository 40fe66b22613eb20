"""Training speed beside the usual way to train, in one run.

    python benchmarks/training.py --root DATA [--parts resnet avalanche scaling start-up]

`avalanche` needs the environment of `make test-peers`. For a GPU, see gpu.py.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch
from measuring import OUT, in_own_process, in_turns, peak_megabytes, print_markdown
from PIL import Image
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader
from torchvision import transforms

from classorder import DistanceMatrix, Order, make_order, run_order
from classorder.datasets.dataset import Dataset, DatasetRef, Split
from classorder.datasets.load import load_dataset
from classorder.files import write_json
from classorder.training.acceleration import accelerated, choose_acceleration
from classorder.training.augment import Transform
from classorder.training.device import choose_device, describe_device, has_bfloat16
from classorder.training.feed import Feed
from classorder.training.fit import PLAIN, fit, make_optimizer, step
from classorder.training.networks import NETWORKS, channels_last
from classorder.training.recipe import load_recipe

BATCH = 128
RECIPE = "cifar100-resnet32"
WARM_UP_STEPS = 3


class PilImages(torch.utils.data.Dataset):
    """Images one by one through torchvision's transforms, as FACIL and PyCIL serve them."""

    def __init__(self, images, labels, train=True):
        self.images, self.targets = images, [int(label) for label in labels]
        augment = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
        normalise = [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)]
        self.transform = transforms.Compose(augment * train + normalise)

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, row):
        return self.transform(Image.fromarray(self.images[row])), self.targets[row]


def classifier(network, classes):
    backbone = NETWORKS[network](True)
    model = nn.Sequential()
    model.backbone, model.head = backbone, nn.Linear(backbone.width, classes)
    return model


def usual_classifier(network, classes):
    """The same layers, as they would be written without this library."""
    backbone = NETWORKS[network](True)
    pooling = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(backbone.layers, *pooling, nn.Linear(backbone.width, classes))


def seconds(work, device):
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def loader_speeds(options, workers):
    device, train = choose_device(options.device), load_dataset("cifar100", options.root).train
    torch.backends.cudnn.benchmark = True
    model = usual_classifier("resnet32", 100).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)
    images, pinned = PilImages(np.array(train.inputs), train.labels), device.type == "cuda"
    forked = {"multiprocessing_context": "fork"} if workers else {}
    loader = DataLoader(images, BATCH, True, num_workers=workers, pin_memory=pinned, **forked)

    def train_on(batches, count):
        for inputs, labels in islice(batches, count):
            optimizer.zero_grad()
            F.cross_entropy(model(inputs.to(device)), labels.to(device)).backward()
            optimizer.step()

    def speed():
        batches = iter(loader)
        seconds(lambda: train_on(batches, WARM_UP_STEPS), device)
        return options.steps * BATCH / seconds(lambda: train_on(batches, options.steps), device)

    while True:
        yield {"images/s": speed(), "MB": peak_megabytes()}


def our_speeds(options, settings, barrier=None):
    device, train = choose_device(options.device), load_dataset("cifar100", options.root).train
    recipe = load_recipe(RECIPE, settings)
    model = channels_last(classifier("resnet32", 100).to(device))
    feed = Feed(train, Transform(recipe, device, flip=True), device)
    how = choose_acceleration(recipe, device, (32, 32, 3), 0)
    schedule = replace(recipe.schedule(), epochs=1)
    batch = next(feed.batches([torch.arange(BATCH)], augment=True))
    optimizer = make_optimizer(model, schedule, device)

    def loss(batch):
        return F.cross_entropy(model(batch.inputs), batch.labels)

    def loop(steps):
        rows = torch.arange(steps * BATCH)
        fit(model, loss, feed, rows, schedule, seed=0, description="", acceleration=how)

    def bare_steps():
        model.train()
        for _ in range(options.steps):
            with accelerated(how):
                step(loss, batch, optimizer, PLAIN, 0)

    warm_up = seconds(lambda: loop(WARM_UP_STEPS), device)
    if barrier:
        barrier.wait()
    while True:
        elapsed = seconds(lambda: loop(options.steps), device)
        yield {
            "images/s": options.steps * BATCH / elapsed,
            "MB": peak_megabytes(),
            "of bare steps": seconds(bare_steps, device) / elapsed,
            "warm-up s": warm_up,
        }


def resnet(options):
    """Our loop in each precision and mode, then the DataLoader at its best worker count."""
    precisions = ["bfloat16"] * has_bfloat16(choose_device(options.device)) + ["float32"]
    jobs = {}
    for precision, mode in product(precisions, ("eager", "compiled")):
        settings = {"precision": precision, "compile": mode == "compiled"}
        jobs[f"classorder, {precision}, {mode}"] = our_speeds, options, settings
    counts = [count for count in (0, 1, 2, 4, 8, 16) if count <= os.cpu_count()]
    loaders = {f"DataLoader, {n} workers": (loader_speeds, options, n) for n in counts}
    names = [*jobs, *loaders]
    rows = in_turns([*jobs.values(), *loaders.values()], options.rounds)
    rows = [{"loop": name} | row for name, row in zip(names, rows, strict=True)]
    best = max(rows[len(jobs) :], key=lambda row: row["images/s"])
    return [
        row | {"ratio": row["images/s"] / best["images/s"]} for row in [*rows[: len(jobs)], best]
    ]


# The whole run: cifar25 in five phases, with a memory of 500 and distillation.
def our_run(options):
    order = make_order("even", "cifar25", seed=0)
    settings = {"epochs": options.epochs, "network": options.network, "head": "keep"}
    data, start = load_dataset("cifar25", options.root), time.perf_counter()
    result = run_order(
        order, dataset=data, method="replay", settings=settings, device=options.device
    )
    return {
        "run": "classorder replay",
        "seconds": time.perf_counter() - start,
        "images trained": options.epochs * sum(phase.train_images for phase in result.phases),
        "final %": result.final_accuracy,
        "MB": peak_megabytes(),
    }


def avalanche_run(options):
    from avalanche.benchmarks import nc_benchmark
    from avalanche.evaluation.metrics import accuracy_metrics
    from avalanche.training import Naive
    from avalanche.training.plugins import EvaluationPlugin, LwFPlugin, ReplayPlugin
    from avalanche.training.storage_policy import ClassBalancedBuffer

    data = load_dataset("cifar25", options.root)
    benchmark = nc_benchmark(
        PilImages(np.array(data.train.inputs), data.train.labels),
        PilImages(np.array(data.test.inputs), data.test.labels, train=False),
        5,
        task_labels=False,
        fixed_class_order=make_order("even", "cifar25", seed=0).ids(),
    )
    model, trained = usual_classifier(options.network, 25), []

    def criterion(logits, labels):
        trained.append(len(labels) * model.training)
        return F.cross_entropy(logits, labels)

    # Its default doubles each batch with exemplars. 107 + 21 is our mix: 2,500 new to 500 old.
    memory = ClassBalancedBuffer(500, adaptive_size=True)
    replay = ReplayPlugin(500, batch_size=107, batch_size_mem=21, storage_policy=memory)
    strategy = Naive(
        model=model,
        optimizer=torch.optim.Adam(model.parameters(), 0.005, weight_decay=2e-4),
        criterion=criterion,
        train_mb_size=BATCH,
        train_epochs=options.epochs,
        eval_mb_size=256,
        device=choose_device(options.device),
        plugins=[replay, LwFPlugin(alpha=1, temperature=2)],
        evaluator=EvaluationPlugin(accuracy_metrics(stream=True), loggers=[]),
    )
    start = time.perf_counter()
    for number, experience in enumerate(benchmark.train_stream, 1):
        strategy.train(experience)
        metrics = strategy.eval(benchmark.test_stream[:number])
    return {
        "run": "Avalanche Naive + Replay + LwF",
        "seconds": time.perf_counter() - start,
        "images trained": sum(trained),
        "final %": 100 * next(value for key, value in metrics.items() if "eval_phase" in key),
        "MB": peak_megabytes(),
    }


def avalanche(options):
    rows = [in_own_process(run, options) for run in (our_run, avalanche_run)]
    return [row | {"ratio": rows[1]["seconds"] / row["seconds"]} for row in rows]


def scaled_run(options, classes, images):
    def split(count):
        pixels = np.random.default_rng(0).integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
        return Split(pixels, np.arange(count) % classes)

    names = tuple(f"class{label}" for label in range(classes))
    data = Dataset(DatasetRef(name="noise"), names, split(images), split(images // 5), "noise")
    order = Order(np.reshape(names, (5, -1)).tolist())
    settings = {"epochs": 1, "memory": 400}
    result = run_order(order, dataset=data, settings=settings, device=options.device)
    elapsed = sum(phase.seconds for phase in result.phases)
    return {"classes": classes, "images": images, "seconds": elapsed, "MB": peak_megabytes()}


def scaling(options):
    sizes = (25, 2500), (250, 2500), (25, 25_000)
    return [in_own_process(scaled_run, options, *size) for size in sizes]


def start_up(options):
    with tempfile.TemporaryDirectory() as folder:
        order, points = make_order("random", "cifar100"), np.random.default_rng(0).random(100)
        order.save(Path(folder, "order.json"))
        DistanceMatrix(order.classes, abs(points - points[:, None])).save(
            Path(folder, "distances.npz")
        )

        def best_time(*words):
            command = [sys.executable, "-c", "from classorder.cli.main import app; app()", *words]

            def run():
                subprocess.run(command, cwd=folder, check=True, capture_output=True)

            return min(seconds(run, torch.device("cpu")) for _ in range(3))

        commands = [["--help"], ["score", "order.json"]]
        return [{"command": " ".join(words), "seconds": best_time(*words)} for words in commands]


PARTS = {
    "resnet": resnet,
    "avalanche": avalanche,
    "scaling": scaling,
    "start-up": start_up,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", type=Path, required=True, help="the folder of CIFAR-100")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=10, help="of ResNet-32 a round, up to 380")
    parser.add_argument("--rounds", type=int, default=7, help="the median counts")
    parser.add_argument("--epochs", type=int, default=2, help="of each phase, against Avalanche")
    parser.add_argument("--network", default="quick", choices=NETWORKS, help="against Avalanche")
    options = parser.parse_args()
    device = describe_device(choose_device(options.device))
    print(f"Training on {device}")
    for part in options.parts:
        rows = PARTS[part](options)
        print_markdown(rows)
        write_json(OUT / f"training-{part}.json", {"device": device, "rows": rows})


if __name__ == "__main__":
    main()
