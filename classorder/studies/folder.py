"""A study's folder: its orders, matrices, results.csv and study.json."""

import math
from pathlib import Path

import pandas as pd

from ..cil.result import RunResult
from ..errors import InputError
from ..files import write_text, written_whole
from ..hashing import file_sha256
from ..orders.export import export_order
from ..orders.score import score_order
from ..progress import log
from ..results.record import RECORD, RESULTS, OrderEntry, Record, RunEntry
from ..results.rows import MEASURES, SCORE, plain_label, write_results
from ..runs.task import Task
from .matrices import CACHE, content_key, slug
from .orders import StudyOrder
from .plan import Plan

TARGETS = ("avalanche", "continuum", "facil", "pycil", "mammoth", "txt")


def check_folder(folder: Path) -> None:
    """Refuse a folder that is not a study's, or whose results someone has filled in or edited."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, where the study's folder goes. Give another --out.")
    if (record := Record.find(folder)) is not None:
        if (folder / RESULTS).exists() and not record.wrote(folder / RESULTS):
            raise InputError(
                f"{folder / RESULTS}: has been edited, and would be overwritten. Rename it, or "
                "give another --out; 'classorder report' reads several files together."
            )
    elif any(path.name != CACHE for path in folder.glob("[!.]*")):
        raise InputError(f"{folder}: holds other files and no {RECORD}. Give another --out.")


class StudyFolder:
    """Writes a completed plan, and keeps results.csv up to date as its runs end."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.path = plan, plan.folder
        self.dataset = plain_label(plan.matrices.manifest.name)
        labelled = plan.matrices.labels().items()
        self.matrices = {label: m for label, spec in labelled if (m := plan.matrices.find(spec))}
        self.scores = {
            entry.file: {
                SCORE + label: score_order(entry.order, matrix).value
                for label, matrix in self.matrices.items()
            }
            for entry in plan.orders
        }
        self.tasks = {row.task.name: row.task for row in plan.rows if row.task}
        self.results: dict[str, RunResult] = {
            name: result for name, task in self.tasks.items() if (result := task.result())
        }
        self.errors: dict[str, str] = {}
        earlier = Record.find(self.path)
        self.save()
        self._write_orders(earlier)

    @property
    def unfinished(self) -> list[Task]:
        return [task for name, task in self.tasks.items() if name not in self.results]

    def finish(self, task: Task, error: str | None) -> None:
        if result := task.result():
            self.results[task.name] = result
        else:
            self.errors[task.name] = error or f"Its result is not in {task.folder}."

    def frame(self) -> pd.DataFrame:
        """The rows of results.csv."""
        rows = []
        for number, row in enumerate(self.plan.rows):
            order, result = row.order, row.task and self.results.get(row.task.name)
            measured = {name: getattr(result, name, None) for name in MEASURES}
            rows.append(
                {
                    "dataset": self.dataset,
                    "protocol": order.protocol,
                    "method": row.method,
                    "family": order.family,
                    "order": order.label,
                    "order_id": order.order.id,
                    "seed": row.seed,
                    **{name: math.nan if v is None else v for name, v in measured.items()},
                    **self.scores[order.file],
                    **({} if row.task else {"task": number, "order_file": order.file}),
                }
            )
        return pd.DataFrame(rows)

    def save(self) -> None:
        check_folder(self.path)
        results = self.path / RESULTS
        # The record names both versions first, so a stop in between does not look like an edit.
        with written_whole(results) as scratch:
            write_results(scratch, self.frame())
            current = [file_sha256(results)] if results.exists() else []
            self._record([*current, file_sha256(scratch)]).save(self.path)

    def _record(self, results_sha256: list[str]) -> Record:
        plan, manifest = self.plan, self.plan.matrices.manifest
        return Record(
            dataset=self.dataset,
            orders=[
                OrderEntry(**_names(entry), family=entry.family, file=entry.file)
                for entry in plan.orders
            ],
            runs=[
                RunEntry(
                    **_names(row.order),
                    method=row.method,
                    seed=row.seed,
                    folder=row.task.folder.relative_to(self.path).as_posix(),
                    error=self.errors.get(row.task.name),
                )
                for row in plan.rows
                if row.task
            ],
            methods=plan.method_keys,
            scores={label: content_key(matrix) for label, matrix in self.matrices.items()},
            matrices={label: _matrix_file(label) for label in self.matrices},
            superclasses=manifest.superclasses,
            titles=manifest.titles,
            published=plan.study.published,
            results_sha256=results_sha256,
        )

    def _write_orders(self, earlier: Record | None) -> None:
        written: set[Path] = set()
        for label, matrix in self.matrices.items():
            matrix.save(self.path / _matrix_file(label))
            written.add(self.path / _matrix_file(label))
        refusals: dict[str, InputError] = {}
        for entry in self.plan.orders:
            path = self.path / entry.file
            entry.order.save(path)
            written.add(path)
            for target in [] if self.plan.trains else TARGETS:
                try:
                    write_text(_export_file(path, target), export_order(entry.order, target))
                    written.add(_export_file(path, target))
                except InputError as error:
                    refusals.setdefault(target, error)
        for target, refusal in refusals.items():
            log.warning("Some orders have no %s export. %s", target, refusal)
        if earlier is not None:  # what an earlier version of the study left would mislead
            orders = [self.path / entry.file for entry in earlier.orders]
            exports = [_export_file(path, target) for path in orders for target in TARGETS]
            matrices = [self.path / name for name in earlier.matrices.values()]
            for stale in {*orders, *exports, *matrices} - written - self._inputs():
                if stale.resolve().is_relative_to(self.path):
                    stale.unlink(missing_ok=True)

    def _inputs(self) -> set[Path]:
        files = [file for spec in self.plan.study.orders for file in spec.file or []]
        files += [spec.distances for spec in self.plan.matrices.asked if spec.distances]
        return set(map(Path, files))


def _names(entry: StudyOrder) -> dict[str, str]:
    return {"protocol": entry.protocol, "order": entry.label, "order_id": entry.order.id}


def _matrix_file(label: str) -> str:
    return f"distances/{slug(label)}.npz"


def _export_file(order: Path, target: str) -> Path:
    return order.with_suffix(".txt" if target == "txt" else f".{target}.txt")
