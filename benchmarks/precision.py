"""How far bfloat16 turns the gradient, for each stage of each method.

    python benchmarks/precision.py --root DATA
    python benchmarks/precision.py --root DATA --recipe cifar100-resnet32 --epochs 3 --only spb

Each method trains in float32 on ten classes of cifar25 and then on two more. At five steps spread
over each stage, the backbone's gradient is computed in both precisions, on the same batch.
"""

import argparse
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from classorder import Order, make_order, run_order
from classorder.cil.phase import Phase
from classorder.cil.registry import METHODS
from classorder.datasets.load import load_dataset
from classorder.hashing import digest
from classorder.training.acceleration import Acceleration, accelerated
from classorder.training.device import choose_device, describe_device, has_bfloat16
from classorder.training.fit import PLAIN

POINTS = (0.1, 0.3, 0.5, 0.7, 0.9)
CASES = {name: (name, {}) for name in METHODS} | {
    "icarl, loss=sigmoid": ("icarl", {"loss": "sigmoid", "head": "keep"}),
    "replay, head=keep": ("replay", {"head": "keep"}),
    "wa, head=keep": ("wa", {"head": "keep"}),
    "spb-i, learner=contrastive": ("spb-i", {"learner": "contrastive"}),
}
CONVOLUTIONS = (torch.ops.aten.convolution.default, torch.ops.aten.convolution_backward.default)


class EmulatedConvolutions(TorchDispatchMode):
    """As the hardware does it: bfloat16 in and out, and sums in float32. Torch's own is slow."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation not in CONVOLUTIONS or args[0].dtype != torch.bfloat16:
            return operation(*args, **(kwargs or {}))
        outputs = operation(*tree_map_only(torch.Tensor, torch.Tensor.float, args))
        return tree_map_only(torch.Tensor, torch.Tensor.bfloat16, outputs)


def gradient(loss, batch, phase, bfloat16):
    """Of the backbone or, in a stage that leaves it alone, of the rest. Training is unaffected."""
    method, device = phase._method, phase.device
    named = {name: weight for name, weight in method.named_parameters() if weight.requires_grad}
    buffers = [buffer.clone() for buffer in method.buffers()]
    with (
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        nullcontext() if has_bfloat16(device) else EmulatedConvolutions(),
        accelerated(Acceleration(bfloat16=bfloat16)),
    ):
        parts = torch.autograd.grad(loss(batch, phase), [*named.values()], allow_unused=True)
    for buffer, before in zip(method.buffers(), buffers, strict=True):
        buffer.copy_(before)
    used = {name: p.flatten() for name, p in zip(named, parts, strict=True) if p is not None}
    backbone = [part for name, part in used.items() if name.startswith("backbone.")]
    return torch.cat(backbone or [*used.values()]).double()


def measuring(label, known, real_fit=Phase.fit):
    """A `Phase.fit` that prints a row. `known` has the stages that methods share."""

    def fit(phase, loss, rows, schedule=None, hooks=PLAIN, _shared_as=None):
        schedule = schedule or phase._method.recipe.schedule(phase.number)
        total = schedule.epochs * len(hooks.sampler(rows, schedule.batch_size))
        due, steps, cosines = [round(point * total) for point in POINTS], count(), []

        def measured_loss(batch, phase):
            is_full = len(batch.labels) >= min(schedule.batch_size, len(rows)) // 2
            if due and next(steps) >= due[0] and is_full:
                due.pop(0)
                exact, rounded = (gradient(loss, batch, phase, on) for on in (False, True))
                cosines.append(float(exact @ rounded / (exact.norm() * rounded.norm())))
            return loss(batch, phase)

        real_fit(phase, measured_loss, rows, schedule, hooks, _shared_as)
        weights = [*phase._method.backbone.parameters()]
        trained = digest([phase.number, phase._stages.count, weights])
        cosines = known[trained] = cosines or known[trained]
        cells = label, phase.number, phase._stages.count, f"{median(cosines):.3f}"
        print(f"| {' | '.join(map(str, cells))} | {min(cosines):.3f} |", flush=True)

    return fit


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", type=Path, required=True, help="the folder of CIFAR-100")
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--epochs", type=int, default=4, help="of each stage")
    parser.add_argument("--only", nargs="+", choices=CASES, metavar="LABEL", default=CASES)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    device, data = choose_device(options.device), load_dataset("cifar25", options.root)
    classes, known = make_order("icarl", "cifar25").classes, {}
    print(f"{describe_device(device)}; bfloat16 is {'not ' * has_bfloat16(device)}emulated\n")
    print("| method | phase | stage | median cosine | lowest |\n" + "|---" * 5 + "|")
    with TemporaryDirectory() as shared:
        for label in options.only:
            method, settings = CASES[label]
            settings = settings | {"epochs": options.epochs, "precision": "float32"}
            settings |= {"balanced_epochs": 6} if method == "eeil" else {}
            settings |= {"bias_epochs": 30} if method == "lsil" else {}
            settings |= {"eta": 10} if method.startswith(("spb", "lucir")) else {}
            with patch.object(Phase, "fit", measuring(label, known)):
                run_order(
                    Order([classes[:10], classes[10:12]]),
                    dataset=data,
                    method=method,
                    recipe=options.recipe,
                    settings=settings,
                    device=options.device,
                    shared=shared,
                )


if __name__ == "__main__":
    main()
