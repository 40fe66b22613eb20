"""A study's folder: its orders, matrices, results.csv and study.json."""

import math
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ..errors import InputError
from ..files import set_aside, write_text, written_whole
from ..hashing import digest, file_sha256
from ..learners.claim import is_cut_off
from ..learners.outcome import Outcome
from ..orders.export import export_order
from ..orders.parsing.forms import split_pick
from ..orders.score import score_order
from ..progress import log
from ..results.record import RECORD, RESULTS, OrderEntry, Record, RunEntry
from ..results.rows import MEASURES, SCORE, plain_label, write_results
from ..runs.job import Job
from .matrices import CACHE, content_key, slug
from .orders import StudyOrder
from .plan import PlannedRun, StudyPlan

TARGETS = ("avalanche", "continuum", "facil", "pycil", "pilot", "mammoth", "txt")


def check_folder(folder: Path, *, trains: bool) -> None:
    """Refuse a folder that is not a study's, or whose results would be lost."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, where the study's folder goes. Give another --out.")
    if is_cut_off(folder / RECORD):
        if not ((folder / "orders").is_dir() or (folder / RESULTS).exists()):
            raise InputError(f"{folder}: holds a {RECORD} of something else. Give another --out.")
        record = None
    elif (record := Record.find(folder)) is None:
        rebuilding = any(folder.glob(f"{RECORD}.damaged*"))
        if not rebuilding and any(path.name != CACHE for path in folder.glob("[!.]*")):
            raise InputError(f"{folder}: holds other files and no {RECORD}. Give another --out.")
    elif record.confirmed is not None:
        raise InputError(f"{folder}: holds a stress test. Give another --out.")
    if not trains and any(folder.glob("runs/*/result.json")):
        raise InputError(
            f"{folder}: holds trained runs, and --plan would blank their {RESULTS}. Give another "
            "--out."
        )
    if record and (folder / RESULTS).exists() and not record.wrote(folder / RESULTS):
        raise InputError(
            f"{folder / RESULTS}: has been edited, and would be overwritten. Rename it, or "
            "give another --out; 'classorder report' reads several files together."
        )


class StudyFolder:
    """Writes a completed plan, and keeps results.csv up to date as its runs end."""

    def __init__(self, plan: StudyPlan) -> None:
        self.plan, self.path = plan, plan.folder
        self.dataset = plain_label(plan.matrices.manifest.name)
        labelled = plan.matrices.labels().items()
        self.matrices = {label: m for label, spec in labelled if (m := plan.matrices.find(spec))}
        self.matrix_files = _matrix_files(self.matrices)
        self.scores = {
            entry.file: {
                SCORE + label: score_order(entry.order, matrix).value
                for label, matrix in self.matrices.items()
            }
            for entry in plan.orders
        }
        # Order by order, so that a half-finished study already compares its methods.
        place = {entry.file: place for place, entry in enumerate(plan.orders)}
        in_turn = sorted(plan.rows, key=lambda row: (place[row.order.file], row.seed))
        self.jobs = {row.job.name: row.job for row in in_turn if row.job}
        self.outcomes: dict[str, Outcome] = {}
        self.errors: dict[str, str] = {}
        self.look_for_outcomes(were_there=True)
        # An outdated run is never averaged with a current one: beside those, it has its own label.
        self._has_current = {row.method for row in plan.rows if row.job and not row.job.outdated}
        if is_cut_off(self.path / RECORD):
            if (self.path / RESULTS).exists():
                set_aside(
                    self.path / RESULTS, f"may hold edits, which a damaged {RECORD} cannot tell"
                )
            set_aside(self.path / RECORD)
        earlier = Record.find(self.path)
        self.save()
        self._write_orders(earlier)

    @property
    def unfinished(self) -> list[Job]:
        return [job for name, job in self.jobs.items() if name not in self.outcomes]

    def look_for_outcomes(self, *, were_there: bool = False) -> None:
        for job in self.unfinished:
            if job.finished:
                self.finish(job, None, was_there=were_there)

    def finish(self, job: Job, error: str | None, *, was_there: bool = False) -> None:
        if not was_there and (mixed := self.plan.journal.disagreement(job)):
            self.errors[job.name] = mixed
        elif outcome := job.outcome():
            self.outcomes[job.name] = outcome
            if not self.plan.study.keep_checkpoints:
                job.drop_checkpoints()
        else:
            self.errors[job.name] = error or f"Its result is not in {job.folder}."

    def _label(self, row: PlannedRun) -> str:
        apart = row.job and row.job.outdated and row.method in self._has_current
        return f"{row.method} (outdated)" if apart else row.method

    def frame(self) -> pd.DataFrame:
        """The rows of results.csv."""
        rows = []
        for number, row in enumerate(self.plan.rows):
            order, result = row.order, row.job and self.outcomes.get(row.job.name)
            measured = {name: getattr(result, name, None) for name in MEASURES}
            rows.append(
                {
                    "dataset": self.dataset,
                    "protocol": order.protocol,
                    "method": self._label(row),
                    "family": order.family,
                    "order": order.label,
                    "order_id": order.order.id,
                    "seed": row.seed,
                    **{name: math.nan if v is None else v for name, v in measured.items()},
                    **self.scores[order.file],
                    **({} if row.job else {"task": number, "order_file": order.file}),
                }
            )
        return pd.DataFrame(rows)

    def save(self) -> None:
        check_folder(self.path, trains=self.plan.trains)
        results = self.path / RESULTS
        # The record names both versions first, so a stop in between does not look like an edit.
        with written_whole(results) as scratch:
            write_results(scratch, self.frame())
            current = [file_sha256(results)] if results.exists() else []
            self._record([*current, file_sha256(scratch)]).save(self.path)

    def _record(self, results_sha256: list[str]) -> Record:
        plan, manifest = self.plan, self.plan.matrices.manifest
        finished = [row for row in plan.rows if row.job and row.job.name in self.outcomes]
        jobs = {self._label(row): row.job for row in [*plan.rows, *finished[::-1]] if row.job}
        return Record(
            dataset=self.dataset,
            orders=[
                OrderEntry(**_names(entry), family=entry.family, file=entry.file)
                for entry in plan.orders
            ],
            runs=[
                RunEntry(
                    **_names(row.order),
                    method=self._label(row),
                    seed=row.seed,
                    folder=row.job.folder.relative_to(self.path).as_posix(),
                    error=self.errors.get(row.job.name),
                    outdated=row.job.outdated,
                    kept=row.job.kept,
                )
                for row in plan.rows
                if row.job
            ],
            methods={label: job.method_key for label, job in jobs.items()},
            released_methods={
                self._label(row): key
                for row in plan.rows
                if row.job and (key := row.job.released_method_key)
            },
            scores={label: content_key(matrix) for label, matrix in self.matrices.items()},
            matrices=self.matrix_files,
            superclasses=manifest.superclasses,
            titles=manifest.titles,
            published=plan.study.published,
            results_sha256=results_sha256,
        )

    def _write_orders(self, earlier: Record | None) -> None:
        written: set[Path] = set()
        for label, matrix in self.matrices.items():
            matrix.save(self.path / self.matrix_files[label])
            written.add(self.path / self.matrix_files[label])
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
        files = [
            str(split_pick(file)[0]) for spec in self.plan.study.orders for file in spec.file or []
        ]
        files += [spec.distances for spec in self.plan.matrices.asked if spec.distances]
        return set(map(Path, files))


def _names(entry: StudyOrder) -> dict[str, str]:
    return {"protocol": entry.protocol, "order": entry.label, "order_id": entry.order.id}


def _matrix_files(labels: Iterable[str]) -> dict[str, str]:
    """Labels such as "wd (a)" and "wd [a]" have one slug, and need two files."""
    files, taken = {}, set()
    for label in labels:
        name = slug(label) + f"-{digest(label)[:8]}" * (slug(label).casefold() in taken)
        files[label] = f"distances/{name}.npz"
        taken.add(name.casefold())
    return files


def _export_file(order: Path, target: str) -> Path:
    return order.with_suffix(".txt" if target == "txt" else f".{target}.txt")
