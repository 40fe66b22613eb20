"""An experiment's folder: its orders, matrices, results.csv and study.json."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from ..datasets.manifest import Manifest
from ..distances.matrix import DistanceMatrix
from ..errors import InputError
from ..files import set_aside, write_text, written_whole
from ..hashing import digest, file_sha256
from ..learners import legacy
from ..learners.claim import is_cut_off
from ..measures import MEASURES
from ..orders.export import export_order
from ..progress import log
from ..results.reading.log_rows import log_rows
from ..results.reading.logged import LoggedRun
from ..results.reading.results_file import NAMES, PLAN_COLUMNS, SCORE, plain_label, write_results
from ..results.reading.study_logs import StudyLogs
from ..results.record import (
    RECORD,
    RESULTS,
    STRESS_RECORD,
    OrderEntry,
    Published,
    Record,
    RunEntry,
)
from ..results.verdict import Confirmed
from .journal import JOURNAL
from .matrices import CACHE, content_key, slug
from .study_orders import LabelledOrder
from .task import Task

REPORT = "report.html"
TARGETS = ("avalanche", "continuum", "facil", "pycil", "pilot", "mammoth", "txt")


@dataclass(frozen=True)
class Row:
    """Of results.csv."""

    method: str
    order: LabelledOrder
    seed: int
    task: Task | None = None  # None where the user trains elsewhere
    stand_in: bool = False  # the real task waits for distances, or for a search
    is_logged: bool = False  # a run from --from stands for it, and has the row


@dataclass(frozen=True)
class Contents:
    manifest: Manifest
    rows: Sequence[Row]
    matrices: Mapping[str, DistanceMatrix] = field(default_factory=dict)  # by the score's label
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by an order's file
    published: Published | None = None
    confirmed: list[Confirmed] | None = None  # None in a study
    failed_searches: Mapping[str, str] = field(default_factory=dict)
    inputs: Iterable[Path] = ()  # the user's own files, which may lie in the folder
    planned: bool = False  # under --plan, rows have their task and orders their exports
    logs: StudyLogs = field(default_factory=StudyLogs)
    logged: Sequence[LoggedRun] = ()

    @cached_property
    def orders(self) -> list[LabelledOrder]:
        return list({row.order.file: row.order for row in self.rows}.values())

    def label(self, row: Row) -> str:
        """An outdated run is never averaged with a current one: beside those, it has its own."""
        apart = row.task and row.task.outdated and row.method in self._has_current
        return f"{row.method} (outdated)" if apart else row.method

    def frame(self) -> pd.DataFrame:
        rows = []
        for number, row in enumerate(self.rows):
            if row.is_logged:
                continue
            outcome = row.task and row.task.outcome
            measured = {name: getattr(outcome, name, None) for name in MEASURES}
            planned = {"task": row.task.number if row.task else number}
            rows.append(
                {
                    "dataset": plain_label(self.manifest.name),
                    "protocol": row.order.protocol,
                    "method": self.label(row),
                    "family": row.order.family,
                    "order": row.order.label,
                    "order_id": row.order.order.id,
                    "seed": row.seed,
                    **{name: math.nan if v is None else v for name, v in measured.items()},
                    **{SCORE + k: v for k, v in self.scores.get(row.order.file, {}).items()},
                    **(planned | {"order_file": row.order.file} if self.planned else {}),
                }
            )
        blank = dict.fromkeys(PLAN_COLUMNS if self.planned else (), "")
        for logged in log_rows(self.logged, self.record().orders if self.logged else ()):
            seed = {"seed": int(logged["seed"])} if logged["seed"].isdecimal() else {}
            rows.append({key: logged[key] for key in [*NAMES, *MEASURES]} | seed | blank)
        return pd.DataFrame(rows)

    def record(self) -> Record:
        tasks = [(self.label(row), row, row.task) for row in self.rows if row.task]
        return Record(
            dataset=plain_label(self.manifest.name),
            orders=[OrderEntry(**_names(o), family=o.family, file=o.file) for o in self.orders],
            runs=[
                RunEntry(
                    **_names(row.order),
                    method=label,
                    seed=row.seed,
                    folder=f"runs/{task.name}",
                    error=task.error,
                    outdated=task.outdated,
                    kept=task.kept,
                )
                for label, row, task in tasks
            ],
            methods={label: task.method_key for label, _, task in tasks},
            released_methods={
                label: key
                for label, _, task in tasks
                if (key := legacy.method_key(task.identity, task.basis))
            },
            scores={label: content_key(matrix) for label, matrix in self.matrices.items()},
            matrices=_matrix_files(self.matrices),
            superclasses=self.manifest.superclasses,
            titles=self.manifest.titles,
            published=self.published,
            confirmed=self.confirmed,
            failed_searches=dict(self.failed_searches),
        )

    @cached_property
    def _has_current(self) -> set[str]:
        return {row.method for row in self.rows if row.task and not row.task.outdated}


def check_folder(folder: Path, kind: str) -> None:
    """Refuse a folder that is not this kind of experiment's, or whose results would be lost."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, where a folder goes. Give another --out.")
    record = None if is_cut_off(folder / RECORD) else Record.find(folder)
    is_stress = (folder / STRESS_RECORD).exists() or (record and record.confirmed is not None)
    marks = [JOURNAL, "orders/*/*.json", f"{RECORD}.damaged*"]
    if not (record or is_stress or any(any(folder.glob(mark)) for mark in marks)):
        if any(path.name != CACHE for path in folder.glob("[!.]*")):
            raise InputError(f"{folder}: holds other files and no {RECORD}. Give another --out.")
    elif (record or is_stress) and (held := "stress test" if is_stress else "study") != kind:
        raise InputError(f"{folder}: holds a {held}. Give another --out.")
    if record and (folder / RESULTS).exists() and not record.wrote(folder / RESULTS):
        raise InputError(
            f"{folder / RESULTS}: has been edited, and would be overwritten. Rename it, or "
            "give another --out; 'classorder report' reads several files together."
        )


