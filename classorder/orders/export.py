"""An order as other frameworks take it. What a framework cannot express is refused."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..datasets.catalog import load_manifest
from ..errors import InputError, unknown
from .order import DatasetLike, Order
from .parsing.lists import EXPORT_NOTE, parse_listing
from .phases import describe_sizes, equal_sizes, sizes_text


@dataclass(frozen=True)
class Export:
    """The framework's own settings by name, and the text to paste."""

    settings: dict[str, Any]
    text: str


def export_order(order: Order, to: str, dataset: DatasetLike | None = None) -> str:
    """The text to paste into avalanche, continuum, facil, pycil or mammoth; or txt, the names.

    The label ids are those of `dataset`, by default the order's own.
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
    entries = "positions" if to == "mammoth" else "ids"
    last = len(manifest.classes) - 1
    # !a keeps a name on one line, inside the comment.
    return Export(
        body.settings,
        EXPORT_NOTE.format(entries=entries, phases=sizes_text(order.sizes))
        + f"\n# Label ids of {manifest.name!a}: 0 is {manifest.classes[0]!a}, {last} is "
        + f"{manifest.classes[last]!a}. Your loader must agree.\n{body.text}",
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


def _facil(ids: list[int], sizes: tuple[int, ...]) -> Export:
    def shared_out(part: tuple[int, ...]) -> bool:
        each, remainder = divmod(sum(part), len(part))
        return part == tuple(each + (index < remainder) for index in range(len(part)))

    flags = {"num_tasks": len(sizes)}
    if not shared_out(sizes):
        if not shared_out(sizes[1:]):
            raise _cannot_cut("FACIL", sizes, "equal ones with a remainder in the early phases")
        flags["nc_first_task"] = sizes[0]
    command = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in flags.items())
    return Export(
        {"class_order": ids, **flags},
        "# In the data set's entry of src/datasets/dataset_config.py:\n"
        f"'class_order': {ids},\n# Run with: {command}\n",
    )


def _pycil(ids: list[int], sizes: tuple[int, ...]) -> Export:
    increment = sizes[min(1, len(sizes) - 1)]
    if sizes[1:] != equal_sizes(sum(sizes[1:]), increment):
        raise _cannot_cut("PyCIL", sizes, "equal ones with a remainder as the last phase")
    config = {"shuffle": False, "init_cls": sizes[0], "increment": increment}
    return Export(
        {"class_order": ids, **config},
        f"# In the data set's class in utils/data.py:\nclass_order = {ids}\n"
        f"# In the experiment's JSON file: {json.dumps(config)[1:-1]}\n",
    )


def _mammoth(ids: list[int], sizes: tuple[int, ...]) -> Export:
    positions = np.argsort(ids).tolist()
    each = sizes[0] if len(set(sizes)) == 1 else list(sizes)
    return Export(
        {"custom_class_order": positions, "N_TASKS": len(sizes), "N_CLASSES_PER_TASK": each},
        "# Each label id's position. Mammoth applies it only together with --permute_classes;\n"
        "# check the classes of its first task.\n"
        f"--custom_class_order={','.join(map(str, positions))}\n"
        f"# In the data set's class or YAML: N_TASKS = {len(sizes)}, N_CLASSES_PER_TASK = {each}\n",
    )


def _cannot_cut(framework: str, sizes: tuple[int, ...], rule: str) -> InputError:
    return InputError(
        f"{framework} cannot run {describe_sizes(sizes)}: after the first phase it makes {rule}. "
        "Make the order with such --phases, or export to avalanche, continuum or mammoth."
    )


_FRAMEWORKS: dict[str, Callable[[list[int], tuple[int, ...]], Export]] = {
    "avalanche": _avalanche,
    "continuum": _continuum,
    "facil": _facil,
    "pycil": _pycil,
    "mammoth": _mammoth,
}
