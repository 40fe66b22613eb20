"""From folders and files of results to the runs of each data set and protocol."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from ...datasets.catalog import is_builtin, load_manifest
from ...distances.matrix import DistanceMatrix
from ...errors import InputError, some
from ...files import existing_file
from ...learners import legacy
from ...learners.claim import is_finished, stored_error
from ...learners.outcome import Outcome
from ...learners.reads import Input, disagreement
from ...measures import FINAL, MEASURES, MODELLED, WORST_CLASS, find_measure
from ...orders.families import DRAWN, ICARL_SEED, Role, is_usual, plain_family, role_named, role_of
from ...orders.order import Order
from ...progress import log
from ..record import RESULTS, STRESS_RECORD, Record
from ..result_set import ResultSet
from .joining import join_results
from .log_rows import (
    fill_settings,
    holds_logs,
    logged_copies,
    logs_beside,
    require_classifier,
    require_orders,
    with_logs,
)
from .logged import LoggedRun, StudyMethod
from .results_file import SETTING, read_results
from .study_logs import LOGS

Roles = dict[tuple[str, str], Role]  # by an order's label, in lower case, and its order_id


def gather(
    sources: Sequence[Path], measure: str | None = None, *, classifier: Sequence[str] = ()
) -> list[ResultSet]:
    if not sources:
        raise InputError("There is nothing to report on. Give a folder, logs or a CSV file.")
    frames, studies, paths = [], [], list(filter(holds_logs, sources))
    typed, edited = set[str](), set[Path]()  # methods with typed rows; folders with edited logs
    planned: dict[Path, set[str]] = {}  # each study's methods
    for source in (source for source in sources if source not in paths):
        path = source / RESULTS if source.is_dir() else source
        record = Record.find(path.parent) if path.name == RESULTS else None
        unfinished = f"{path.parent}: its stress test is unfinished. Run that command again."
        if record and record.confirmed == []:
            raise InputError("\n".join([unfinished, *record.failed_searches.values()]))
        if not record and (source / STRESS_RECORD).exists():  # 0.2 wrote its record at the end
            raise InputError(unfinished)
        is_ours = record is not None and record.wrote(existing_file(path))
        frames.append(read_results(path, known_percent=is_ours, measure=measure))
        if record is not None:
            studies.append((path.parent, record))
            if is_ours:
                frames[-1] = _without_logged(frames[-1], path.parent, record)
                _add_measures(frames[-1], path.parent, record)
                _catch_up(frames[-1], path.parent, record)
            elif (copies := logged_copies(frames[-1], path.parent, record)) is None:
                edited.add(path.parent)
            else:
                frames[-1] = frames[-1].drop(copies)
            planned[path.parent] = set(frames[-1]["method"])
        if not is_ours:
            filled = frames[-1][list(MEASURES)].notna().any(axis=1) | frames[-1]["curve"].map(bool)
            typed |= set(frames[-1].loc[filled, "method"].str.casefold())
    _check_labels_agree(studies)
    logs, methods = logs_beside(paths, studies, classifier, edited)
    require_classifier(logs, typed - {method.label.casefold() for method in methods}, classifier)
    require_orders(logs, studies, planned)
    if not (frames := with_logs(frames, logs, studies)):
        causes = (f"{start.source} ({start.problem})" for start in logs.left_out)
        raise InputError(f"No run in these logs is finished and readable: {some(causes, 3)}.")
    fill_settings(frames)
    gathered = []
    for (dataset, protocol), rows in join_results(frames).groupby(SETTING, sort=False):
        own = [
            (folder, record)
            for folder, record in studies
            if (dataset, protocol) in {(record.dataset, entry.protocol) for entry in record.orders}
        ]
        chosen = _measure(measure, rows, [record for _, record in own])
        rows = rows.assign(accuracy=rows[chosen])
        results = ResultSet(str(dataset), str(protocol), MEASURES[chosen], rows)
        recorded = _add_logs(results, logs.runs, methods)
        for folder, record in own:
            recorded |= _add_study(results, folder, record)
        results.only_stress = len(studies) == len(sources) and all(r.confirmed for _, r in own)
        _give_roles(results, recorded)
        _check_outdated_stand_apart(results)
        gathered.append(results)
    gathered[0].logs.left_out.extend(logs.left_out)
    return gathered


def _without_logged(rows: pd.DataFrame, folder: Path, record: Record) -> pd.DataFrame:
    """Those are joined anew, since the study's own runs may have shown other settings by now."""
    if not (folder / LOGS).exists():
        return rows
    own = {run.names for run in record.runs}
    names = rows[["protocol", "method", "order", "seed"]].itertuples(index=False, name=None)
    return rows[rows[FINAL.name].isna() | np.array([one in own for one in names])].copy()


