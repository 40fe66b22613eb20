"""`classorder distances`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..distances.metrics import METRICS
from ..errors import InputError
from . import options
from .features import STATS
from .output import command, print_json, print_next, print_table

DISTANCES = Path("distances.npz")


@command
def distances(
    stats: Annotated[
        Path | None, Option(help="What 'classorder features' wrote.", show_default=str(STATS))
    ] = None,
    dataset: Annotated[
        str | None,
        Option(help="A name, manifest or class list: the classes to measure."),
    ] = None,
    root: options.Root = None,
    metric: Annotated[str, Option(help=f"{', '.join(METRICS)}.")] = "wd",
    shrinkage: Annotated[
        str, Option(help="none (a 1e-6 ridge), oas, or auto: oas when samples are few.")
    ] = "auto",
    md_weight: Annotated[
        str, Option(metavar="W|auto", help="md-led is W * MD + LED; auto puts them on one scale.")
    ] = "1",
    out: Annotated[Path, Option(help="An .npz or .csv file.")] = DISTANCES,
    neighbours: Annotated[
        int, Option(min=0, help="Print the nearest neighbours of this many classes.")
    ] = 10,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Measure the distance between every two classes."""
    from ..distances.compute import compute_distances
    from ..distances.matrix import check_matrix_name
    from ..files import check_outputs

    if stats is None and not (metric.lower() == "wu-palmer" and dataset):
        stats = STATS
        if not stats.exists():
            raise InputError(
                f"{stats}: no such file. Run 'classorder features' first, or pass --stats. "
                "--metric wu-palmer needs only --dataset."
            )
    check_matrix_name(out)
    check_outputs([out], inputs=[stats, dataset])
    matrix = compute_distances(
        stats,
        metric=metric,
        dataset=dataset,
        root=root,
        shrinkage=shrinkage,
        md_weight=md_weight,
        device=device,
    )
    matrix.save(out)

    count, shown = len(matrix.classes), min(neighbours, len(matrix.classes))
    spread = [matrix.classes[i * count // shown] for i in range(shown)]
    nearest = {name: matrix.nearest(name) for name in spread}
    if as_json:
        origin = matrix.dataset and matrix.dataset.model_dump()
        print_json(
            {"out": str(out), "dataset": origin, "metric": matrix.metric, "proxy": matrix.proxy}
            | {"settings": matrix.settings, "classes": count}
            | {"nearest": {name: dict(others) for name, others in nearest.items()}}
        )
        return
    used = "".join(
        f", {key.replace('_', '-')} {value:{'.4g' if isinstance(value, float) else ''}}"
        for key, value in matrix.settings.items()
    )
    print(f"{out}: {matrix.metric} distances between {count:,} classes{used}.")
    if nearest:
        title = _titles(dataset)
        rows = [
            (title.get(name, name), ", ".join(f"{title.get(n, n)} ({d:.4g})" for n, d in others))
            for name, others in nearest.items()
        ]
        print_table(("class", "nearest"), rows)
    print_next("classorder", "search", *([] if out == DISTANCES else ["--distances", out]))


def _titles(dataset: str | None) -> dict[str, str]:
    from ..datasets.catalog import load_manifest

    return load_manifest(dataset).titles if dataset else {}
