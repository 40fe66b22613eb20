"""`classorder features` and `distances`: from images to a matrix."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..distances.metrics import METRICS
from ..errors import InputError
from .common import (
    DatasetName,
    Device,
    Download,
    Epochs,
    Json,
    RecipeName,
    Root,
    Seed,
    Settings,
    SkipUnreadable,
    command,
    print_json,
    print_next,
    print_table,
)

STATS = Path("stats.npz")

DISTANCES = Path("distances.npz")


@command
def features(
    dataset: DatasetName = None,
    root: Root = None,
    proxy: Annotated[
        str | None, Option(help="supervised (the default), rotation or pretrained:BACKBONE.")
    ] = None,
    recipe: RecipeName = None,
    epochs: Epochs = None,
    settings: Settings = None,
    embeddings: Annotated[
        Path | None, Option(help="Ready features (.npz or CSV), in place of a proxy.")
    ] = None,
    save_embeddings: Annotated[
        Path | None, Option(help="Also write every image's features to this .npz file.")
    ] = None,
    dims: Annotated[int | None, Option(help="Keep this many principal components.")] = None,
    means_only: Annotated[
        bool, Option("--means-only", help="Keep no covariances; one vector a class is enough.")
    ] = False,
    out: Annotated[Path, Option(help="The statistics file. The same call reuses it.")] = STATS,
    download: Download = False,
    skip_unreadable: SkipUnreadable = False,
    seed: Seed = 0,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Describe each class by the mean and covariance of its features."""
    from ..features.extract import compute_statistics
    from ..training.recipe import parse_settings

    statistics = compute_statistics(
        dataset,
        root=root,
        proxy=proxy,
        recipe=recipe,
        settings=parse_settings(settings or [], epochs=epochs),
        embeddings=embeddings,
        save_embeddings=save_embeddings,
        dims=dims,
        means_only=means_only,
        download=download,
        skip_unreadable=skip_unreadable,
        seed=seed,
        device=device,
        cache=out,
    )
    classes, samples = len(statistics.classes), int(statistics.counts.sum())
    if as_json:
        origin = statistics.dataset and statistics.dataset.model_dump()
        print_json(
            {"out": str(out), "dataset": origin, "proxy": statistics.proxy}
            | {"accuracy": statistics.accuracy, "classes": classes}
            | {"samples": samples, "dims": statistics.dims}
        )
        return
    if statistics.accuracy is not None:
        task = {"supervised": "class", "rotation": "rotation"}.get(statistics.proxy or "")
        measured = f"naming the {task}" if task else "by nearest class mean"
        chance = 100 / (4 if task == "rotation" else classes)
        print(
            f"Proxy {statistics.proxy}: test accuracy {statistics.accuracy:.1f}% "
            f"({measured}; chance is {chance:.3g}%)."
        )
    print(f"{out}: {classes:,} classes, {samples:,} samples, {statistics.dims:,} dimensions.")
    if save_embeddings:
        print(f"{save_embeddings}: the features of every image.")
    stats = [] if out == STATS else ["--stats", out]
    print_next("classorder", "distances", *stats, "--metric", "cosine" if means_only else "md-led")


@command
def distances(
    stats: Annotated[
        Path | None, Option(help="What 'classorder features' wrote.", show_default=str(STATS))
    ] = None,
    dataset: Annotated[
        str | None,
        Option(help="A name, manifest or class list: the classes to measure."),
    ] = None,
    root: Root = None,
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
    device: Device = "auto",
    as_json: Json = False,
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
