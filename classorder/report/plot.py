"""One figure of an order, a distance matrix, or runs."""

import math
import os
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from matplotlib.figure import Figure

from ..cil.result import RunResult
from ..datasets.catalog import load_manifest
from ..datasets.reference import DatasetRef
from ..distances.matrix import DistanceMatrix
from ..errors import InputError
from ..files import PathLike, header, read_json, written_whole
from ..learners.outcome import Outcome
from ..orders.order import Order
from ..progress import log
from ..results.record import RECORD
from ..tables import TABLE_SUFFIXES
from . import figures, order_figures

KINDS = ("png", "svg", "pdf")

Subject = Order | DistanceMatrix | RunResult | PathLike
Run = RunResult | Outcome


def plot(
    subject: Subject | Sequence[Subject],
    *,
    dataset: PathLike | DatasetRef | None = None,
    out: PathLike | None = None,
) -> Figure:
    """Draw an order's phases, a matrix's heat map or runs' accuracy, and return the figure.

    Args:
        subject: the object, or its file (for a run, its folder). A list of runs is overlaid.
        dataset: gives the superclasses and the classes' titles. By default, the subject's own.
        out: also save the figure as this .png, .svg or .pdf file.
    """
    kind = Path(out).suffix.lower().removeprefix(".") if out is not None else KINDS[0]
    if kind not in KINDS:
        raise InputError(f"{out}: a figure's name must end in .png, .svg or .pdf.")
    given = subject if isinstance(subject, Sequence) and not isinstance(subject, str) else [subject]
    loaded = [_load(own, dataset) for own in given]
    runs = [own for own in loaded if isinstance(own, RunResult | Outcome)]
    if len(loaded) == 1 and isinstance(first := loaded[0], Order | DistanceMatrix):
        described = _descriptions(dataset, first.dataset)
        if isinstance(first, Order):
            figure = order_figures.order_grid(first.phases, *described)
        else:
            figure = order_figures.heat_map(first, *described)
    elif not runs or len(runs) < len(loaded):
        raise InputError("Give one order, one matrix, or runs: only runs can share a figure.")
    elif dataset is not None:
        raise InputError("--dataset has no effect on the plot of a run. Leave it out.")
    else:
        figure = _curves(runs, _run_names(runs, given))
    if out is not None:
        with written_whole(out) as scratch:
            scratch.write_bytes(figures.encoded(figure, kind))
    return figure


def _load(subject: Subject, dataset: PathLike | DatasetRef | None) -> Order | DistanceMatrix | Run:
    if isinstance(subject, Order | DistanceMatrix | RunResult):
        return subject
    path = Path(subject)
    if path.name == RECORD or (path / RECORD).exists():
        raise InputError(f"{path}: is a study. 'classorder report' draws its figures.")
    if path.is_dir() or path.name == "result.json":
        folder = path if path.is_dir() else path.parent
        content = read_json(folder / "result.json")
        plain = isinstance(content, dict) and content.get("format") == header("outcome")["format"]
        return Outcome.load(folder) if plain else RunResult.load(folder)
    if path.suffix.lower() in (".npz", *TABLE_SUFFIXES):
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


def _run_names(runs: Sequence[Run], given: Sequence[Subject]) -> list[str]:
    """Method and seed; failing that the folders' names; numbered if those too are alike."""
    described = [f"{r.method}, seed {r.seed}" if isinstance(r, RunResult) else "" for r in runs]
    if all(described) and len(set(described)) == len(runs):
        return described
    paths = [Path(own).resolve() if isinstance(own, str | os.PathLike) else None for own in given]
    names = [
        (path if path.is_dir() else path.parent).name if path else text
        for path, text in zip(paths, described, strict=True)
    ]
    if len(set(names)) == len(runs):
        return names
    return [f"{number}: {name}" for number, name in enumerate(names, 1)]


def _curves(runs: Sequence[Run], names: Sequence[str]) -> Figure:
    outcomes = [Outcome.of(run) if isinstance(run, RunResult) else run for run in runs]
    lines = {
        name: (list(accumulate(map(len, outcome.phases))), outcome.accuracy)
        for name, outcome in zip(names, outcomes, strict=True)
    }
    if len(runs) > 1:
        return figures.run_curves(lines, "")
    seen, accuracy = lines[names[0]]
    parts: dict[str, Sequence[float]] = {"all classes seen": accuracy}
    if isinstance(runs[0], RunResult):
        phases = runs[0].phases
        old = [math.nan if phase.old_accuracy is None else phase.old_accuracy for phase in phases]
        parts |= {"old classes": old, "new classes": [phase.new_accuracy for phase in phases]}
    return figures.run_curves({label: (seen, own) for label, own in parts.items()}, names[0])
