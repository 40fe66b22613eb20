"""Starts FACIL."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from .hooks import Job, MissingHookError, around, find, launch, load, run_script
from .witness import RefusalError, Witness


def start(job: Job, witness: Witness) -> None:
    os.chdir("src")
    sys.path.insert(0, str(Path.cwd()))
    loading = load("datasets.data_loader")
    test_loaders: list[Any] = []

    def serve(path: str, train: bool, download: bool) -> Any:
        images, labels = witness.serve("train" if train else "test")
        return SimpleNamespace(data=images, targets=labels)

    find(loading, "TorchVisionCIFAR100")
    loading.TorchVisionCIFAR100 = serve

    # The transforms of the user's --datasets are made by then. CIFAR's branch takes arrays.
    @around(loading, "get_datasets")
    def get_datasets(original: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        kwargs["class_order"] = list(range(len(witness.classes)))
        return original("cifar100", *args, **kwargs)

    @around(loading, "get_loaders")
    def get_loaders(original: Any, *args: Any, **kwargs: Any) -> Any:
        loaders = original(*args, **kwargs)
        if not test_loaders:  # DMC goes on to load its auxiliary data
            test_loaders.extend(loaders[2])
            loading.get_datasets = loading.get_datasets.__wrapped__
            loading.TorchVisionCIFAR100 = load("torchvision.datasets").CIFAR100
        return loaders

    watched: list[type] = []

    @around(find(load("approach.incremental_learning"), "Inc_Learning_Appr"), "__init__")
    def make(original: Any, approach: Any, *args: Any, **kwargs: Any) -> None:
        if not watched:  # a later one is the grid search's
            watched.append(type(approach))
            _watch(type(approach), test_loaders, witness)
        original(approach, *args, **kwargs)

    imposed = [f"--seed={job['seed']}", "--gpu=0", f"--num-tasks={len(witness.sizes)}"]
    if len(witness.sizes) > 1:
        imposed.append(f"--nc-first-task={witness.sizes[0]}")
    run_script("main_incremental.py", [*job["args"], *imposed])


def _watch(approach: type, test_loaders: list[Any], witness: Witness) -> None:
    import torch

    batches: list[tuple[Any, Any]] = []  # labels and predictions
    testing: list[bool] = []

    @around(approach, "train")
    def train(original: Any, self: Any, task: int, loader: Any, *args: Any) -> Any:
        witness.given(find(loader.dataset, "images"))
        return original(self, task, loader, *args)

    def hits(original: Any, *args: Any) -> Any:
        """FACIL keeps only the hits, so take the predictions from the comparison that made them."""
        if not testing:
            return original(*args)
        compared, equal, labels = [], torch.Tensor.__eq__, args[-1].cpu()

        def record(left: Any, right: Any) -> Any:
            if left.shape == labels.shape:
                compared.extend([right, left])
            return equal(left, right)

        with patch.object(torch.Tensor, "__eq__", record):
            aware, agnostic = original(*args)
        # The last comparison is the task-agnostic one, and one of its sides holds the labels.
        sides = [side.cpu() for side in compared[-2:] if torch.is_tensor(side)]
        guesses = next((side for side in sides if not torch.equal(side, labels)), labels)
        if not torch.equal(guesses == labels, agnostic.cpu().bool()):
            raise MissingHookError("the approach's hits do not come from `predictions == targets`")
        batches.append((labels, guesses))
        return aware, agnostic

    around(approach, "calculate_metrics")(hits)
    if hasattr(approach, "classify"):  # iCaRL's nearest mean
        around(approach, "classify")(hits)

    @around(approach, "eval")
    def evaluate(original: Any, self: Any, task: int, loader: Any) -> Any:
        if loader not in test_loaders:
            return original(self, task, loader)
        batches.clear()
        testing.append(True)
        loss, aware, agnostic = original(self, task, loader)
        testing.clear()
        if not batches:
            raise RefusalError("The approach gives no task-agnostic predictions on the test set.")
        truth, guesses = (torch.cat([batch[k] for batch in batches]).numpy() for k in (0, 1))
        witness.tested(loader.dataset.images, loader.dataset.labels, truth, guesses, 100 * agnostic)
        if task == witness.phase:
            witness.end_phase()
        return loss, aware, agnostic


if __name__ == "__main__":
    launch(start)
