"""`classorder features`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from . import options
from .output import command, print_json, print_next

STATS = Path("stats.npz")


@command
def features(
    dataset: options.DatasetName = None,
    root: options.Root = None,
    proxy: Annotated[
        str | None, Option(help="supervised (the default), rotation or pretrained:BACKBONE.")
    ] = None,
    recipe: options.RecipeName = None,
    epochs: options.Epochs = None,
    settings: options.Settings = None,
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
    download: options.Download = False,
    skip_unreadable: options.SkipUnreadable = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Describe each class by the mean and covariance of its features."""
    from ..features.compute import compute_statistics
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