def _add_logs(
    results: ResultSet, runs: Sequence[LoggedRun], methods: Sequence[StudyMethod]
) -> Roles:
    """Returns the roles of their orders."""
    spelt = {method.casefold(): method for method in results.rows["method"].unique()}
    here = set(results.rows[["method", "order_id", "seed"]].itertuples(index=False, name=None))
    picks = {spelt.get(method.label.casefold(), ""): method.classifier for method in methods}
    roles: Roles = {}
    for run in runs:
        key = (spelt.get(run.method.casefold(), ""), run.order_id, run.seed)
        is_here = (run.dataset, run.protocol) == (results.dataset, results.protocol)
        if key not in here or (run.dataset and not is_here):
            continue
        results.logs.runs.append(replace(run, method=key[0]))
        picks[key[0]] = run.classifier
        if run.sizes:
            results.outcomes[key] = run.outcome
        if run.order:
            results.orders[run.order_id] = run.order
        if run.order and run.order.dataset and is_builtin(run.order.dataset):
            manifest = load_manifest(run.order.dataset)
            results.superclasses |= manifest.superclasses
            results.titles |= manifest.titles
        if run.drawn[1]:
            roles[run.drawn[0].casefold(), run.order_id] = role_of(run.drawn[1])
    results.classifiers = {name: pick.upper() for name, pick in picks.items() if name and pick}
    return roles


def _add_measures(rows: pd.DataFrame, folder: Path, record: Record) -> None:
    """Fill in the measures for which an earlier release's results.csv has no column."""
    lacking = rows[rows[FINAL.name].notna() & rows[WORST_CLASS.name].isna()]
    folders = {run.names: folder / run.folder for run in record.runs}
    for row, *names in lacking[["protocol", "method", "order", "seed"]].itertuples():
        if (path := folders.get(tuple(names))) and is_finished(path):
            outcome = Outcome.load(path)
            for name in MEASURES.keys() - MODELLED:
                rows.loc[row, name] = np.array(getattr(outcome, name), float)


def _catch_up(rows: pd.DataFrame, folder: Path, record: Record) -> None:
    """Fill in the runs that jobs have ended since the folder's results.csv was written."""
    empty = rows.loc[rows[FINAL.name].isna(), ["protocol", "method", "order", "seed"]]
    blank = {tuple(names): row for row, *names in empty.itertuples()}
    known: dict[Input, str] = {}
    for run in sorted(record.runs if blank else [], key=lambda run: run.names in blank):
        path = folder / run.folder
        if not is_finished(path):
            run.error = stored_error(path)
        elif not run.kept:
            run.error = disagreement(path, known)
        if run.names in blank and is_finished(path) and not run.error:
            outcome = Outcome.load(path)
            rows.loc[blank[run.names], list(MEASURES)] = np.array(
                [getattr(outcome, m) for m in MEASURES], float
            )


def _measure(asked: str | None, rows: pd.DataFrame, records: Sequence[Record]) -> str:
    filled = [column for column in MEASURES if rows[column].notna().any()]
    if asked is None:
        wanted = [found.measure for record in records for found in record.confirmed or []]
        wanted += [record.published.measure for record in records if record.published]
        return next(iter([column for column in wanted if column in filled] + filled), FINAL.name)
    find_measure(asked, MEASURES)
    if filled and asked not in filled:
        where = " of " * any(names := rows.iloc[0][SETTING]) + ", ".join(filter(None, names))
        raise InputError(
            f"--measure: no row{where} gives {asked}. Fill it in, leave those runs out, or use "
            f"{filled[0]}."
        )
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
            if not legacy.same_method(record, ours, other, theirs)
            or not _read_the_same([(folder, record, ours), (other_folder, other, theirs)])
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


def _read_the_same(labels: Iterable[tuple[Path, Record, str]]) -> bool:
    known: dict[Input, str] = {}
    return not any(
        disagreement(folder / run.folder, known, Path.cwd())  # as if in one project
        for folder, record, label in labels
        for run in record.runs
        if run.method == label and not (run.kept or run.error)
    )


def _shared(ours: Iterable[str], theirs: Iterable[str]) -> list[tuple[str, str]]:
    spelt = {label.casefold(): label for label in theirs}
    return [(label, spelt[label.casefold()]) for label in ours if label.casefold() in spelt]


def _check_outdated_stand_apart(results: ResultSet) -> None:
    outdated = {method for method, _, _ in results.outdated}
    for key in results.folders:
        if key[0] in outdated and key not in results.outdated:
            raise InputError(
                f"{results.folders[key]}: is a current run of {key[0]!r}, and others under that "
                "label are outdated, so they cannot be averaged. Report the studies apart, or "
                "repeat the outdated runs with 'classorder study --retrain'."
            )


