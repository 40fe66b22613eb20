"""From study folders and CSV files to what a report shows, split by data set and protocol."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import pandas as pd

from ..distances.matrix import DistanceMatrix
from ..errors import InputError, unknown
from ..files import existing_file
from ..learners.outcome import Outcome
from ..orders.order import Order
from ..progress import log
from .record import RESULTS, Published, Record
from .rows import ACCURACIES, MEASURES, SETTING, join_results, read_results, score_columns


@dataclass
class Evidence:
    """The runs of one data set under one protocol. Nothing is ever pooled across two of these."""

    dataset: str
    protocol: str
    measure: str
    rows: pd.DataFrame  # every row, with the measure again as `accuracy`
    # The rest is known only for a study's own folder.
    orders: dict[str, Order] = field(default_factory=dict)  # by order_id
    results: dict[tuple[str, str, str], Outcome] = field(default_factory=dict)
    matrices: dict[str, DistanceMatrix] = field(default_factory=dict)
    superclasses: dict[str, str] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    published: list[Published] = field(default_factory=list)
    errors: dict[tuple[str, str, str], str] = field(default_factory=dict)
    outdated: dict[tuple[str, str, str], str] = field(default_factory=dict)
    kept: dict[tuple[str, str, str], str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.dataset, self.protocol])) or "Results"

    @property
    def measure_name(self) -> str:
        return self.measure.replace("_", " ")

    @property
    def runs(self) -> pd.DataFrame:
        """The rows that have a result."""
        return self.rows.dropna(subset="accuracy")

    @property
    def methods(self) -> list[str]:
        finished = set(self.runs["method"])
        return [method for method in self.rows["method"].unique() if method in finished]

    @property
    def scores(self) -> list[str]:
        return [column for column in score_columns(self.rows) if self.rows[column].notna().any()]

    @property
    def labelled_orders(self) -> pd.DataFrame:
        """A row for each label of an order, with its family, order_id and scores."""
        return self.rows.drop_duplicates(["order", "order_id"])[
            ["family", "order", "order_id", *self.scores]
        ]


def gather(sources: Sequence[Path], measure: str | None) -> list[Evidence]:
    if not sources:
        raise InputError("There is nothing to report on. Give a study's folder or a CSV file.")
    frames, studies = [], []
    for source in sources:
        path = existing_file(source / RESULTS if source.is_dir() else source)
        record = Record.find(path.parent) if path.name == RESULTS else None
        frames.append(read_results(path, known_percent=record is not None and record.wrote(path)))
        if record is not None:
            studies.append((path.parent, record))
    _check_labels_agree(studies)
    joined = join_results(frames)
    gathered = []
    for (dataset, protocol), rows in joined.groupby(SETTING, sort=False):
        own = [
            (folder, record)
            for folder, record in studies
            if (dataset, protocol) in {(record.dataset, entry.protocol) for entry in record.orders}
        ]
        chosen = _measure(measure, rows, [record for _, record in own])
        evidence = Evidence(str(dataset), str(protocol), chosen, rows.assign(accuracy=rows[chosen]))
        for folder, record in own:
            _add_study(evidence, folder, record)
        gathered.append(evidence)
    return gathered


def _measure(asked: str | None, rows: pd.DataFrame, records: Sequence[Record]) -> str:
    filled = [column for column in ACCURACIES if rows[column].notna().any()]
    if asked is None:
        wanted = [record.published.measure for record in records if record.published]
        return next(iter([column for column in wanted if column in filled] + filled), ACCURACIES[0])
    if asked not in ACCURACIES:
        raise unknown("measure", asked, ACCURACIES)
    if filled and asked not in filled:
        raise InputError(f"--measure: no row gives {asked}. Fill it in, or use {filled[0]}.")
    return asked


def _check_labels_agree(studies: Sequence[tuple[Path, Record]]) -> None:
    """Two studies may share a label only if it means the same in both."""
    for (folder, record), (other_folder, other) in combinations(studies, 2):
        protocols = {entry.protocol for entry in record.orders}
        if record.dataset != other.dataset or protocols.isdisjoint(
            entry.protocol for entry in other.orders
        ):
            continue
        differing = [
            f"method {theirs!r}"
            for ours, theirs in _shared(record.methods, other.methods)
            if not record.same_method(ours, other, theirs)
        ] + [
            f"score {theirs!r}"
            for ours, theirs in _shared(record.scores, other.scores)
            if record.scores[ours] != other.scores[theirs]
        ]
        if differing:
            raise InputError(
                f"{folder} and {other_folder}: the {differing[0]} has other settings or other "
                "data in each. Give it another label in one study file and run that study again; "
                "its finished runs are kept."
            )


def _shared(ours: Iterable[str], theirs: Iterable[str]) -> list[tuple[str, str]]:
    spelt = {label.casefold(): label for label in theirs}
    return [(label, spelt[label.casefold()]) for label in ours if label.casefold() in spelt]


def _add_study(evidence: Evidence, folder: Path, record: Record) -> None:
    evidence.superclasses |= record.superclasses
    evidence.titles |= record.titles
    if record.published is not None and record.published not in evidence.published:
        evidence.published.append(record.published)
    absent = []

    def present(name: str) -> bool:
        if not (folder / name).exists():
            absent.append(name)
        return name not in absent

    for order in record.orders:
        if order.protocol == evidence.protocol and present(order.file):
            evidence.orders[order.order_id] = Order.load(folder / order.file)
    for label, name in record.matrices.items():
        if present(name):
            evidence.matrices[label] = DistanceMatrix.load(folder / name)
    reported = evidence.runs.groupby(["method", "order_id", "seed"])[MEASURES[0]].first()
    for run in record.runs:
        key = (run.method, run.order_id, str(run.seed))
        if run.protocol != evidence.protocol:
            continue
        if key in reported.index and run.outdated:
            evidence.outdated[key] = run.outdated
        if key in reported.index and run.kept:
            evidence.kept[key] = run.kept
        if run.error is not None:
            evidence.errors[key] = run.error
        elif key in reported.index and present(run.folder):
            result = Outcome.load(folder / run.folder)
            # A row that someone has edited no longer describes this folder.
            if math.isclose(result.final_accuracy, reported[key], abs_tol=0.01):
                evidence.results[key] = result
    if absent:
        log.warning(
            "%s: %d of the study's files are missing, such as %s. Curves, strips and per-class "
            "figures leave them out.",
            folder,
            len(absent),
            absent[0],
        )
