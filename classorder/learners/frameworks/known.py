"""What classorder knows about each framework before it starts one, and how `set` reaches it."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ...orders.export import check_facil_sizes, check_pycil_sizes
from .launchers.hooks import VOTING

ENLARGED = 0  # these transforms resize to 224, and were made for CIFAR's small images

_PYCIL_IMPOSED = ("shuffle", "init_cls", "increment", "seed", "device")
_PYCIL_ENTRY = ("main.py", "trainer.py", "utils/data_manager.py", "models/base.py")
_PYCIL_SIDES = {"cifar10": 32, "cifar100": 32, "imagenet100": 256, "imagenet1000": 256}


@dataclass(frozen=True)
class Known:
    title: str
    repository: str  # on GitHub
    commit: str  # the one that the launcher is tested with
    launcher: str
    entry: tuple[str, ...]  # files that every checkout has
    # Its data sets, which choose the transforms, and the side of the images that those expect.
    sides: Mapping[str, int]
    imposed: tuple[str, ...]  # settings that the study decides, or that would undo its order
    check_sizes: Callable[[tuple[int, ...]], object] = lambda sizes: None
    data_flag: str | None = None  # None: it has a JSON config, and no flags
    default_data: str = ""


KNOWN = {
    "pycil": Known(
        "PyCIL",
        "LAMDA-CL/PyCIL",
        "f3509b8",
        launcher="pycil",
        entry=_PYCIL_ENTRY,
        sides=_PYCIL_SIDES | {"cifar10_aa": 32, "cifar100_aa": 32},
        imposed=_PYCIL_IMPOSED,
        check_sizes=check_pycil_sizes,
    ),
    "pilot": Known(
        "PILOT",
        "LAMDA-CL/LAMDA-PILOT",
        "5240714",
        launcher="pycil",
        entry=_PYCIL_ENTRY,
        sides=_PYCIL_SIDES
        | {"cifar224": ENLARGED}
        | dict.fromkeys(["imagenetr", "imageneta", "cub", "objectnet", "omnibenchmark"], 256)
        | {"vtab": 256},
        imposed=_PYCIL_IMPOSED,
        check_sizes=lambda sizes: check_pycil_sizes(sizes, "PILOT"),
    ),
    "facil": Known(
        "FACIL",
        "mmasana/FACIL",
        "e09d2c8",
        launcher="facil",
        entry=("src/main_incremental.py", "src/datasets/data_loader.py"),
        sides={"cifar100": 32, "cifar100_icarl": 32, "imagenet_32_reduced": 32, "svhn": 32}
        | {"imagenet_256": 256, "imagenet_subset": 256, "vggface2": 256},
        imposed=("seed", "gpu", "num_tasks", "nc_first_task", "stop_at_task", "use_valid_only"),
        check_sizes=check_facil_sizes,
        data_flag="datasets",
        default_data="cifar100",
    ),
    "mammoth": Known(
        "Mammoth",
        "aimagelab/mammoth",
        "e75a491",
        launcher="mammoth",
        entry=("main.py", "datasets/utils/continual_dataset.py"),
        sides={"seq-cifar10": 32, "seq-cifar100": 32, "seq-tinyimg": 64}
        | {"seq-imagenet-r": 256, "seq-cub200": 224}
        | dict.fromkeys(["seq-cifar10-224", "seq-cifar100-224"], ENLARGED),
        imposed=(
            *("seed", "device", "permute_classes", "custom_class_order", "custom_task_order"),
            *("joint", "start_from", "stop_after", "validation", "validation_mode"),
            *("eval_future", "debug_mode", "loadcheck"),
        ),
        data_flag="dataset",
        default_data="seq-cifar100",
    ),
}


def as_flags(settings: Mapping[str, Any], *, facil: bool) -> list[str]:
    """FACIL has hyphens in its names, and bare switches where Mammoth takes 1 and 0."""
    flags = []
    for key, value in settings.items():
        name = key.replace("_", "-") if facil else key
        if isinstance(value, bool):
            flags += [f"--{name}"] * value if facil else [f"--{name}={value:d}"]
        elif isinstance(value, list | tuple):
            flags += [f"--{name}", *map(str, value)]
        else:
            flags.append(f"--{name}={value}")
    return flags


def as_launched(
    settings: Mapping[str, Any], given: Collection[str], image_size: int | None
) -> dict[str, Any]:
    """With what a launcher does otherwise than the framework's log shows."""
    voting = (name for name in VOTING if name in settings)
    off = [name for name in voting if name not in given or str(settings[name]) in ("False", "0")]
    resized = {"image_size": image_size} if image_size else {}
    return {**settings, **dict.fromkeys(off, "each image's own prompt"), **resized}


def flag_names(arguments: Sequence[str]) -> set[str]:
    return {word[2:].partition("=")[0].replace("-", "_") for word in arguments if word[:2] == "--"}


def flag_values(arguments: Sequence[str], name: str) -> list[str]:
    """What follows the last `--name`."""
    words = [part for word in arguments for part in word.split("=", 1)]
    place = max(k for k, word in enumerate(words) if flag_names([word]) == {name})
    return list(takewhile(lambda word: not re.match(r"-\D", word), words[place + 1 :]))


def within_tables(config: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that the config has only in tables, as ACIL's has, is replaced there."""
    below = {key: value for key, value in settings.items() if key not in config}
    return {
        key: within_tables(value, below) | {name: below[name] for name in below if name in value}
        if isinstance(value, dict)
        else value
        for key, value in config.items()
    }
