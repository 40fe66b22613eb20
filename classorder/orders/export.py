"""An order as other frameworks take it. What a framework cannot express is refused."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..datasets.catalog import load_manifest
from ..datasets.manifest import Manifest
from ..errors import InputError, unknown
from .order import DatasetLike, Order
from .parsing.lists import EXPORT_NOTE, parse_listing
from .phases import describe_sizes, equal_sizes, sizes_text

_CIFAR_SUBSET_NOTE = (
    "# These are not CIFAR-100's ids. For a loader of all its classes, export with --dataset "
    "cifar100.\n"
)
_SEED_NOTE = (
    "# Its seed would now change {what}. In trainer.py, below the call of _set_random, add:\n"
    '#     torch.manual_seed(args["seed"]); np.random.seed(args["seed"])\n'
)


@dataclass(frozen=True)
class Export:
    """The framework's own settings by name, and the text to paste."""

    settings: dict[str, Any]
    text: str


def export_order(order: Order, to: str, dataset: DatasetLike | None = None) -> str:
    """The text to paste into avalanche, continuum, facil, pycil, pilot or mammoth.

    `txt` gives the names. The label ids are those of `dataset`, by default the order's own.
    """
    return build_export(order, to, dataset).text


def build_export(order: Order, to: str, dataset: DatasetLike | None = None) -> Export:
    if to == "txt":
        return _txt(order)
    if to not in _FRAMEWORKS:
        raise unknown("export target", to, [*_FRAMEWORKS, "txt"])
    dataset = dataset or order.dataset
    ids = order.ids(dataset)
    assert dataset is not None
    manifest = load_manifest(dataset)
    if len(ids) < len(manifest.classes) and to not in ("avalanche", "facil"):
        raise InputError(
            f"{to} needs an order of all {len(manifest.classes)} classes of {manifest.name}, and "
            f"this one has {len(ids)}. Give the --dataset that holds just these classes, or "
            "export to avalanche or facil."
        )
    body = _FRAMEWORKS[to](ids, order.sizes)
    notes = _facil_notes(manifest, len(ids)) if to == "facil" else ""
    if manifest.reader == "cifar100" and len(manifest.classes) < 100:
        notes = _CIFAR_SUBSET_NOTE
    entries = "positions" if to == "mammoth" else "ids"
    last = len(manifest.classes) - 1
    # !a keeps a name on one line, inside the comment.
    return Export(
        body.settings,
        EXPORT_NOTE.format(entries=entries, phases=sizes_text(order.sizes))
        + f"\n# Label ids of {manifest.name!a}: 0 is {manifest.classes[0]!a}, {last} is "
        + f"{manifest.classes[last]!a}. Your loader must agree.\n{notes}{body.text}",
    )


def _txt(order: Order) -> Export:
    text = "".join(f"{name}\n" for name in order.classes)
    try:
        survives = parse_listing(text).items == list(order.classes)
    except InputError:
        survives = False
    if not survives:
        raise InputError(
            "A class name would not survive as a line of text: it holds a line break, or reads "
            "as a comment, a quotation or a list. Use the order's JSON file."
        )
    return Export({"classes": list(order.classes)}, text)


def _assignments(settings: dict[str, Any]) -> str:
    return "".join(f"{name} = {value}\n" for name, value in settings.items())


def _avalanche(ids: list[int], sizes: tuple[int, ...]) -> Export:
    settings = {
        "fixed_class_order": ids,
        "n_experiences": len(sizes),
        "per_exp_classes": dict(enumerate(sizes)),
    }
    call = (
        "# benchmark = nc_benchmark(train, test, n_experiences, task_labels=False,\n"
        "#     fixed_class_order=fixed_class_order, per_exp_classes=per_exp_classes)\n"
    )
    return Export(settings, _assignments(settings) + call)


def _continuum(ids: list[int], sizes: tuple[int, ...]) -> Export:
    settings = {"class_order": ids, "increment": list(sizes)}
    call = "# scenario = ClassIncremental(dataset, class_order=class_order, increment=increment)\n"
    return Export(settings, _assignments(settings) + call)


