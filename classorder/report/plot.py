"""One figure of an order, a distance matrix or a run."""

import math
from itertools import accumulate
from pathlib import Path

from matplotlib.figure import Figure

from ..cil.result import RunResult
from ..datasets.catalog import load_manifest
from ..datasets.reference import DatasetRef
from ..distances.matrix import DistanceMatrix
from ..errors import InputError
from ..files import PathLike, written_whole
from ..orders.order import Order
from ..progress import log
from ..results.record import RECORD
from . import figures

KINDS = ("png", "svg", "pdf")


def plot(
    subject: Order | DistanceMatrix | RunResult | PathLike,
    *,
    dataset: PathLike | DatasetRef | None = None,
    out: PathLike | None = None,
) -> Figure:
    """Draw an order's phases, a matrix's heat map or a run's accuracy, and return the figure.

    Args:
        subject: the object, or its file (for a run, its folder).
        dataset: gives the superclasses and the classes' titles. By default, the subject's own.
        out: also save the figure as this .png, .svg or .pdf file.
    """
    kind = Path(out).suffix.lower().removeprefix(".") if out is not None else KINDS[0]
    if kind not in KINDS:
        raise InputError(f"{out}: a figure's name must end in .png, .svg or .pdf.")
    if not isinstance(subject, Order | DistanceMatrix | RunResult):
        subject = _load(Path(subject), dataset)
    if isinstance(subject, RunResult):
        if dataset is not None:
            raise InputError("--dataset has no effect on the plot of a run. Leave it out.")
        figure = _run_curve(subject)
    elif isinstance(subject, Order):
        figure = figures.order_grid(subject.phases, *_descriptions(dataset, subject.dataset))
    else:
        figure = figures.heat_map(subject, *_descriptions(dataset, subject.dataset))
    if out is not None:
        with written_whole(out) as scratch:
            scratch.write_bytes(figures.encoded(figure, kind))
    return figure


def _load(path: Path, dataset: PathLike | DatasetRef | None) -> Order | DistanceMatrix | RunResult:
    if path.name == RECORD or (path / RECORD).exists():
        raise InputError(f"{path}: is a study. 'classorder report' draws its figures.")
    if path.is_dir() or path.name == "result.json":
        return RunResult.load(path)
    if path.suffix.lower() in (".npz", ".csv", ".tsv"):
        return DistanceMatrix.load(path)
    return Order.load(path, dataset=dataset)


def _descriptions(
    given: PathLike | DatasetRef | None, recorded: DatasetRef | None
) -> tuple[dict[str, str], dict[str, str]]:
    """The superclasses and the titles of the classes."""
    if (source := given or recorded) is None:
        return {}, {}
    try:
        manifest = load_manifest(source)
    except InputError as error:
        if given:
            raise
        log.warning("Drawn without superclasses, since the data set is not here. %s", error)
        return {}, {}
    return manifest.superclasses, manifest.titles


def _run_curve(result: RunResult) -> Figure:
    phases = result.phases
    lines = {
        "all classes seen": [phase.accuracy for phase in phases],
        "old classes": [math.nan if p.old_accuracy is None else p.old_accuracy for p in phases],
        "new classes": [phase.new_accuracy for phase in phases],
    }
    seen = list(accumulate(len(phase.classes) for phase in phases))
    return figures.run_curve(seen, lines, f"{result.method}, seed {result.seed}")
