"""Logs and single runs as rows of results, beside those of studies and results files."""

import math
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...datasets.catalog import is_builtin, load_manifest
from ...datasets.dataset import DatasetRef
from ...errors import InputError, some, validated
from ...files import read_json
from ...learners.claim import is_finished
from ...learners.learner import Identity
from ...learners.outcome import Outcome
from ...logs.search import find_starts, is_log
from ...logs.start import OURS, Classes, Scores, Start
from ...measures import FINAL, MEASURES
from ...orders.phases import protocol_phases
from ...progress import log
from ..record import RECORD, RESULTS, STRESS_RECORD, OrderEntry, Record
from .logged import LoggedRun, Logs, StudyMethod, logged_runs, with_problem
from .results_file import SETTING
from .study_logs import StudyLogs, as_they_ran

Studies = Sequence[tuple[Path, Record]]
_KEY = [*SETTING, "method", "order_id", "seed"]


def holds_logs(source: Path) -> bool:
    """Or is a single run. Else it is an experiment's folder, or a results file."""
    if source.is_dir():
        return not any((source / name).exists() for name in (RESULTS, RECORD, STRESS_RECORD))
    return is_log(source) or source.suffix == ".log"


def logs_beside(
    paths: Sequence[Path], studies: Studies, classifier: Sequence[str], edited: Container[Path] = ()
) -> tuple[Logs, list[StudyMethod]]:
    """The runs in these paths and those that the studies took; and the studies' methods.

    In an `edited` study, the rows of results.csv stand for its logs.
    """
    singles = [path for path in paths if (path / "run.json").exists()]
    starts = find_starts(path for path in paths if path not in singles)
    starts += map(_single_run, singles)
    methods, taken = [], set()
    for folder, record in studies:
        stored = StudyLogs.find(folder)
        starts += [] if folder in edited else stored.starts
        launched = (run for run in record.runs if (folder / run.folder / "out").exists())
        ended = (run for run in launched if is_finished(folder / run.folder))
        methods += as_they_ran(stored.methods, {run.method: folder / run.folder for run in ended})
        taken |= {run.method for run in record.runs}
    methods = list({method.label: method for method in methods}.values())
    # A study's copy of a start stands for it, unless that was unfinished then.
    once = {start.source: start for start in sorted(starts, key=lambda start: not start.problem)}
    return logged_runs(list(once.values()), classifier, methods, taken), methods


def logged_copies(rows: pd.DataFrame, folder: Path, record: Record) -> list[Any] | None:
    """In a results.csv that was filled in, the rows that --from wrote. None if any was changed."""
    trained, copies = {(run.method, run.order_id, str(run.seed)) for run in record.runs}, []
    for run in logs_beside([], [(folder, record)], ())[0].runs:
        if run.dataset and (run.method, run.order_id, run.seed) not in trained:
            same = (rows[_KEY] == [getattr(run, key) for key in _KEY]).all(axis=1)
            same &= (rows[FINAL.name] - run.outcome.final_accuracy).abs() < 0.01
            if not same.any():
                return None
            copies += list(rows.index[same])
    return copies


def require_classifier(logs: Logs, typed: Container[str], classifier: Sequence[str]) -> None:
    """A method's `typed` rows may be CNN or NME, so no default can join its logs to them."""
    picked = {text.casefold().rpartition("=")[0] for text in classifier}
    for run in logs.runs:
        is_open = picked.isdisjoint(("", name := run.start.method.casefold()))
        if is_open and len(run.start.scores) > 1 and run.method.casefold() in typed:
            raise InputError(
                f"{run.start.source}: has CNN and NME accuracies, and a results file has more runs "
                f"of {run.method}. Say which of the two those are: --classifier {name}=cnn or "
                f"--classifier {name}=nme."
            )


def require_orders(logs: Logs, studies: Studies, methods: Mapping[Path, Iterable[str]]) -> None:
    """A log that names no order may be of an order that a study had its user paste."""
    for folder, record in studies:
        taken = {start.source for start in StudyLogs.find(folder).starts}
        launched = {run.method for run in record.runs}
        elsewhere = {label.casefold() for label in methods[folder] if label not in launched}
        for run in logs.runs:
            is_new = not (run.start.ids or run.start.source in taken)
            if is_new and run.dataset == record.dataset and run.method.casefold() in elsewhere:
                raise InputError(
                    f"{run.start.source}: names no class order, so it cannot be matched to the "
                    f"orders of {folder}. If it ran one of them, fill in {folder / RESULTS} and "
                    "leave the log out. If it is an earlier run, give it to 'study --from'."
                )