def check_facil_sizes(sizes: tuple[int, ...]) -> None:
    if not _shared_out(sizes[1:] or sizes):
        raise _cannot_cut("FACIL", sizes, "equal ones with a remainder in the early phases")


def check_pycil_sizes(sizes: tuple[int, ...], framework: str = "PyCIL") -> None:
    if sizes[1:] != equal_sizes(sum(sizes[1:]), sizes[:2][-1]):
        raise _cannot_cut(framework, sizes, "equal ones with a remainder as the last phase")


def _shared_out(sizes: tuple[int, ...]) -> bool:
    each, remainder = divmod(sum(sizes), len(sizes))
    return sizes == tuple(each + (index < remainder) for index in range(len(sizes)))


def _facil(ids: list[int], sizes: tuple[int, ...]) -> Export:
    check_facil_sizes(sizes)
    flags = {"num_tasks": len(sizes)}
    if not _shared_out(sizes):
        flags["nc_first_task"] = sizes[0]
    command = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in flags.items())
    return Export(
        {"class_order": ids, **flags},
        "# In the data set's entry of src/datasets/dataset_config.py, in place of any such key:\n"
        f"'class_order': {ids},\n# Run with: {command}\n",
    )


def _facil_notes(manifest: Manifest, count: int) -> str:
    if manifest.reader != "cifar100":
        return (
            "# FACIL takes a folder's ids from its train.txt, also for its imagenet_subset. Unless "
            "they are\n# the ids above, list the classes by those ids in a text file, and export "
            "with that as --dataset.\n"
        )
    if count < len(manifest.classes):
        return (
            "# FACIL crashes on a subset of CIFAR-100. In src/datasets/memory_dataset.py, above "
            "`# ALL OR TEST`, add:\n#     tst_data['y'] = np.array(tst_data['y'])\n"
        )
    return ""


def _pycil(ids: list[int], sizes: tuple[int, ...], framework: str = "PyCIL") -> Export:
    check_pycil_sizes(sizes, framework)
    config = {"shuffle": False, "init_cls": sizes[0], "increment": sizes[:2][-1]}
    if framework == "PyCIL":
        line = f"# In utils/data.py, in place of the data set's own line:\nclass_order = {ids}\n"
    else:  # some of PILOT's data sets overwrite the class's list in their constructor
        line = (
            f"# In utils/data_manager.py, in place of `order = idata.class_order`:\norder = {ids}\n"
        )
    return Export(
        {"class_order": ids, **config},
        f"{line}# In the experiment's JSON file: {json.dumps(config)[1:-1]}\n"
        + _SEED_NOTE.format(what="nothing" if framework == "PyCIL" else "only torch"),
    )


def _mammoth(ids: list[int], sizes: tuple[int, ...]) -> Export:
    positions = np.argsort(ids).tolist()
    each = sizes[0] if len(set(sizes)) == 1 else list(sizes)
    cut = {"N_TASKS": len(sizes), "N_CLASSES_PER_TASK": each, "N_CLASSES": len(ids)}
    return Export(
        {"custom_class_order": positions, "permute_classes": 1, **cut},
        "# Mammoth crashes on its own option. In datasets/utils/continual_dataset.py, below\n"
        "# `self.args.class_order = list(map(int, class_order))`, add:\n"
        "#     self.args.class_order = np.array(self.args.class_order)\n"
        "# In the data set's class, in place of its own lines, and in a --dataset_config that has "
        "them:\n"
        + "".join(f"#     {name} = {value}\n" for name, value in cut.items())
        + "# Run with these options. The list gives each label id's position.\n"
        f"--permute_classes=1 --custom_class_order={','.join(map(str, positions))}\n",
    )


def _cannot_cut(framework: str, sizes: tuple[int, ...], rule: str) -> InputError:
    return InputError(
        f"{framework} cannot run {describe_sizes(sizes)}: after the first phase it makes {rule}. "
        "Make the order with such phases. Avalanche, Continuum and Mammoth take any."
    )


_FRAMEWORKS: dict[str, Callable[[list[int], tuple[int, ...]], Export]] = {
    "avalanche": _avalanche,
    "continuum": _continuum,
    "facil": _facil,
    "pycil": _pycil,
    "pilot": partial(_pycil, framework="PILOT"),
    "mammoth": _mammoth,
}
