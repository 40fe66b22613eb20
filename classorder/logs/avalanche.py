"""The eval_results.csv of Avalanche's CSVLogger. It names no method, order or phase sizes."""

import math
from collections.abc import Iterator
from pathlib import Path

from ..measures import curve_of
from ..tables import parse_numbers, read_rows
from .start import Scores, Start, aborted, triangle

COLUMNS = ("training_exp", "eval_exp", "eval_accuracy", "eval_loss")


def read(path: Path) -> Iterator[Start]:
    head, *rows = read_rows(path)
    places = [head.index(column) for column in COLUMNS]
    rows = [row for row in rows if len(row) == len(head) and row != head]  # the last may be cut off
    phases = 1 + max((int(row[places[1]]) for row in rows), default=0)
    rows = [row for row in rows if row[places[0]].isdecimal()]  # else it is before any training
    cells = [row[place].replace("nan", "") for row in rows for place in places]
    numbers = parse_numbers(cells, lambda index: f"{path}, line {rows[index // 4].line}")
    tests: dict[tuple[int, int], set[float]] = {}
    for after, tested, accuracy in zip(numbers[::4], numbers[1::4], numbers[2::4], strict=True):
        tests.setdefault((int(after), int(tested)), set()).add(accuracy)
    done = 1 + max((after for after, _ in tests), default=-1)
    found = [[tests.get((t, j), set()) for j in range(t + 1)] for t in range(done)]

    name = path.resolve().parent.name if path.stem == "eval_results" else path.stem
    # With no settings to compare, two files are never known to be runs of one method.
    start = Start(source=str(path), framework="avalanche", method=name, weighs="phases")
    start.settings = {"file": str(path)}
    if done < phases or not all(found[-1]):
        start.problem = aborted(sum(map(all, found)), max(done, phases))
    elif any(len(own) != 1 for row in found for own in row):
        start.problem = "unreadable: it needs one test of each experience so far, after each"
    elif math.isnan(numbers[-1]):
        start.problem = "diverged: its last loss is NaN"
    elif not any(numbers[2::4]):
        start.problem = "unreadable: it has no accuracy, which needs experience=True"
    else:
        matrix = triangle([[min(own) for own in row] for row in found])
        start.scores[""] = Scores(curve=list(curve_of(matrix)), matrix=matrix)
    yield start