def _single_run(folder: Path) -> Start:
    if not is_finished(folder):
        raise InputError(f"{folder}: its run is unfinished. Run that command again.")
    outcome, described = Outcome.load(folder), read_json(folder / "run.json")
    result = read_json(folder / "result.json")
    plain = {"method": described.get("method"), "seed": described.get("seed"), "data": ""}
    plain |= {"split": "test", "phases": outcome.phases, "settings": described.get("recipe", {})}
    identity = validated(folder / "run.json", Identity, described.get("identity", plain))
    ref = validated(folder, DatasetRef, result["dataset"]) if "dataset" in result else None
    arrived = [name for phase in outcome.phases for name in phase]
    names = load_manifest(ref).classes if ref and is_builtin(ref) else tuple(sorted(arrived))
    return Start(
        source=str(folder),
        framework=OURS,
        method=identity.method,
        adopted=Classes(title=Path(ref.name).stem if ref else "", names=names, ref=ref),
        settings=identity.settings | identity.model_dump(include={"data", "code", "split"}),
        seed=identity.seed,
        ids=list(map(names.index, arrived)),
        sizes=list(map(len, outcome.phases)),
        scores={"": Scores(curve=list(outcome.accuracy))},
    )


def log_rows(runs: Sequence[LoggedRun], orders: Iterable[OrderEntry]) -> list[dict[str, Any]]:
    """As `read_results` gives them. A study's order keeps its family."""
    known = {entry.order_id: entry for entry in orders}
    rows = []
    for run in runs:
        (label, origin), entry = run.drawn, known.get(run.order_id)
        measured = {name: getattr(run.outcome, name) for name in MEASURES}
        rows.append(
            {
                **{key: getattr(run, key) for key in _KEY},
                "family": entry.family if entry else origin.get("family", "logged"),
                "order": entry.order if entry and not origin else label,
                **{name: math.nan if value is None else value for name, value in measured.items()},
                "curve": {} if run.sizes else dict(enumerate(run.outcome.accuracy, 1)),
                "source": run.start.source,
            }
        )
    return rows


def with_logs(frames: list[pd.DataFrame], logs: Logs, studies: Studies) -> list[pd.DataFrame]:
    """A run that a study has too leaves `logs`, and a row left blank for a logged run goes."""
    if not logs.runs:
        return frames
    ran = {key for frame in frames for key in _keys(frame[frame[FINAL.name].notna()])}
    for run in [run for run in logs.runs if tuple(getattr(run, key) for key in _KEY) in ran]:
        logs.runs.remove(run)
        logs.left_out.append(with_problem(run.start, "repeat: the study has this run too"))
    if not logs.runs:
        return frames
    logged = pd.DataFrame(log_rows(logs.runs, (one for _, r in studies for one in r.orders)))
    tasks = {(run.method, run.order_id) for _, record in studies for run in record.runs}
    done = {key[2:4] for key in _keys(logged)} - tasks

    def kept(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows[FINAL.name].notna() | np.array([k[2:4] not in done for k in _keys(rows)])]

    return [*map(kept, frames), logged]


def _keys(frame: pd.DataFrame) -> list[tuple[str, ...]]:
    return list(frame[_KEY].itertuples(index=False, name=None))


def fill_settings(frames: Sequence[pd.DataFrame]) -> None:
    """Rows that lack a data set or a protocol take those of the only other rows that they fit."""
    named: dict[tuple[str, ...], set[str]] = {}  # with the labels of their orders
    for frame in frames:
        for dataset, protocol, order in frame[[*SETTING, "order"]].to_numpy():
            if dataset and protocol:
                named.setdefault((dataset, protocol), set()).add(order.casefold())
    for frame in frames:
        for (dataset, protocol), rows in frame.groupby(SETTING):
            phases = len(
                {k[-1] if isinstance(k, tuple) else k for own in rows["curve"] for k in own}
            )
            given = "" if re.fullmatch(r"\d+ phases", str(protocol)) else protocol
            fits = [
                setting
                for setting in ([] if dataset and protocol else named)
                if _letters(str(dataset)) in ("", _letters(setting[0]))
                and given in ("", setting[1])
                and (not phases or protocol_phases(setting[1]) in (None, phases))
            ]
            fits = [one for one in fits if {*rows["order"].str.casefold()} <= named[one]] or fits
            source, titles = rows["source"].iloc[0], [", ".join(one) for one in fits]
            if len(fits) == 1:
                log.warning("%s: takes the data set and protocol of the rest, %s.", source, *titles)
                frame.loc[rows.index, "dataset"], frame.loc[rows.index, "protocol"] = fits[0]
            elif fits:
                log.warning(
                    "%s: could be of %s, so it stands apart. Give it the columns dataset and "
                    "protocol.",
                    *(source, some(titles)),
                )


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
