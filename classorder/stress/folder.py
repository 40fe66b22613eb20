"""A stress test's folder: the orders that it found, results.csv and the two records."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..datasets.manifest import Manifest
from ..errors import InputError
from ..files import written_whole
from ..hashing import digest, file_sha256
from ..learners.outcome import MEASURES
from ..orders.order import Order
from ..results.record import RESULTS, Interval, OrderEntry, Record, RunEntry
from ..results.rows import plain_label, write_results
from ..studies.matrices import CACHE, content_key, slug
from ..studies.orders import protocol_label
from .finding import Finding, Group
from .record import STRESS_RECORD, FittedRun, StressRecord, Tested
from .runner import Run

REPORT = "report.html"


def check_folder(folder: Path) -> None:
    """Refuse a folder that is not a stress test's, or whose results someone has edited."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, where a folder goes. Give another --out.")
    if StressRecord.find(folder) is None and any(folder.glob("[!.]*")):
        raise InputError(f"{folder}: holds other files and no {STRESS_RECORD}. Give another --out.")
    record = Record.find(folder)
    if (folder / RESULTS).exists() and not (record and record.wrote(folder / RESULTS)):
        raise InputError(
            f"{folder / RESULTS}: has been edited, and would be overwritten. Rename it, or give "
            "another --out."
        )