def _give_roles(results: ResultSet, recorded: Roles) -> None:
    """A label stands in for a record only where no order has a record of its draw."""
    rows = results.rows
    results.by_label = not set(recorded.values()) & set(DRAWN)
    by_id = {key: role for (_, key), role in recorded.items()}
    if "balanced" in {*recorded.values(), *map(role_named, rows["family"].unique())}:
        # A family of its own, so that no other shuffle takes it into the mean.
        usual = rows["order_id"].isin([k for k, o in results.orders.items() if is_usual(o.origin)])
        usual |= rows["order"].map(plain_family) == (own_family := f"seed-{ICARL_SEED}")
        rows.loc[usual & (rows["family"] != "icarl"), "family"] = own_family
    sizes = rows.groupby("family")["order_id"].nunique()
    claimed = {family: role_named(family) for family in rows["family"].unique()}
    any_drawn = bool(set(claimed.values()) & set(DRAWN))

    def role(family: str, label: str, key: str) -> Role:
        if (known := recorded.get((label.casefold(), key), by_id.get(key, "listed"))) != "listed":
            return known
        if not results.by_label:
            return "listed" if claimed[family] in DRAWN else claimed[family]
        is_sample = any_drawn or plain_family(family) == "seed"
        if claimed[family] == "listed" and is_sample and sizes[family] > 1:
            return "random"  # several orders under a label of the user's own are a sample too
        return claimed[family]

    roles = [role(*names) for names in rows[["family", "order", "order_id"]].to_numpy()]
    rows["role"] = roles
    mixed = rows.groupby("family")["role"].nunique() > 1

    def name(family: str, own: Role) -> str:
        """With the role, where the label alone would mislead or would stand for two."""
        misleads = claimed[family] != own and (mixed[family] or claimed[family] != "listed")
        return f"{family} ({own})" if misleads else family

    rows["family"] = list(map(name, rows["family"], roles))


def _add_study(results: ResultSet, folder: Path, record: Record) -> Roles:
    """Returns the roles that its order files record."""
    results.superclasses |= record.superclasses
    results.titles |= record.titles
    results.failed_searches |= record.failed_searches
    if record.published is not None and record.published not in results.published:
        results.published.append(record.published)
    absent: dict[str, None] = {}

    def present(name: str) -> bool:
        if not (folder / name).exists():
            absent[name] = None
        return name not in absent

    roles: Roles = {}
    for entry in record.orders:
        if entry.protocol == results.protocol and present(entry.file):
            results.orders[entry.order_id] = order = Order.load(folder / entry.file)
            # Whatever its origin, an order that was handed to a stress test is none of its draws.
            given = record.confirmed is not None and entry.family == "given"
            roles[entry.order.casefold(), entry.order_id] = (
                "chosen" if given else role_of(order.origin)
            )
    for label, name in record.matrices.items():
        if present(name):
            results.matrices[label] = DistanceMatrix.load(folder / name)
    # Joined files spell a label as the first of them does.
    spelt = {method.casefold(): method for method in results.rows["method"].unique()}
    for found in record.confirmed or []:
        if found.worst_order_id in results.place and found.method.casefold() in spelt:
            baseline = found.baseline and spelt.get(found.baseline.casefold(), found.baseline)
            names = {"method": spelt[found.method.casefold()], "baseline": baseline}
            results.confirmed.append(found.model_copy(update=names))
    filled = results.rows.dropna(subset="accuracy")  # `runs` would cache them without their roles
    reported = filled.groupby(["method", "order_id", "seed"])[FINAL.name].first().to_dict()
    for run in record.runs:
        key = (spelt.get(run.method.casefold(), run.method), run.order_id, str(run.seed))
        if run.protocol != results.protocol:
            continue
        if key in reported and run.outdated:
            results.outdated[key] = run.outdated
        if key in reported and run.kept:
            results.kept[key] = run.kept
        if run.error is not None:
            results.errors[key] = run.error
        elif key in reported and present(f"{run.folder}/result.json"):
            outcome = Outcome.load(folder / run.folder)
            # A row that someone has edited no longer describes this folder.
            if math.isclose(outcome.final_accuracy, reported[key], abs_tol=0.01):
                results.outcomes[key], results.folders[key] = outcome, folder / run.folder
    if absent:
        log.warning(
            "%s: %d of the study's files are missing, such as %s. Curves, strips and per-class "
            "figures leave them out.",
            folder,
            len(absent),
            next(iter(absent)),
        )
    return roles
