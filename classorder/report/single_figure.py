"""`plot`: one figure of an experiment, an order, a distance matrix, or runs."""

import math
import os
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from ..cil.result import RunResult
from ..datasets.catalog import load_manifest
from ..datasets.dataset import DatasetRef
from ..distances.matrix import DistanceMatrix
from ..errors import InputError
from ..experiments.task import tell_pending
from ..files import PathLike, header, read_json, written_whole
from ..learners.outcome import Outcome
from ..orders.order import Order
from ..progress import log
from ..results.analysis import Analysis, analyse
from ..results.reading.gather import gather
from ..results.reading.log_rows import holds_logs
from ..results.record import RECORD
from ..tables import TABLE_SUFFIXES
from .accuracy_figures import main_picture
from .class_figures import heat_map, order_grid
from .drawing import COLUMN, STYLE, Picture, encoded, legend, marks, new_figure, short, whole_ticks

KINDS = ("png", "svg", "pdf")

Drawable = Order | DistanceMatrix | RunResult | PathLike | pd.DataFrame | Mapping[str, Any]


def plot(
    subject: Drawable | Sequence[Drawable],
    *,
    dataset: PathLike | DatasetRef | None = None,
    classifier: str | Sequence[str] = (),
    out: PathLike | None = None,
) -> Figure:
    """Draw a report's figure, an order's phases, a matrix's heat map or runs' accuracy.

    Args:
        subject: the object, or its file or folder; or what `run_study` or `stress_test` returned.
            A list of runs is overlaid, and a list of experiments or logs is joined as in a report.
        dataset: gives the superclasses and the classes' titles. By default, the subject's own.
        classifier: for logs, as in `write_report`.
        out: also save the figure as this .png, .svg or .pdf file.
    """
    kind = Path(out).suffix.lower().removeprefix(".") if out is not None else KINDS[0]
    if kind not in KINDS:
        raise InputError(f"{out}: a figure's name must end in .png, .svg or .pdf.")
    given = subject if isinstance(subject, Sequence) and not isinstance(subject, str) else [subject]
    loaded = [_load(own, dataset) for own in given]
    runs = [own for own in loaded if isinstance(own, RunResult | Outcome)]
    folders = [own for own in loaded if isinstance(own, Path)]
    if len(loaded) == 1 and isinstance(first := loaded[0], Order | DistanceMatrix):
        described = _descriptions(dataset, first.dataset)
        if isinstance(first, Order):
            figure = order_grid(first.phases, *described)
        else:
            figure = heat_map(first, *described)
    elif not loaded or len(loaded) not in (len(runs), len(folders)):
        raise InputError("Give one order, one matrix, runs, or studies, stress tests and logs.")
    elif dataset is not None:
        raise InputError("--dataset has no effect on the plot of results. Leave it out.")
    elif folders:
        for folder in folders:
            tell_pending(folder)
        picks = [classifier] if isinstance(classifier, str) else classifier
        if (picture := lead_picture(analyse(gather(folders, classifier=picks)))) is None:
            raise InputError(f"{folders[0]}: no run has a result yet, so there is nothing to draw.")
        figure = picture.draw()
    else:
        figure = _curves(runs, _run_names(runs, given))
    if out is not None:
        with written_whole(out) as scratch:
            scratch.write_bytes(encoded(figure, kind))
    return figure


def lead_picture(analyses: Sequence[Analysis]) -> Picture | None:
    """On one order there is no spread to show, so it is the field's usual figure."""
    results = analyses[0].results
    if len(analyses) > 1 or len(results.place) > 1 or not len((curves := results.curves())[0]):
        return main_picture(analyses)
    points, step = curves
    lines = {
        str(method): (list(own["step"]), list(own["value"]))
        for method, own in points.groupby("method", sort=False)
    }
    caption = f"Accuracy after each phase on the order {results.labels[0]}, with seeds averaged."
    return Picture(caption, partial(_draw_curves, lines, "", step, (2.6, COLUMN)))


def _load(
    subject: Drawable, dataset: PathLike | DatasetRef | None
) -> Order | DistanceMatrix | RunResult | Outcome | Path:
    """An experiment is given as its folder, and logs as their path."""
    if isinstance(subject, Order | DistanceMatrix | RunResult):
        return subject
    if not isinstance(subject, str | os.PathLike):
        return _folder_of(subject)
    path = Path(subject)
    if path.name == RECORD or (path / RECORD).exists():
        return path if path.is_dir() else path.parent
    is_run = any((path / name).exists() for name in ("run.json", "result.json"))
    if holds_logs(path) and not is_run:
        return path
    if path.is_dir() or path.name == "result.json":
        folder = path if path.is_dir() else path.parent
        content = read_json(folder / "result.json")
        plain = isinstance(content, dict) and content.get("format") == header("outcome")["format"]
        return Outcome.load(folder) if plain else RunResult.load(folder)
    if path.suffix.lower() in (".npz", *TABLE_SUFFIXES):
        return DistanceMatrix.load(path)
    return Order.load(path, dataset=dataset)


def _folder_of(returned: object) -> Path:
    if isinstance(returned, pd.DataFrame) and "out" in returned.attrs:
        return Path(returned.attrs["out"])
    if isinstance(returned, Mapping):
        learners = returned.get("learners", {"": returned}).values()
        orders = [Path(own["worst"]["order"]) for own in learners if "worst" in own]
        for folder in orders[0].parents if orders else ():
            if (folder / RECORD).exists():
                return folder
    raise InputError(
        f"This {type(returned).__name__} leads to no folder of results. Give the folder of a study "
        "or a stress test, an order, a distance matrix, or runs."
    )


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


def _run_names(runs: Sequence[RunResult | Outcome], given: Sequence[Drawable]) -> list[str]:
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


def _curves(runs: Sequence[RunResult | Outcome], names: Sequence[str]) -> Figure:
    outcomes = [Outcome.of(run) if isinstance(run, RunResult) else run for run in runs]
    lines = {
        name: (list(accumulate(map(len, outcome.phases))), outcome.accuracy)
        for name, outcome in zip(names, outcomes, strict=True)
    }
    if len(runs) > 1:
        return _draw_curves(lines, "")
    seen, accuracy = lines[names[0]]
    parts: dict[str, Sequence[float]] = {"all classes seen": accuracy}
    if isinstance(runs[0], RunResult):
        phases = runs[0].phases
        old = [math.nan if phase.old_accuracy is None else phase.old_accuracy for phase in phases]
        parts |= {"old classes": old, "new classes": [phase.new_accuracy for phase in phases]}
    return _draw_curves({label: (seen, own) for label, own in parts.items()}, names[0])


@rc_context(STYLE)
def _draw_curves(
    lines: Mapping[str, tuple[Sequence[int], Sequence[float]]],
    title: str,
    step: str = "Classes seen",
    size: tuple[float, float] = (3.8, 6),
) -> Figure:
    """Each line's accuracies against its steps. `size` is the height and the width."""
    figure = new_figure(*size)
    axes, looks = figure.subplots(), marks(lines)
    for label, (seen, values) in lines.items():
        axes.plot(seen, values, **looks[label])
    axes.set(xlabel=step, ylabel="Accuracy (%)", ylim=(0, 102), title=short(title, 70))
    whole_ticks(axes)
    legend(figure, looks)
    return figure
