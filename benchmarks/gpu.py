"""Check a card against the CPU, and then measure it, most important first.

    python benchmarks/gpu.py --root DATA
    python benchmarks/gpu.py --root DATA --device cpu    # a small rehearsal

It needs no network: the backbones have random weights. Each piece runs in a process of its own and
is written when it ends. After --minutes the script stops; called again, it does the pieces that are
missing or have failed. The exit code is 0 once all are done and every check holds.

The pieces go to benchmarks/out/gpu/. The target on an H100 is five times the DataLoader's speed,
with CUDA graphs.
"""

import argparse
import copy
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torchvision
from distances import gaussians
from measuring import OUT, print_markdown
from torch.nn import functional as F
from training import BATCH, classifier, loader_speeds, our_speeds, seconds

from classorder import compute_distances
from classorder.datasets.dataset import Split
from classorder.datasets.load import load_dataset
from classorder.features.backbone import FrozenBackbone
from classorder.files import read_json, write_json
from classorder.training.acceleration import EAGER, Acceleration, as_run
from classorder.training.augment import Transform
from classorder.training.device import choose_device, describe_device
from classorder.training.feed import Feed
from classorder.training.fit import fit
from classorder.training.networks import channels_last
from classorder.training.pretrained.base import Inputs, Pretrained
from classorder.training.recipe import Recipe

CPU = torch.device("cpu")
GRAPHS = Acceleration(compiled=True, cuda_graphs=True)
BACKBONES = {"resnet50": ("fc", 2048), "vit_b_16": ("heads", 768)}  # classifier, width
# The amount of work on a card, and in a rehearsal.
FULL = {"images": 4096, "classes": 100, "steps": 200, "rounds": 3}
SMALL = {"images": 8, "classes": 4, "steps": 2, "rounds": 1}


class Untrained(Pretrained):
    inputs = Inputs(256, 224, "bicubic", (128.0,) * 3, (64.0,) * 3)
    keeps_aspect = True

    def __init__(self, name):
        self.name = self.architecture = name

    def weight_files(self):
        return []

    def network(self, side=None, *, weights=True):
        torch.manual_seed(0)
        model, (head, width) = torchvision.models.get_model(self.name), BACKBONES[self.name]
        setattr(model, head, torch.nn.Identity())
        return model, width


def checked(what, found, expected, limit):
    error = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    return {"check": what, "relative error": error, "limit": limit, "holds": error <= limit}


def learnt(options, device, how):
    """What eight steps with a teacher add to the weights. Only the host draws random numbers."""
    recipe = Recipe(padding=0, optimizer="sgd", lr=0.01, epochs=1)
    train = load_dataset("cifar100", options.root).train
    feed, rows = Feed(train, Transform(recipe, device, flip=False), device), torch.arange(8 * BATCH)
    torch.manual_seed(0)
    model = channels_last(classifier("quick", 100).to(device))
    teacher = copy.deepcopy(model).eval().requires_grad_(False)

    def loss(batch):
        logits = model(batch.inputs)
        return F.cross_entropy(logits, batch.labels) + F.mse_loss(logits, teacher(batch.inputs))

    fit(model, loss, feed, rows, recipe.schedule(), seed=0, description="", acceleration=how)
    changes = zip(model.parameters(), teacher.parameters(), strict=True)
    return torch.cat([(after - before).detach().flatten() for after, before in changes]).cpu()


def check(options):
    images, rows = load_dataset("cifar100", options.root).test.read(np.arange(4)), []
    for name in BACKBONES:
        backbone = FrozenBackbone(Untrained(name), Untrained.inputs)
        both = [backbone.start(device)[0](images) for device in (options.device, CPU)]
        rows.append(checked(f"{name}'s vectors", *both, 5e-5))
    for metric in ("wd", "md-led"):
        measure = partial(compute_distances, gaussians(4), metric=metric)
        both = [measure(device=device).distances for device in (options.device, CPU)]
        rows.append(checked(metric, *both, 1e-6))
    both = [learnt(options, device, EAGER) for device in (options.device, CPU)]
    return [*rows, checked("training", *both, 0.02)]


def check_graphs(options):
    how = replace(GRAPHS, cuda_graphs=options.device.type == "cuda")
    both = learnt(options, options.device, how), learnt(options, CPU, EAGER)
    row = checked("training, compiled", *both, 0.02)
    return [row | {"holds": row["holds"] and as_run(how) == how}]


def extraction(options):
    """CIFAR's images, enlarged and embedded into an empty cache, beside the network alone."""
    data, rows = load_dataset("cifar100", options.root), []
    train, test = (
        Split(data.train.read(np.arange(count)), data.train.labels[:count])
        for count in (options.images, 0)
    )
    data = replace(data, train=train, test=test)
    for name, bfloat16 in ("vit_b_16", False), ("vit_b_16", True), ("resnet50", False):
        if not bfloat16 or options.device.type == "cuda":
            rows.append(extraction_row(name, bfloat16, data, options.device))
    return rows


