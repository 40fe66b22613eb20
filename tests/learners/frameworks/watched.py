"""Run a framework's script on the tests' stand-in for CIFAR-100, and print what it trains on."""

import runpy
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from torchvision.datasets import cifar

cifar.check_integrity = lambda *args: True
make_loader = DataLoader.__init__


def watch(loader, dataset, **options):
    if options.get("shuffle"):
        images = dataset.images if hasattr(dataset, "images") else dataset.data
        print("\ntrained:", (torch.initial_seed(), sorted({int(x[0, 0, 0]) for x in images})))
    torch.set_num_threads(1)
    make_loader(loader, dataset, **options | {"num_workers": 0})


DataLoader.__init__ = watch
sys.argv = sys.argv[1:]
sys.path[0] = str(Path.cwd())
runpy.run_path(sys.argv[0], run_name="__main__")
