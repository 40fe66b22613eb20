"""What classorder knows about each framework before it starts one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ...orders.export import check_facil_sizes, check_pycil_sizes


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


ENLARGED = 0  # these transforms resize to 224, and were made for CIFAR's small images

_PYCIL_IMPOSED = ("shuffle", "init_cls", "increment", "seed", "device")
_PYCIL_ENTRY = ("main.py", "trainer.py", "utils/data_manager.py", "models/base.py")
_PYCIL_SIDES = {"cifar10": 32, "cifar100": 32, "imagenet100": 256, "imagenet1000": 256}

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
