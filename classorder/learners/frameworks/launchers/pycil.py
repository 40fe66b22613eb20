"""Starts PyCIL, or PILOT, which has the same plan."""

from __future__ import annotations

import difflib
import json
import random
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .hooks import Job, MissingHookError, around, find, launch, load, run_script, without_voting
from .witness import RefusalError, Witness


def start(job: Job, witness: Witness) -> None:
    import torch

    sys.path.insert(0, str(Path.cwd()))
    manager = load("utils.data_manager")

    @around(manager, "_get_idata")
    def serve(original: Any, *args: Any, **kwargs: Any) -> Any:
        data = original(*args, **kwargs)
        find(data, "download_data")
        data.download_data = lambda: None
        data.train_data, data.train_targets = witness.serve("train")
        data.test_data, data.test_targets = witness.serve("test")
        data.use_path, data.class_order = False, list(range(len(witness.classes)))
        return data

    @around(find(manager, "DummyDataset"), "__init__")
    def watch(original: Any, dataset: Any, *args: Any, **kwargs: Any) -> None:
        original(dataset, *args, **kwargs)
        witness.given(find(dataset, "images"))

    constants = dict(job["set"])

    # The method's module is imported by then, and its constructor has not yet read a constant.
    def new(cls: type, *args: Any, **kwargs: Any) -> Any:
        for module in _modules():
            vars(module).update(
                {name: constants[name] for name in constants.keys() & _constants(module)}
            )
        constants.clear()
        return object.__new__(cls)

    find(load("models.base"), "BaseLearner").__new__ = staticmethod(new)

    @around(load("utils.factory"), "get_model")
    def get_model(original: Any, name: str, settings: Any, *args: Any, **kwargs: Any) -> Any:
        for seed in (random.seed, np.random.seed, torch.manual_seed):  # PyCIL's is always 1
            seed(job["seed"])
        model = original(name, settings, *args, **kwargs)
        _check_settings(job, settings)
        model.topk = min(find(model, "topk"), witness.sizes[0])
        _watch_tests(type(model), job, witness)
        return model

    if "num_workers" in job["set"]:  # many loaders have their number written in

        @around(torch.utils.data.DataLoader, "__init__")
        def loader(original: Any, *args: Any, **kwargs: Any) -> None:
            kwargs["num_workers"] = job["set"]["num_workers"]
            if not kwargs["num_workers"]:
                kwargs.pop("persistent_workers", None)
            original(*args, **kwargs)

    config = {
        **job["config"],
        **job["set"],
        "shuffle": False,
        "init_cls": witness.sizes[0],
        "increment": witness.sizes[:2][-1],
        "seed": [job["seed"]],
        "device": [0 if job["cuda"] else -1],
    }
    Path("config.json").write_text(json.dumps(config, indent=2))
    run_script("main.py", [*job["args"], "--config=config.json"])


def _modules() -> list[Any]:
    return [module for name, module in list(sys.modules.items()) if name.startswith("models.")]


def _constants(module: Any) -> list[str]:
    plain = (int, float, str, list, tuple, dict, type(None))
    return [name for name, value in vars(module).items() if isinstance(value, plain)]


def _check_settings(job: Job, settings: dict[str, Any]) -> None:
    """A setting without effect would leave the method as it is, with nothing said."""
    known = {"num_workers"}
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if file and Path.cwd() in Path(file).parents and module.__package__ != __package__:
            source = Path(file).read_text(encoding="utf-8", errors="replace")
            known.update(re.findall(r"""(?:\[|get\()\s*["'](\w+)["']""", source))
            known.update(job["config"].keys() & re.findall(r"\w+", source))
    for module in _modules():
        if module.__name__ != "models.base":  # its batch_size is not that of the training
            known.update(_constants(module))
    for name, value in job["set"].items():
        if name not in known:
            near = " or ".join(map(repr, difflib.get_close_matches(name, known)))
            raise RefusalError(
                f"set: {name!r} is no constant or key that the method reads. "
                + (f"Did you mean {near}?" if near else "Remove it.")
            )
        if settings.get(name, value) != value:
            raise RefusalError(
                f"set: the method replaces {name!r} with {settings[name]!r}. Change it in its code."
            )


def _watch_tests(method: type, job: Job, witness: Witness) -> None:
    scored: list[tuple[Any, Any, Any]] = []

    @around(method, "_evaluate")
    def evaluate(original: Any, model: Any, guesses: Any, truth: Any, *args: Any) -> Any:
        scores = original(model, guesses, truth, *args)
        scores.setdefault("top5", float("nan"))  # the trainer logs it, under five classes too
        scored.append((scores, truth, guesses[:, 0]))
        return scores

    @around(method, "eval_task")
    def eval_task(original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        scored.clear()
        with without_voting(model._network, job):
            both = original(model, *args, **kwargs)
        if sys._getframe(2).f_globals["__name__"].startswith("models."):
            return both  # the method's own look at its accuracy, not the trainer's test
        chosen = both[job["classifier"] == "nme"]
        if chosen is None:
            raise RefusalError(
                f"The method reports no {job['classifier'].upper()} accuracy. Change `classifier`."
            )
        found = [(truth, guesses) for scores, truth, guesses in scored if scores is chosen]
        if not found:
            raise MissingHookError("eval_task does not return what _evaluate gave it")
        data = find(model, "test_loader").dataset
        truth, guesses = found[0]
        witness.tested(find(data, "images"), find(data, "labels"), truth, guesses, chosen["top1"])
        witness.end_phase()
        return both


if __name__ == "__main__":
    launch(start)
