"""Speed and accuracy of the closed-form learners. Times are CPU seconds; set OMP_NUM_THREADS=1.

python benchmarks/frozen.py orders --root DATA        # orders a second, and a whole stress test
python benchmarks/frozen.py large                     # a stress test of 1,000 classes
python benchmarks/frozen.py extraction                # against the bare network
python benchmarks/frozen.py probe --root DATA         # CIFAR-100 by DINOv2-small; it resumes
python benchmarks/frozen.py table --root DATA         # the five learners on those embeddings
python benchmarks/frozen.py penalties --root DATA     # the chosen penalty against fixed ones
"""

import argparse
import os
import resource
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from measuring import in_own_process, peak_megabytes, print_markdown

from classorder import Order, run_order, stress_test
from classorder.datasets.dataset import Dataset, DatasetRef, Split
from classorder.datasets.store import StoredSplit
from classorder.features.backbone import FrozenBackbone
from classorder.hashing import digest
from classorder.learners.frozen.closed_form import Frozen
from classorder.surrogate.exact_search import exact_search
from classorder.surrogate.question import Question

CPU = torch.device("cpu")
DINOV2, RESNET = "facebook/dinov2-small", "resnet18.a1_in1k"
SLICES = 50  # of CIFAR-100, each with 10 training and 2 test images of every class
PAPERS = {"ridge": {"ridge": 0.1}, "slda": {"shrinkage": 1e-4}, "ranpac": {"form": "paper"}}
GRIDS = {
    "ridge": [{"ridge": value} for value in (0.1, 1, 10, 100, 1e3, 1e4)],
    "slda": [{"shrinkage": value} for value in (1e-4, 1e-3, 0.01, 0.1, 0.5, 0.9)],
    "ranpac": [PAPERS["ranpac"]],
}