class Folder:
    """Its files describe the last command. The runs of earlier ones stay, and are used again."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path, self._kind = path, kind
        self._written: set[Path] = set()

    def save(self, contents: Contents, *, will_change: bool = False) -> None:
        check_folder(self.path, self._kind)
        earlier, record, results = self._earlier(), contents.record(), self.path / RESULTS
        if earlier and not _keeps_the_verdicts(record, earlier):
            self._set_verdicts_aside(earlier)
        elif will_change:
            (self.path / REPORT).unlink(missing_ok=True)
        contents.logs.save(self.path)
        if contents.rows:
            # The record names both versions first, so a stop between does not look like an edit.
            with written_whole(results) as scratch:
                write_results(scratch, contents.frame())
                record.results_sha256 = [file_sha256(p) for p in (results, scratch) if p.exists()]
                record.save(self.path)
        else:
            results.unlink(missing_ok=True)
            record.save(self.path)
        self._write_orders(contents, record, earlier)

    def _earlier(self) -> Record | None:
        if is_cut_off(self.path / RECORD):
            set_aside(self.path / RECORD)
        if (record := Record.find(self.path)) is None and (self.path / RESULTS).exists():
            set_aside(self.path / RESULTS, f"may hold edits, which only a whole {RECORD} can tell")
        return record

    def _set_verdicts_aside(self, record: Record) -> None:
        """`report` still reads them there."""
        places = (self.path / "earlier" / str(number) for number in count(1))
        aside = next(place for place in places if not place.exists())
        runs = [run.model_copy(update={"folder": f"../../{run.folder}"}) for run in record.runs]
        record.model_copy(update={"runs": runs}).save(aside)
        for path in self._inside([RESULTS, REPORT, *(entry.file for entry in record.orders)]):
            target = aside / path.relative_to(self.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
        self._written.clear()
        log.warning("The results that %s held are now in %s.", self.path.name, aside)

    def _write_orders(self, contents: Contents, record: Record, earlier: Record | None) -> None:
        for label, matrix in contents.matrices.items():
            if self._is_new(path := self.path / record.matrices[label]):
                matrix.save(path)
        refusals: dict[str, InputError] = {}
        for entry in contents.orders:
            if not self._is_new(path := self.path / entry.file):
                continue
            entry.order.save(path)
            for target in TARGETS if contents.planned else []:
                exported = self.path / _export(entry.file, target)
                try:
                    write_text(exported, export_order(entry.order, target))
                    self._written.add(exported)
                except InputError as error:
                    refusals.setdefault(target, error)
        for target, refusal in refusals.items():
            log.warning("Some orders have no %s export. %s", target, refusal)
        if earlier and (earlier.orders != record.orders or earlier.matrices != record.matrices):
            names = [entry.file for entry in earlier.orders]  # what is left of it would mislead
            names += [_export(name, target) for name in names for target in TARGETS]
            for stale in set(self._inside([*names, *earlier.matrices.values()])) - self._written:
                if stale not in contents.inputs:
                    stale.unlink()

    def _is_new(self, path: Path) -> bool:
        is_new = path not in self._written
        self._written.add(path)
        return is_new

    def _inside(self, names: Iterable[str]) -> list[Path]:
        """Those that exist. A record never leads us to touch a file elsewhere."""
        paths = (self.path / name for name in names)
        return [p for p in paths if p.is_file() and p.resolve().is_relative_to(self.path)]


def _keeps_the_verdicts(record: Record, earlier: Record) -> bool:
    def questions(of: Record) -> set[object]:
        return {
            (one.method, one.baseline, one.measure) for one in of.confirmed or [] if one.verdict
        }

    runs, earlier_runs = ({run.folder for run in one.runs} for one in (record, earlier))
    return not questions(earlier) or (
        questions(record) >= questions(earlier) and runs >= earlier_runs
    )


def _names(entry: LabelledOrder) -> dict[str, Any]:
    return {"protocol": entry.protocol, "order": entry.label, "order_id": entry.order.id}


def _matrix_files(labels: Iterable[str]) -> dict[str, str]:
    """Labels such as "wd (a)" and "wd [a]" have one slug, and need two files."""
    files, taken = {}, set()
    for label in labels:
        name = slug(label) + f"-{digest(label)[:8]}" * (slug(label).casefold() in taken)
        files[label] = f"distances/{name}.npz"
        taken.add(name.casefold())
    return files


def _export(order: str, target: str) -> str:
    return order.removesuffix(".json") + (".txt" if target == "txt" else f".{target}.txt")
