"""Mammoth's logs.pyd: the repr of a dictionary for each finished run."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..measures import curve_of
from .start import CIFAR, Scores, Start, class_count, lines, mattering

NAME = "logs.pyd"
_CELL = re.compile(r"accuracy_(\d+)_task(\d+)")
_RESULT = re.compile(r"(accmean|accuracy_\d+)_task\d+|.pu_memory_usage|\w+ward_transfer|forgetting")
_LONGEST_RUN = 16 << 20
_MALFORMED = (ArithmeticError, LookupError, RecursionError, SyntaxError, TypeError, ValueError)


def read(path: Path) -> Iterator[Start]:
    for number, text in _runs(path):
        start = Start(source=f"{path}, line {number}", framework="mammoth", weighs="phases")
        try:
            tree = ast.parse(re.sub(r"<[\w. ]+ at 0x\w+>", "None", text), mode="eval").body
            _fill(start, _value(tree))
        except _MALFORMED:
            start.problem = "unreadable: it is cut off, or is not the dictionary of a run"
        if {"task-il", "domain-il"} & set(path.resolve().parts[-4:]):
            start.problem = "not class-incremental: it is in the folder task-il or domain-il"
        yield start


def _runs(path: Path) -> Iterator[tuple[int, str]]:
    """The repr of a long array, such as the class order, takes several lines."""
    first, text = 1, ""
    for number, line in enumerate(lines(path), 1):
        if line.startswith("{"):
            yield from [(first, text)] if text.strip() else []
            first, text = number, ""
        text += line if len(text) < _LONGEST_RUN else ""
    yield from [(first, text)] if text.strip() else []


def _value(node: ast.expr | None) -> Any:
    """What a literal spells, with np.float64(x) and array(x) as x. Anything else stays text."""
    match node:
        case ast.Constant(value=bool() | int() | float() | str() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return -value
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_value, items))
        case ast.Dict(keys=keys, values=values):
            return {str(_value(k)): _value(v) for k, v in zip(keys, values, strict=True)}
        case ast.Call(func=ast.Name(id="array") | ast.Attribute(value=ast.Name("np")), args=[one]):
            return _value(one)
    return node and ast.unparse(node)


def _fill(start: Start, logged: dict[str, Any]) -> None:
    start.method, start.dataset = str(logged["model"]), str(logged["dataset"])
    start.settings = mattering({k: v for k, v in logged.items() if not _RESULT.fullmatch(k)})
    start.seed = None if logged.get("seed") is None else int(logged["seed"])
    start.began = str(logged.get("conf_timestamp", ""))
    tests: dict[int, list[float]] = {}
    for key, value in logged.items():
        if cell := _CELL.fullmatch(key):
            tests.setdefault(int(cell[2]), []).append(float(value))
    for number, row in tests.items():  # --enable_other_metrics pads them with zeros, after the mean
        if mean := logged.get(f"accmean_task{number}"):
            tested = round(sum(row) / mean)
            tests[number] = row if any(row[tested:]) else row[:tested]
    # With --eval_epochs each phase is tested equally often, and its last test counts.
    counts = Counter(map(len, tests.values()))
    matrix = list({len(row): row for row in tests.values()}.values())
    if logged.get("stop_after"):
        start.problem = "aborted: it ran with --stop_after"
    elif list(counts) != list(range(1, len(matrix) + 1)) or len(set(counts.values())) != 1:
        start.problem = "not on the test set: it has the tests of --validation or --eval_future"
    else:
        start.scores[""] = Scores(curve=list(curve_of(matrix)), matrix=matrix)
    if not (count := int(logged.get("num_classes") or class_count(start.dataset) or 0)):
        return
    if not logged.get("permute_classes"):
        start.ids = list(range(count))
    elif positions := logged.get("class_order"):  # each label id's, which is the inverse
        start.ids = sorted(range(count), key=list(map(int, positions))[:count].__getitem__)
    # It does not log its phase sizes. On CIFAR, its accuracies tell whether they were equal.
    images = 10_000 / len(matrix) if start.builtin in CIFAR else 0
    hits = [value * images / 100 for row in matrix for value in row]
    if count % len(matrix) == 0 and all(abs(own - round(own)) < 0.01 for own in hits):
        start.sizes = [count // len(matrix)] * len(matrix)