def timed(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def stress_row(options):
    """In a new process, so the imports count."""
    with TemporaryDirectory() as out:
        found = stress_test(method="ncm", out=out, **options)
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    row = {key: f"{found[key]['mean']:.2f}" for key in ("worst", "random", "best")}
    seconds = time.process_time() + children.ru_utime + children.ru_stime
    return row | {"seconds": seconds, "peak MB": peak_megabytes()}


def orders(arguments):
    options = {"dataset": "cifar100", "root": arguments.root, "backbone": RESNET}
    options["settings"] = {"image_size": 64}
    classes = FrozenBackbone.named(RESNET, 64).images("cifar100", arguments.root).classes
    search = exact_search(
        Question(None, classes, (10,) * 10), Frozen(method="ncm", **options), None, "cpu"
    )
    search.shuffles(1, 0, 0)  # embeds, scores and compiles
    search.extremes(0)
    values, seconds = timed(search.shuffles, 10_000, 0, 0)
    row = {"orders a second": 10_000 / seconds, "lowest": values.min(), "highest": values.max()}
    print_markdown([row])
    print_markdown([in_own_process(stress_row, options)])


def large(arguments):
    """Gaussian classes in groups of ten, with 50 training and 50 test samples each."""
    random, labels = np.random.default_rng(0), np.tile(np.arange(1000), 100)
    means = random.normal(0, 0.12, (100, 512)).repeat(10, 0) + random.normal(0, 0.17, (1000, 512))
    features = random.standard_normal((len(labels), 512), np.float32)
    features += means.astype(np.float32)[labels]
    with TemporaryDirectory() as folder:
        split, path = np.repeat(["train", "test"], 50_000), Path(folder, "large.npz")
        np.savez(path, features=features, labels=labels, split=split)
        print_markdown([in_own_process(stress_row, {"dataset": path, "per_phase": 100})])


def extraction_row(name, side, count):
    """Through the cache, from images on disk; and the same batches through the network alone."""
    backbone, random = FrozenBackbone.named(name, side), np.random.default_rng(0)
    embed, width = backbone.start(CPU)
    network = backbone.model.network(side)[0].to(memory_format=torch.channels_last).eval()
    batch_size, crop = max(8, 2**18 // backbone.inputs.crop_size**2), backbone.inputs.crop_size
    batch = torch.randn(batch_size, 3, crop, crop).contiguous(memory_format=torch.channels_last)
    spent = {"bare": 0.0, "batches": 0}

    def embed_and_bare(stored):  # in turns, so that a slow moment slows both
        for _ in range(max(1, len(stored) // batch_size // 4)):
            with torch.no_grad():
                spent["bare"] += timed(network, batch)[1]
            spent["batches"] += 1
        return embed(stored)

    class Started(FrozenBackbone):
        def start(self, device):
            return embed_and_bare, width

    with TemporaryDirectory() as folder, torch.no_grad():
        os.environ["CLASSORDER_CACHE"], file = folder, Path(folder, "pixels")
        with file.open("wb") as pixels:
            pixels.writelines(random.bytes(32 * 32 * 3) for _ in range(count))
        train = StoredSplit(
            np.memmap(file, np.uint8, "r", shape=(count, 32, 32, 3)), np.zeros(count, int), file
        )
        test = Split(train.read(np.arange(0)), train.labels[:0])
        data = Dataset(DatasetRef(name="noise"), ("a",), train, test, "noise")
        network(batch), backbone.fingerprint
        seconds = timed(Started(backbone.model, backbone.inputs).embedded, data, CPU)[1]
    ours, bare = count / (seconds - spent["bare"]), spent["batches"] * batch_size / spent["bare"]
    row = {"backbone": name, "pixels": crop, "images": count, "images a second": ours}
    return row | {"bare": bare, "percent": 100 * ours / bare, "peak MB": peak_megabytes()}


def extraction(arguments):
    jobs = [(DINOV2, None, 1_024), (RESNET, 32, 2_048), (RESNET, 32, 20_480)]
    print_markdown([in_own_process(extraction_row, *job) for job in jobs])


def in_slices(backbone, images, count):
    """The first slices, each embedded on its own, so that any number of them is a data set."""

    def cut(split, number):
        by_class = np.argsort(split.labels, kind="stable").reshape(100, SLICES, -1)
        rows = by_class[:, number].ravel()
        return Split(split.read(rows), split.labels[rows])

    def joined(splits):
        inputs, labels = zip(*((split.inputs, split.labels) for split in splits), strict=True)
        return Split(np.concatenate(inputs), np.concatenate(labels))

    parts = []
    for number in range(count):
        train, test = cut(images.train, number), cut(images.test, number)
        fingerprint = digest((images.fingerprint, "slice", number, SLICES))
        part = replace(images, train=train, test=test, fingerprint=fingerprint)
        parts.append(backbone.embedded(part, CPU))
    train, test = joined(part.train for part in parts), joined(part.test for part in parts)
    return replace(parts[-1], train=train, test=test, fingerprint=f"{parts[-1].fingerprint}-all")


def probe_row(data, count):
    """The penalty is chosen on a fifth of the training samples."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(data.train.inputs[:count])
    x, y = scaler.transform(data.train.inputs[:count]), data.train.labels[:count]
    fit_x, held_x, fit_y, held_y = train_test_split(x, y, test_size=0.2, stratify=y, random_state=0)
    models = [LogisticRegression(C=c, max_iter=500) for c in (0.001, 0.003, 0.01, 0.03, 0.1, 1)]
    best = max(models, key=lambda model: model.fit(fit_x, fit_y).score(held_x, held_y)).fit(x, y)
    right = best.score(scaler.transform(data.test.inputs), data.test.labels)
    error = 196 * (right * (1 - right) / len(data.test.labels)) ** 0.5
    return {
        "training images": f"{count:,}",
        "test images": f"{len(data.test.labels):,}",
        "C": best.C,
        "probe": f"{100 * right:.1f} ± {error:.1f}",
    }


def learner_row(data, method, settings):
    started, question = time.process_time(), Question(None, data.classes, (10,) * 10)
    learner = Frozen(method=method, dataset=data, settings=settings)
    search = exact_search(question, learner, None, "cpu")
    found, shuffles = search.extremes(0), search.shuffles(search.default_shuffles or 3, 0, 1)
    worst, best = (
        run_order(order, dataset=data, method=method, settings=settings, seed=1)
        for order in (found.worst, found.best)
    )
    finals = sorted({f"{run.final_accuracy:.1f}" for run in (worst, best)})
    return {
        "learner": f"`{method}`",
        "final": " to ".join(finals),
        "shuffles": f"{len(shuffles):,}",
        "their mean": f"{shuffles.mean():.1f}",
        "their range": f"{shuffles.min():.1f} to {shuffles.max():.1f}",
        "worst": f"{worst.average_accuracy:.1f}",
        "best": f"{best.average_accuracy:.1f}",
        "seconds": round(time.process_time() - started),
    }


def by_dinov2(arguments):
    backbone = FrozenBackbone.named(DINOV2, precision=arguments.precision)
    return in_slices(backbone, backbone.images("cifar100", arguments.root), arguments.slices)


def probe(arguments):
    data, most = by_dinov2(arguments), arguments.slices
    counts = [count for count in (1, 2, 5, 10, 20) if count < most]
    print_markdown([probe_row(data, 1000 * count) for count in (*counts, most)])


def table(arguments):
    data, given = by_dinov2(arguments), PAPERS if arguments.papers else {}
    settings = given | {"ranpac": given.get("ranpac", {}) | {"width": arguments.width}}
    print_markdown([learner_row(data, name, settings.get(name, {})) for name in arguments.methods])


def penalty_row(data, method, count, arguments):
    """On the last 50 classes, in ten phases. The rule was chosen on the first 50."""
    by_class = np.argsort(data.train.labels, kind="stable").reshape(100, -1)
    rows = by_class[50:, :count].ravel()
    train = Split(data.train.read(rows), data.train.labels[rows])
    data = replace(data, train=train, fingerprint=f"{data.fingerprint}-{count}")
    shuffles = [
        np.random.default_rng(s).permutation(data.classes[50:]) for s in range(arguments.orders)
    ]
    width = {"width": arguments.width} if method == "ranpac" else {}

    def accuracies(settings):
        options = {"dataset": data, "method": method, "settings": settings | width}
        runs = [run_order(Order(s.reshape(10, 5).tolist()), **options) for s in shuffles]
        return [phase.accuracy for run in runs for phase in run.phases]

    chosen, fixed = np.array(accuracies({})), np.array([*map(accuracies, GRIDS[method])])
    best = fixed.max(0)
    return {
        "learner": f"`{method}`",
        "samples a class": count,
        "default": f"{chosen.mean():.1f}",
        "paper's": f"{fixed[0].mean():.1f}",
        "best of each phase": f"{best.mean():.1f}",
        "default's largest gap": f"{(best - chosen).max():.1f}",
        "paper's largest gap": f"{(np.maximum(best, chosen) - fixed[0]).max():.1f}",
    }


def penalties(arguments):
    backbone = FrozenBackbone.named(RESNET, 64)
    data = backbone.embedded(backbone.images("cifar100", arguments.root), CPU)
    for method in (name for name in arguments.methods if name in GRIDS):
        print_markdown([penalty_row(data, method, count, arguments) for count in arguments.samples])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (orders, large, extraction, probe, table, penalties)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--root", help="the folder that holds CIFAR-100")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument(
        "--slices", type=int, default=SLICES, choices=range(1, SLICES + 1), metavar="1..50"
    )
    parser.add_argument("--width", type=int, default=10_000, help="of ranpac")
    parser.add_argument("--papers", action="store_true", help="their penalties, in the table")
    parser.add_argument("--orders", type=int, default=3, help="for penalties")
    parser.add_argument("--samples", nargs="+", type=int, default=[2, 5, 10, 25, 50, 100, 500])
    parser.add_argument("--methods", nargs="+", default=["ncm", "ridge", "ranpac", "fecam", "slda"])
    chosen = parser.parse_args()
    parts[chosen.part](chosen)