def extraction_row(name, bfloat16, data, device):
    backbone, images = (
        FrozenBackbone(Untrained(name), Untrained.inputs, bfloat16),
        data.train.inputs,
    )
    embed, width = backbone.start(device)
    embed(images[:256])  # cuDNN chooses its kernels

    class Started(FrozenBackbone):
        def start(self, device):
            return embed, width

    with TemporaryDirectory() as os.environ["CLASSORDER_CACHE"]:
        elapsed = seconds(partial(Started(**vars(backbone)).embedded, data, device), device)
    network = channels_last(backbone.model.network()[0]).eval().to(device)
    batch = backbone.prepared(torch.from_numpy(images[:128]), device)
    with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
        bare = min(seconds(partial(network, batch), device) for _ in range(3))
    row = {"backbone": name, "precision": "bfloat16" if bfloat16 else "float32"}
    return row | {"images/s": len(images) / elapsed, "network alone": len(batch) / bare}


def distances(options):
    statistics, rows = gaussians(options.classes), []
    compute_distances(gaussians(2), device=options.device)  # libraries start
    for metric in ("wd", "md-led"):
        card, host = (
            seconds(partial(compute_distances, statistics, metric=metric, device=device), device)
            for device in (options.device, CPU)
        )
        rows.append({"metric": metric, "classes": options.classes, "s": card, "s on the CPU": host})
    return rows


def typical(speeds, options):
    rows = list(islice(speeds, options.rounds))
    return {key: median(row[key] for row in rows) for key in rows[0]}


def data_loader(options):
    counts = sorted({min(count, options.cores) for count in (4, 8, 16)})
    speeds = {n: typical(loader_speeds(options, n), options)["images/s"] for n in counts}
    return [{"workers": count, "images/s": speed} for count, speed in speeds.items()]


def resnet32(options, compile, barrier=None):
    row = typical(our_speeds(options, {"compile": compile}, barrier), options)
    return [row | {"fell back": as_run(GRAPHS) != GRAPHS}]


def sharing(options, count):
    """Several runs at once on one device, as `study --workers` places them."""
    context = multiprocessing.get_context("spawn")
    os.environ["OMP_NUM_THREADS"] = "1"
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        barrier = manager.Barrier(count, timeout=180)  # if one fails, the rest must not wait for it
        jobs = [pool.submit(resnet32, options, "graphs", barrier) for _ in range(count)]
        runs = [job.result()[0] for job in jobs]
    fell_back = any(run["fell back"] for run in runs)
    return [{"images/s": sum(run["images/s"] for run in runs), "fell back": fell_back}]


PIECES = {
    "check": check,
    "extraction": extraction,
    "distances": distances,
    "resnet32-dataloader": data_loader,
    "resnet32-eager": partial(resnet32, compile=False),
    "check-graphs": check_graphs,
    "resnet32-graphs": partial(resnet32, compile="graphs"),
    "resnet32-2-runs": partial(sharing, count=2),
    "resnet32-4-runs": partial(sharing, count=4),
    "resnet32-8-runs": partial(sharing, count=8),
}


def run_piece(name, seconds_left):
    """What went wrong, if anything did."""
    command = [sys.executable, *sys.argv, "--piece", name]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            return "failed" if process.wait(seconds_left) else None
        except subprocess.TimeoutExpired:
            return "ran out of time"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its workers too


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", type=Path, required=True, help="the folder of CIFAR-100")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=8.5)
    parser.add_argument("--out", type=Path, default=OUT / "gpu", help="gets a folder a device")
    parser.add_argument("--piece", choices=PIECES, help="only this one, anew, with no time limit")
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    options.device, options.cores = choose_device(options.device), len(os.sched_getaffinity(0))
    vars(options).update(FULL if options.device.type == "cuda" else SMALL)
    folder = options.out / describe_device(options.device).partition(",")[0].replace(" ", "-")
    if options.piece:
        about = {"torch": torch.__version__, "cores": options.cores}
        write_json(
            folder / f"{options.piece}.json", about | {"rows": PIECES[options.piece](options)}
        )
        return

    done, troubles = {}, {}
    for name, piece in PIECES.items():
        if getattr(piece, "keywords", {}).get("count", 1) > options.cores:
            continue  # each run needs a core
        file, left = folder / f"{name}.json", deadline - time.monotonic()
        if file.exists() and not all(row.get("holds", True) for row in read_json(file)["rows"]):
            file.unlink()
        if not file.exists() and (trouble := run_piece(name, left) if left > 0 else "is left"):
            troubles[name] = trouble
            continue
        done[name] = rows = read_json(file)["rows"]
        if not all(row.get("holds", True) for row in rows):
            troubles[name] = "does not hold"
        if name.startswith("resnet32") and "resnet32-dataloader" in done:
            best = max(row["images/s"] for row in done["resnet32-dataloader"])
            rows = [row | {"against the DataLoader": row["images/s"] / best} for row in rows]
        print_markdown([{"piece": name} | row for row in rows])
    print(f"\nThe results are in {folder}.")
    if troubles:
        told = ", ".join(f"{name} {trouble}" for name, trouble in troubles.items())
        sys.exit(f"Not done: {told}. The same command goes on with these.")


if __name__ == "__main__":
    main()
