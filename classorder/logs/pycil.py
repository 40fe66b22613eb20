"""PyCIL's and PILOT's log files, and their captured output. A file is appended to by each start."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import fmean

from .start import CIFAR, Scores, Start, aborted, class_count, lines, mattering

MARK = ".py] => "
EPOCHS = "logged epochs"  # PyCIL has them in its code, so no setting gives them

_SETTING = re.compile(r"(?!CNN:|NME:)(\w+):(.*)")
_RESULT = re.compile(r"(CNN|NME)(?:: \{(.*)\}| top1 curve: \[(.*?)\])")
_GROUP = re.compile(r"'(\d+)-\d+': ([^,]+)")
_EPOCH = re.compile(r"Epoch \d+/(\d+)\D")
_NUMPY = re.compile(r"(?:np|numpy)\.\w+\(|\)")
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


def read(path: Path) -> Iterator[Start]:
    run, block, opening = None, dict[str, str](), (0, "")
    for number, line in enumerate(lines(path), 1):
        head, marked, text = line.rpartition(MARK)
        if not marked:
            continue
        if run and not block and (epoch := _EPOCH.search(text)):  # as most lines are
            run.epochs[epoch[1]], run.last_epoch = None, text
            continue
        setting = _SETTING.match(text) if head.endswith("[trainer") else None
        if block and (not setting or setting[1] in block):
            if "model_name" in block:
                yield from [run.end()] if run else []
                if run and "nb_tasks" in block and run.start.method == block["model_name"]:
                    # PILOT's later seeds log their settings as the first seed's run left them.
                    block = run.settings | {"seed": block.get("seed", "")}
                run = _Run(f"{path}, line {opening[0]}", opening[1], block)
            block = {}
        if setting:
            opening = opening if block else (number, head)
            block[setting[1]] = setting[2].strip()
        elif run:
            run.take(head, text)
    yield from [run.end()] if run else []
    if "model_name" in block:
        yield _Run(f"{path}, line {opening[0]}", opening[1], block).end()


class _Run:
    def __init__(self, source: str, head: str, settings: dict[str, str]) -> None:
        self.settings, self.first, self.last = settings, head, head
        self.start = Start(
            source=source,
            framework="pilot" if "backbone_type" in settings else "pycil",
            method=settings["model_name"],
            dataset=settings.get("dataset", ""),
            settings=mattering(settings),
            config=settings.get("config"),
            seed=int(seed) if (seed := settings.get("seed", "")).isdecimal() else None,
        )
        self.groups: dict[str, list[dict[int, float]]] = {}  # by each group's first position
        self.ends: set[int] = set()
        self.epochs: dict[str, None] = {}
        self.last_epoch = ""

    def take(self, head: str, text: str) -> None:
        try:
            if result := _RESULT.match(text):
                self._result(result[1].lower(), result[2], result[3])
                self.last = head
            elif learning := re.match(r"Learning on \d+-(\d+)\s", text):
                self.ends.add(int(learning[1]))
            elif head.endswith("[data_manager") and (ids := re.match(r"\[([^-]+?)\]", text)):
                self.start.ids = self.start.ids or list(map(int, _entries(ids[1])))
        except ValueError:
            self.start.problem = f"unreadable: {text.strip()[:60]!r} does not hold numbers"

    def _result(self, classifier: str, groups: str | None, curve: str) -> None:
        if groups is not None:
            row = {int(k): float(value) for k, value in _GROUP.findall(_NUMPY.sub("", groups))}
            self.groups.setdefault(classifier, []).append(row)
            return
        scores = self.start.scores.setdefault(classifier, Scores())
        new = list(map(float, _entries(curve)))
        if str(new[: len(scores.curve)]) != str(scores.curve):  # as text, a NaN equals itself
            self.start.problem = "mixed up: two runs wrote to this file at the same time"
        scores.curve = new

    def end(self) -> Start:
        start, count = self.start, len(self.start.ids or ()) or class_count(self.start.dataset)
        first, step = (self.settings.get(key, "") for key in ("init_cls", "increment"))
        if count and first.isdecimal() and step.isdecimal() and int(step):
            ends = [*range(int(first) or int(step), count, int(step)), count]
            start.sizes = [end - before for before, end in pairwise([0, *ends])]
            start.problem = start.problem or self._problem(ends)
            for classifier, scores in start.scores.items():
                scores.matrix = self._matrix(self.groups.get(classifier, []), start.sizes)
        elif start.scores:
            start.problem = "unreadable: it lacks the class order, init_cls or increment"
        else:
            start.problem = "aborted: it ends before it has its data"
        start.settings |= {EPOCHS: "/".join(self.epochs)} if self.epochs else {}
        with suppress(IndexError, ValueError):
            start.began, ended = (_TIME.findall(head)[-1] for head in (self.first, self.last))
            taken = datetime.fromisoformat(ended) - datetime.fromisoformat(start.began)
            start.seconds = taken.total_seconds()
        return start

    def _problem(self, ends: list[int]) -> str | None:
        done = max((len(scores.curve) for scores in self.start.scores.values()), default=0)
        if done > len(ends) or not self.ends <= set(ends):
            return "unreadable: its phases are not those of its init_cls and increment"
        if "Loss nan" in self.last_epoch:
            return "diverged: its last loss is NaN"
        return aborted(done, len(ends)) if done < len(ends) else None

    def _matrix(self, rows: list[dict[int, float]], sizes: list[int]) -> list[list[float]] | None:
        """PyCIL's groups are tens whatever the phases, so they may cut one, or straddle two."""
        bounds, matrix = list(pairwise(accumulate(sizes, initial=0))), []
        for count, row in enumerate(rows if len(rows) == len(sizes) else [], 1):
            matrix.append(cells := list[float]())
            for low, high in bounds[:count]:
                firsts = [first for first in row if low <= first < high]
                if low not in firsts or (len(firsts) > 1 and self.start.builtin not in CIFAR):
                    return None
                widths = [end - first for first, end in pairwise([*firsts, high])]
                cells.append(fmean([row[first] for first in firsts], widths))
        return matrix or None


def _entries(text: str) -> list[str]:
    return _NUMPY.sub("", text).split(",")
