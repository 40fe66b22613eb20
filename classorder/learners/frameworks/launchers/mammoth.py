"""Starts Mammoth."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import torch
from PIL import Image
from torch.utils.data import Dataset
from torchvision import transforms

from .hooks import Job, around, find, launch, load, without_voting
from .witness import RefusalError, Witness

# The study decides these, and a model's or a data set's configuration file may set them.
_OFF = ("permute_classes", "joint", "eval_future", "debug_mode")
_UNSET = ("custom_class_order", "custom_task_order", "start_from", "stop_after", "validation")


class Served(Dataset):  # type: ignore[type-arg]
    """Stands in for the image classes of one of Mammoth's data sets."""

    witness: ClassVar[Witness]
    size: ClassVar[tuple[int, ...]]  # of the network's input

    def __init__(self, root: str, train: bool = True, transform: Any = None, **_: Any) -> None:
        self.train, self.transform = train, transform
        self.data, self.targets = self.witness.serve("train" if train else "test")
        # As Mammoth keeps them for its buffers: small images as they are, large ones at the input.
        shrink = [transforms.Resize(self.size, transforms.InterpolationMode.BICUBIC)]
        large = self.data.shape[1] > self.size[-1]
        self.not_aug_transform = transforms.Compose([*shrink * large, transforms.ToTensor()])

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image = Image.fromarray(self.data[index])
        item = (self.transform(image) if self.transform else image, self.targets[index])
        if not self.train:
            return item
        logits = [self.logits[index]] if hasattr(self, "logits") else []
        return (*item, self.not_aug_transform(image), *logits)


def start(job: Job, witness: Witness) -> None:
    sys.path.insert(0, str(Path.cwd()))
    sys.argv = ["main.py", *job["args"], f"--seed={job['seed']}"]
    # Mammoth always imports this data set, which downloads CLIP. Only the model `tak` needs it.
    if not {"tak", "--model=tak"} & set(job["args"]):
        sys.modules["datasets.seq_8vision"] = ModuleType("datasets.seq_8vision")
    threads = torch.get_num_threads()
    main = load("main")
    torch.set_num_threads(min(threads, torch.get_num_threads()))  # it takes two, free or not
    base = find(load("datasets.utils.continual_dataset"), "ContinualDataset")
    Served.witness = witness
    if not job["mps"]:
        torch.backends.mps.is_available = lambda: False  # type: ignore[assignment]
    if not job["flip"]:
        load("utils.augmentations").random_flip = lambda images: images

    @around(main, "parse_args")
    def parse(original: Any, *args: Any, **kwargs: Any) -> Any:
        settings = original(*args, **kwargs)
        if settings.fitting_mode == "early_stopping":
            raise RefusalError(
                "Mammoth's early stopping would choose its epoch on the test images. Set "
                'fitting_mode = "epochs", and n_epochs.'
            )
        vars(settings).update(dict.fromkeys(_OFF, False), **dict.fromkeys(_UNSET))
        return settings

    def class_names(dataset: Any) -> list[str]:
        wordless = [name for name in witness.classes if not job["words"][name]]
        if wordless:
            raise RefusalError(
                f"The model reads the classes' names, and {wordless[0]!r} is no word. Rename the "
                "classes, or give their `titles` in a manifest."
            )
        dataset.class_names = [job["words"][name] for name in witness.classes]
        Path(job["out"], "class_names.json").write_text(json.dumps(dataset.class_names))
        return list(dataset.class_names)

    # By then the configuration files have set the class's attributes.
    @around(base, "__init__")
    def make(original: Any, dataset: Any, *args: Any, **kwargs: Any) -> None:
        kind, sizes = type(dataset), witness.sizes
        if kind.SETTING != "class-il":
            raise RefusalError(f"{kind.NAME} is not class-incremental. Choose another --dataset.")
        kind.N_TASKS, kind.N_CLASSES = len(sizes), sum(sizes)
        kind.N_CLASSES_PER_TASK = sizes[0] if len(set(sizes)) == 1 else list(sizes)
        kind.get_class_names = class_names
        Served.size = tuple(kind.SIZE)
        names = kind.get_data_loaders.__globals__
        for name in kind.get_data_loaders.__code__.co_names:
            if isinstance(names.get(name), type) and issubclass(names[name], Dataset):
                names[name] = Served
        original(dataset, *args, **kwargs)

    @around(main, "initialize")
    def initialize(original: Any, *args: Any, **kwargs: Any) -> Any:
        model, dataset, settings = original(*args, **kwargs)
        if not {"class-il", "general-continual"} & set(model.COMPATIBILITY):
            raise RefusalError(f"{model.NAME} needs the task's number, so it has no class-il test.")
        _watch(model, dataset, job, witness)
        return model, dataset, settings

    find(main, "main")()


def _watch(model: Any, dataset: Any, job: Job, witness: Witness) -> None:
    guesses: list[Any] = []  # of the latest test

    @around(type(model), "meta_begin_task")
    def begin(original: Any, self: Any, dataset: Any) -> Any:
        witness.given(dataset.train_loader.dataset.data)
        return original(self, dataset)

    def record(module: Any, inputs: Any, scores: Any) -> None:
        guesses.append(scores[:, : witness.seen].max(1)[1].cpu())

    @around(type(dataset), "evaluate")
    def evaluate(original: Any, _: Any, tested: Any, *args: Any, **kwargs: Any) -> Any:
        guesses.clear()
        with tested.register_forward_hook(record), without_voting(tested, job):
            return original(tested, *args, **kwargs)

    @around(type(model), "meta_end_eval")
    def end(original: Any, self: Any, dataset: Any, accuracies: Any) -> Any:
        tests = [loader.dataset for loader in dataset.test_loaders]
        if sum(map(len, guesses)) != sum(map(len, tests)):
            raise RefusalError("The model was not tested once on each test image.")
        for task, part in enumerate(torch.split(torch.cat(guesses), list(map(len, tests)))):
            labels = tests[task].targets.numpy()
            witness.tested(tests[task].data, labels, labels, part.numpy(), accuracies[0][task])
        witness.end_phase()
        return original(self, dataset, accuracies)


if __name__ == "__main__":
    launch(start)
