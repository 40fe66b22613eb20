"""FACIL's folders: args-DATE.txt, and beside it the other files of that date."""

import re
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from os.path import normpath
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import read_json
from ..measures import curve_of
from .start import Scores, Start, aborted, class_count, lines, mattering, triangle

NAME = re.compile(r"(args|acc_tag)-(\d{4}(?:-\d\d){4})\.txt")
_TASKS = re.compile(r"\[\(0, \d+\).*\]")
FIXED_ORDER = ("cifar100_icarl", "imagenet_subset", "imagenet_32_reduced")  # others go by the seed


def arguments_file(path: Path) -> Path:
    kind, _, rest = path.name.partition("-")
    return path if kind == "args" else Path(normpath(path.parent / f"../args-{rest}"))


def read(path: Path) -> Iterator[Start]:
    date, given = path.stem.partition("-")[2], read_json(path)
    if not isinstance(given, dict) or not {"approach", "datasets", "num_tasks"} <= given.keys():
        raise InputError(f"{path}: lacks FACIL's approach, datasets or num_tasks.")

    def text(name: str) -> Iterator[str]:
        file = path.parent / f"{name}-{date}.txt"
        return filter(str.strip, lines(file) if file.exists() else ())

    start = Start(
        source=str(path),
        framework="facil",
        method=given["approach"],
        dataset="+".join(given["datasets"]),
        settings=mattering(given),
        seed=given.get("seed"),
        began=date,
    )
    phases = given["num_tasks"] * len(given["datasets"])
    rows, weighted = (  # a number that is cut off lacks some of its six decimals
        [[float(cell) for cell in re.findall(r"\d\.\d{6}", line)] for line in text(name)]
        for name in ("results/acc_tag", "results/wavg_accs_tag")
    )
    matrix = triangle([row for row in rows if len(row) == len(rows)])
    last = "".join(deque(text("raw_log"), 5))  # a test: its loss, two accuracies, two forgettings
    has_ended = f'"iter": {phases - 1}, "name": "forg_tag"' in last
    while matrix and not (has_ended or any(matrix[-1])):  # zeros stand for phases to come
        matrix.pop()
    if len(matrix) < phases:
        start.problem = aborted(len(matrix), phases)
    elif given.get("use_valid_only"):
        start.problem = "not on the test set: it ran with --use-valid-only"
    elif "NaN" in last:
        start.problem = "diverged: its last loss is NaN"
    elif weighted and len(weighted[0]) == phases:
        start.weighs = "classes"
        start.scores[""] = Scores(curve=[100 * value for value in weighted[0]], matrix=matrix)
    else:
        start.weighs = "phases"
        start.scores[""] = Scores(curve=list(curve_of(matrix)), matrix=matrix)
    printed = next(filter(_TASKS.match, text("stdout")), "")
    start.sizes = list(map(int, re.findall(r"(\d+)\)", printed)))
    start.sizes = start.sizes or _sizes(start.dataset, phases, given.get("nc_first_task"))
    if start.weighs == "classes" and start.sizes:  # a subset of the classes has other sizes
        is_right = np.allclose(curve_of(matrix, start.sizes), start.scores[""].curve, atol=0.001)
        start.sizes = start.sizes if is_right else None
    if ended := re.search(r'"time": "([\d-]{16})"', last):
        since, until = (datetime.strptime(one, "%Y-%m-%d-%H-%M") for one in (date, ended[1]))
        start.seconds = (until - since).total_seconds() or None  # it logs whole minutes
    yield start


def _sizes(dataset: str, phases: int, first: int | None) -> list[int] | None:
    """Equal ones, with a remainder in the early phases."""
    if (count := class_count(dataset)) is None or phases <= bool(first):
        return None
    each, remainder = divmod(count - (first or 0), later := phases - bool(first))
    return ([first] if first else []) + [each + (phase < remainder) for phase in range(later)]