@dataclass(frozen=True)
class StressFolder:
    """Its files describe the last command. The runs of earlier ones stay, and are used again."""

    out: Path  # as the user gave it
    manifest: Manifest
    findings: Sequence[Finding]
    several: bool  # learners were asked for

    def summary(self) -> dict[str, Any]:
        """What --json prints."""
        learners = {finding.subject.label: self._summary(finding) for finding in self.findings}
        return {"learners": learners} if self.several else learners.popitem()[1]

    def file(self, finding: Finding, group: Group, index: int = 0) -> str:
        """Of the order of one of the group's runs."""
        if group.family == "random":
            return f"orders/random-{index}.json"
        if group.family == "given":
            return f"orders/{slug(group.label)}-{group.order.id}.json"
        label = finding.subject.label
        name = label if slug(label) == label.casefold() else f"{slug(label)}-{digest(label)[:8]}"
        return f"learners/{name}/" * self.several + f"{group.family}.json"

    def write(self, record: StressRecord) -> None:
        check_folder(self.out)
        earlier = Record.find(self.out)
        orders, rows, runs = {}, {}, {}
        for finding in self.findings:
            for group in finding.groups:
                for index, run in enumerate(group.runs):
                    entry = self._entry(finding, group, index)
                    if entry.file not in orders:
                        self._saved_form(finding, group, run).save(self.out / entry.file)
                    orders[entry.file] = entry
                    for row, stored in self._rows(entry, run):
                        # Learners share their baseline's runs on the shuffles.
                        key = (stored.method, stored.order, stored.seed)
                        rows[key], runs[key] = row, stored
        record.learners = [self._tested(finding) for finding in self.findings]
        record.save(self.out)
        results = self.out / RESULTS
        # The record names both versions first, so a stop in between does not look like an edit.
        with written_whole(results) as scratch:
            write_results(scratch, pd.DataFrame(list(rows.values())))
            Record(
                dataset=plain_label(self.manifest.name),
                orders=list(orders.values()),
                runs=list(runs.values()),
                methods={p.method: p.job.method_key for f in self.findings for p in f.parts},
                released_methods={},
                superclasses=self.manifest.superclasses,
                titles=self.manifest.titles,
                confirmed=[finding.confirmed for finding in self.findings],
                results_sha256=[file_sha256(path) for path in (results, scratch) if path.exists()],
            ).save(self.out)
        for entry in earlier.orders if earlier else []:  # an earlier command's would mislead
            stale = (self.out / entry.file).resolve()
            if entry.file not in orders and stale.is_relative_to(self.out.resolve()):
                stale.unlink(missing_ok=True)

    def _entry(self, finding: Finding, group: Group, index: int) -> OrderEntry:
        order, label = group.runs[index].trial.order, group.label
        if group.family == "random":
            label += f"-{index}"
        elif self.several and group.family != "given":
            label += f"-{finding.subject.label}"
        return OrderEntry(
            protocol=protocol_label(order.sizes),
            family=group.family,
            order=label,
            order_id=order.id,
            file=self.file(finding, group, index),
        )

    def _saved_form(self, finding: Finding, group: Group, run: Run) -> Order:
        if group.family not in ("worst", "best"):
            return run.trial.order
        subject, question = finding.subject, finding.question
        origin = {"stress": group.family, "method": subject.label, "measure": question.measure}
        origin |= {"baseline": subject.baseline_label} if subject.baseline_label else {}
        return question.order(group.order.phases, **origin)

    def _rows(self, entry: OrderEntry, run: Run) -> list[tuple[dict[str, Any], RunEntry]]:
        rows = []
        for part in run.parts:
            measured = {name: getattr(part.outcome, name, None) for name in MEASURES}
            row = {
                "dataset": plain_label(self.manifest.name),
                "protocol": entry.protocol,
                "method": part.method,
                **entry.model_dump(include={"family", "order", "order_id"}),
                "seed": run.trial.seed,
                **{name: math.nan if v is None else v for name, v in measured.items()},
            }
            stored = RunEntry(
                **entry.model_dump(include={"protocol", "order", "order_id"}),
                method=part.method,
                seed=run.trial.seed,
                folder=f"runs/{part.job.name}",
                error=part.error,
                outdated=part.job.outdated,
                kept=part.job.kept,
            )
            rows.append((row, stored))
        return rows

    def _tested(self, finding: Finding) -> Tested:
        def fitted(runs: Sequence[Run]) -> list[FittedRun]:
            return [
                FittedRun(folders=[f"runs/{p.job.name}" for p in run.parts], shuffle=run.shuffle)
                for run in runs
            ]

        file = None
        if (distances := finding.searched.distances) is not None:
            file = f"{CACHE}/similarity-{content_key(distances)}.npz"
            distances.save(self.out / file)
        runs, shuffles = finding.runs_for_the_model
        return Tested(
            method=finding.subject.label,
            baseline=finding.subject.baseline_label,
            measure=finding.question.measure,
            fitted=fitted(runs),
            shuffles=fitted(shuffles),
            distances=file,
        )

    def _summary(self, finding: Finding) -> dict[str, Any]:
        found = finding.searched.extremes

        def path(group: Group) -> str:
            return str(self.out / self.file(finding, group))

        def chosen(group: Group, predicted: float, optimal: bool) -> dict[str, Any]:
            figures = _figures(finding.interval(group))
            return {"order": path(group), "predicted": predicted, **figures, "optimal": optimal}

        summary: dict[str, Any] = {
            "measure": finding.question.measure,
            "verdict": finding.verdict,
            "runs": {"search": len(finding.searched.runs), "confirm": len(finding.runs)},
            "worst": chosen(finding.worst, found.worst_predicted, found.worst_optimal),
            "best": chosen(finding.best, found.best_predicted, found.best_optimal),
            "random": _figures(finding.interval(finding.shuffles)),
            "spread": _figures(finding.spread),
            "ease": finding.ease,
            "over": finding.over,
        }
        if lowest := finding.lowest:
            group = next(group for group in finding.groups if group.label == lowest.label)
            order = None if group is finding.shuffles else path(group)
            named = {"label": lowest.label, "order": order, "level": lowest.level}
            summary["search_failed"] = named | _figures(lowest.value)
        if ends := finding.spread_over_images:
            summary["spread_over_images"] = {"low": ends[0], "high": ends[1]}
        if finding.question.gain:
            summary["gain_left"] = finding.gain_left
        if finding.given:
            summary["orders"] = [
                {"label": group.label, "order": path(group), **_figures(finding.interval(group))}
                for group in finding.given
            ]
        if finding.errors:
            summary["failed"] = finding.errors
        return summary


def _figures(interval: Interval | None) -> dict[str, float | None]:
    return interval.model_dump() if interval else dict.fromkeys(Interval.model_fields)
