"""`predict_accuracy`: a learner's accuracy on orders that it has not run. It trains nothing."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .datasets.catalog import load_manifest
from .datasets.dataset import DatasetRef
from .datasets.names import match_names
from .errors import InputError
from .experiments.task import tell_pending
from .experiments.trained_runs import TrainedRuns, trained_runs, with_logged_runs
from .files import PathLike
from .measures import find_measure
from .orders.order import Order
from .orders.phases import cut, describe_sizes
from .progress import log, quietly
from .results.reading.log_rows import holds_logs
from .results.reading.study_logs import LOGS
from .results.record import Record
from .surrogate.fitted.classwise import Layout
from .surrogate.fitted.predictor import Check, Prediction, fit_predictor


def predict_accuracy(
    folder: PathLike,
    orders: PathLike | Order | Sequence[PathLike | Order],
    *,
    method: str | None = None,
    measure: str | None = None,
    classifier: str | Sequence[str] = (),
) -> dict[str, Any]:
    """Predict one new test run of each order, from the runs of a study, a stress test or logs.

    Returns what `classorder predict --json` prints. An `Order` is named there by its id.

    Args:
        method: a label, where the folder has several.
        measure: by default the stress test's, or "average_accuracy". If the stress test had a
            baseline, the gain over it is predicted.
        classifier: for logs, as in `write_report`.
    """
    picks = [classifier] if isinstance(classifier, str) else classifier
    return predictions(folder, orders, method, measure, picks).summary()


@dataclass(frozen=True)
class Forecast:
    orders: list[tuple[str, Prediction]]
    check: Check
    measure: str
    baseline: str | None

    def summary(self) -> dict[str, Any]:
        return {
            "predictions": [{"order": name, **asdict(one)} for name, one in self.orders],
            "check": {"r": self.check.r, "error": self.check.error, "runs": self.check.runs},
        }


def predictions(
    folder: PathLike,
    orders: PathLike | Order | Sequence[PathLike | Order],
    method: str | None,
    measure: str | None,
    classifier: Sequence[str] = (),
) -> Forecast:
    if measure is not None:
        find_measure(measure)
    given = [orders] if isinstance(orders, str | os.PathLike | Order) else list(orders)
    if not given:
        raise InputError("There is nothing to predict. Give an order.")
    tell_pending(Path(folder))
    if holds_logs(Path(folder)) or Path(folder, LOGS).exists():
        candidates, dataset = with_logged_runs(Path(folder), method, classifier)
    else:
        candidates, record = trained_runs(Path(folder), method)
        dataset = _dataset(Path(folder), record)
    layouts = {Layout.of(trained.runs[0].outcome): trained for trained in candidates}
    fitting = [_fitting(one, list(layouts), dataset) for one in given]
    if len({layout for layout, _ in fitting}) > 1:
        raise InputError("The orders have different phase sizes. Predict each protocol on its own.")
    trained: TrainedRuns = layouts[fitting[0][0]]
    measure = measure or trained.measure
    try:
        predictor = fit_predictor(trained.runs, measure, trained.shuffles, trained.distances)
    except InputError as error:
        raise InputError(f"{folder}: {error}") from error
    if trained.baseline:
        log.warning("These are gains over %s, the stress test's baseline.", trained.baseline)
    if not predictor.check.earned:
        log.warning(
            "On runs left out of its fit, the model is not shown to predict better than their mean."
        )
    named = [(_name(one), order) for one, (_, order) in zip(given, fitting, strict=True)]
    found = [(name, predictor.predict(order)) for name, order in named]
    return Forecast(found, predictor.check, measure, trained.baseline)


def _name(given: PathLike | Order) -> str:
    return given.id if isinstance(given, Order) else os.fspath(given)


def _dataset(folder: Path, record: Record) -> DatasetRef | None:
    """It gives label ids their names. Orders of names need none, so the data may be gone."""
    with suppress(InputError, IndexError), quietly():
        if dataset := Order.load(folder / record.orders[0].file).dataset:
            load_manifest(dataset)
        return dataset
    return None


def _fitting(
    given: PathLike | Order, layouts: Sequence[Layout], dataset: DatasetRef | None
) -> tuple[Layout, Order]:
    """The order under the one protocol that it fits. A flat list is cut by that."""
    fits = []
    for layout in layouts:
        with suppress(InputError):
            fits.append((layout, _read(given, layout, dataset, layout.sizes)))
    if len(fits) > 1:
        raise InputError(
            f"{_name(given)}: is a flat list, and the study has several protocols. Give an order "
            "file with phases."
        )
    if not fits:  # this time it is read as it stands, and says what is wrong with it
        with quietly():
            fits.append((layouts[0], _read(given, layouts[0], dataset, None)))
    return fits[0]


def _read(
    given: PathLike | Order,
    layout: Layout,
    dataset: DatasetRef | None,
    sizes: Sequence[int] | None,
) -> Order:
    order = given if isinstance(given, Order) else Order.load(given, dataset=dataset, phases=sizes)
    names = match_names(order.classes, layout.classes, _name(given))
    if absent := set(layout.classes) - set(names):
        raise InputError(f"{_name(given)}: lacks {min(absent)!r}, which the trained runs have.")
    if order.sizes != layout.sizes:
        raise InputError(
            f"{_name(given)}: has {describe_sizes(order.sizes)}, but the trained runs have "
            f"{describe_sizes(layout.sizes)}. Give an order with their phase sizes."
        )
    return Order(cut(names, order.sizes))
