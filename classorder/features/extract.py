"""From a data set, through a proxy, to class statistics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..datasets import embeddings as embeddings_file
from ..datasets.catalog import load_manifest, resolve
from ..datasets.dataset import Dataset
from ..datasets.embeddings import load_embeddings
from ..errors import InputError, some, unknown
from ..files import Npz, PathLike, check_outputs
from ..progress import log
from ..training.device import choose_device
from ..training.networks import PRETRAINED, find_pretrained
from ..training.pretrained.from_timm import TimmModel
from ..training.recipe import Recipe, load_recipe, own_values
from ..version import __version__
from .accumulate import accumulate, nearest_mean_accuracy, principal_axes
from .backbone import SETTINGS, DataOrName, FrozenBackbone
from .proxies import Proxy, as_proxy, described_by, train_proxy
from .statistics import ClassStatistics, check_counts
from .training_data import training_data

HELD_BYTES = 1 << 30  # --dims reads the features twice; up to this size they are computed once

TRAINED = ("supervised", "rotation")

MAX_COVARIANCE_BYTES = 16 << 30


def compute_statistics(
    dataset: DataOrName | None = None,
    *,
    root: PathLike | None = None,
    proxy: str | None = None,
    recipe: PathLike | None = None,
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    embeddings: PathLike | None = None,
    save_embeddings: PathLike | None = None,
    dims: int | None = None,
    means_only: bool = False,
    download: bool = False,
    skip_unreadable: bool = False,
    seed: int = 0,
    device: str = "auto",
    cache: PathLike | None = None,
) -> ClassStatistics:
    """Each class's mean and covariance in a proxy's feature space, from its training images.

    Args:
        dataset, root: the data. By default, scikit-learn's digits.
        proxy: `supervised` (the default), `rotation` or `pretrained:NAME`, where NAME is a timm
            name, a Hugging Face repository or a folder.
        recipe, epochs, settings: how the proxy is trained. `settings` changes the recipe's values.
        embeddings: a file of ready features, in place of a proxy. `dataset` then only says which
            data set they describe.
        save_embeddings: also write every image's features to this .npz file.
        dims: keep only this many principal components.
        means_only: keep no covariances. One vector a class is then enough.
        cache: write the statistics to this file. If it already holds those of the same data and
            options, they are returned without any work.
    """
    settings = dict(settings or {})
    if epochs is not None:
        if "epochs" in settings:
            raise InputError("'epochs' is set twice. Give it once, by --epochs or by --set.")
        settings["epochs"] = epochs
    if dims is not None and dims < 1:
        raise InputError(f"--dims must be 1 or more, not {dims}.")
    _check_npz(cache, save_embeddings)
    check_outputs([cache, save_embeddings], inputs=[embeddings, dataset, root])
    on = choose_device(device)
    if embeddings is None:
        setup = _of_network(
            dataset,
            root,
            proxy=proxy or "supervised",
            recipe=recipe,
            settings=settings,
            loading={"download": download, "skip_unreadable": skip_unreadable},
            seed=seed,
            device=on,
        )
    else:
        for_images = {
            "--proxy": proxy,
            "--recipe": recipe,
            "--epochs or --set": settings,
            "--save-embeddings": save_embeddings,
            "--download": download,
            "--skip-unreadable": skip_unreadable,
        }
        _refuse_unused("--embeddings are ready features", for_images)
        setup = _of_embeddings(embeddings, dataset, root)
    data, classes = setup.data, len(setup.data.classes)
    if classes < 2:
        raise InputError(f"{embeddings or data.ref.name}: has one class, and a distance needs two.")
    counts = np.bincount(data.train.labels, minlength=classes)
    check_counts(data.classes, counts, means_only=means_only)

    origin: dict[str, Any] = {
        "data": data.fingerprint,
        "proxy": setup.proxy,
        "network": setup.network,
    }
    origin |= {"seed": seed, "device": on.type, "classorder": __version__}
    asked = origin | {"dims": dims, "means_only": means_only}
    embeddings_done = save_embeddings is None or _made_by(save_embeddings, origin)
    if cache is not None and embeddings_done and (earlier := _reusable(cache, asked, data)):
        log.info("Reusing %s: it was made from the same data and options.", cache)
        return earlier

    check = partial(_check_width, classes=classes, dims=dims, means_only=means_only)
    source = setup.start(check)
    check(source.width)
    fits = 4 * source.width * (len(data.train.labels) + len(data.test.labels)) <= HELD_BYTES
    if save_embeddings is not None or (dims and fits and not data.is_embeddings):
        embedded = source.embedded()
        held = as_proxy(embedded)
        source = replace(source, train=held.train, test=held.test)
    statistics = _summarise(source, data, dims, means_only, seed, on)
    statistics = replace(statistics, proxy=setup.proxy, dataset=data.ref, settings=asked)
    if save_embeddings is not None:
        manifest = None if isinstance(dataset, Dataset) else load_manifest(data.ref)
        embeddings_file.save_embeddings(
            save_embeddings,
            embedded,
            manifest=manifest,
            origin=origin | {"saw_labels": setup.proxy == "supervised"},
        )
    if cache is not None:
        statistics.save(cache)
    return statistics


@dataclass(frozen=True)
class _Setup:
    """Which data and which proxy a call asks for, settled before any training starts."""

    data: Dataset
    proxy: str
    network: dict[str, Any]  # all that decides the features, besides the data and the seed
    # Does the work. Its argument may refuse the features' width before a network is trained.
    start: Callable[[Callable[[int], None]], Proxy]


def _summarise(
    proxy: Proxy, data: Dataset, dims: int | None, means_only: bool, seed: int, device: torch.device
) -> ClassStatistics:
    labels = data.train.labels
    axes = None if dims is None else principal_axes(proxy.train, len(labels), dims, device)
    statistics = accumulate(
        proxy.train,
        labels,
        data.classes,
        device=device,
        seed=seed,
        axes=axes,
        means_only=means_only,
        classify=proxy.classify,
    )
    accuracy = proxy.accuracy
    if accuracy is None and len(data.test.labels):
        accuracy = nearest_mean_accuracy(proxy.test, data.test.labels, statistics, axes, device)
    return replace(statistics, accuracy=accuracy)


def _reusable(cache: PathLike, asked: dict[str, Any], data: Dataset) -> ClassStatistics | None:
    try:
        earlier = ClassStatistics.load(cache)
    except InputError:
        return None
    if earlier.settings != asked or earlier.classes != data.classes:
        return None
    if earlier.dataset != data.ref:  # the same data, moved
        earlier = replace(earlier, dataset=data.ref)
        earlier.save(cache)
    return earlier


def _made_by(embeddings: PathLike, origin: dict[str, Any]) -> bool:
    try:
        stored = Npz(embeddings).meta.get("origin")
    except InputError:
        return False
    return isinstance(stored, dict) and {key: stored.get(key) for key in origin} == origin


def _of_embeddings(path: PathLike, dataset: DataOrName | None, root: PathLike | None) -> _Setup:
    if dataset is None:
        _refuse_unused("--embeddings without --dataset needs no images", {"--root": root})
    data = load_embeddings(path)
    if dataset is not None:
        named = dataset.ref if isinstance(dataset, Dataset) else dataset
        data = described_by(data, resolve(named, root))
    return _Setup(data, "embeddings", {}, lambda _: as_proxy(data))


def _of_network(
    dataset: DataOrName | None,
    root: PathLike | None,
    *,
    proxy: str,
    recipe: PathLike | None,
    settings: Mapping[str, Any],
    loading: Mapping[str, Any],
    seed: int,
    device: torch.device,
) -> _Setup:
    kind, colon, model = proxy.strip().partition(":")
    proxy = kind.lower() + colon + model
    if proxy not in TRAINED and not (proxy.startswith(PRETRAINED) and model):
        raise unknown("proxy", proxy, [*TRAINED, f"{PRETRAINED}NAME"])
    if dataset is None:
        _refuse_unused("Without --dataset the bundled digits are used", {"--root": root})
        log.info("No --dataset given: using the digits that come with scikit-learn.")
        dataset = "digits"

    if proxy not in TRAINED:
        _refuse_unused(f"--proxy {proxy} is not trained", {"--recipe": recipe})
        return _of_pretrained(proxy, dataset, root, settings, loading, device)

    later = [key for key in settings if key.startswith("later_") or key in ("freeze_bn", "shots")]
    _refuse_unused("A proxy is trained in one phase", {f"--set {key}": True for key in later})
    values = load_recipe(recipe, settings, kind=Recipe)
    if values.freeze:
        raise InputError(f"The {proxy} proxy is trained. To freeze, use --proxy pretrained:NAME.")
    chosen = {key for layer in own_values(recipe, settings)[1] for key in layer}
    values, data = training_data(values, chosen, dataset, root, device=device, **loading)

    def start(check_width: Callable[[int], None]) -> Proxy:
        return train_proxy(proxy, data, values, device=device, seed=seed, check_width=check_width)

    # Stored statistics are reused by these values, so a later key counts only where it is used.
    dumped = values.model_dump(mode="json", exclude={"eval_batch_size", "freeze"})
    network = {k: v for k, v in dumped.items() if v or k not in ("crop_area", "input_size")}
    return _Setup(data, proxy, network | {"flip": values.flip and data.flip}, start)


def _of_pretrained(
    proxy: str,
    dataset: DataOrName,
    root: PathLike | None,
    settings: Mapping[str, Any],
    loading: Mapping[str, Any],
    device: torch.device,
) -> _Setup:
    if others := settings.keys() - set(SETTINGS):
        raise InputError(
            f"--proxy pretrained is not trained, so --epochs or --set ({some(sorted(others))}) "
            "has no effect. Only image_size, crop_size and precision can be set."
        )
    values, model = load_recipe(settings=settings, kind=Recipe), find_pretrained(proxy)
    side = values.image_size
    if isinstance(model, TimmModel) and not values.crop_size:  # as a proxy, it sees the whole image
        side = side or model.inputs.crop_size
    backbone = FrozenBackbone.named(proxy, side, values.crop_size, values.precision)
    inputs = backbone.inputs
    description: dict[str, Any] = {
        "weights": model.name if model.is_timm_name else model.fingerprint,
        "input_size": [inputs.crop_size] * 2,
        "mean": list(inputs.mean),
        "std": list(inputs.std),
    }
    if inputs.filter != "sharp":
        description["resized_to"] = inputs.image_size
    if backbone.bfloat16:
        description["precision"] = "bfloat16"
    data = backbone.images(dataset, root, **loading)
    if data.stored_as or backbone.stated:
        description["filter"] = inputs.filter
    return _Setup(data, proxy, description, lambda _: as_proxy(backbone.embedded(data, device)))


def _refuse_unused(reason: str, options: Mapping[str, object]) -> None:
    if given := [option for option, value in options.items() if value]:
        raise InputError(f"{reason}, so {given[0]} has no effect. Leave it out.")


def _check_width(width: int, *, classes: int, dims: int | None, means_only: bool) -> None:
    if dims is not None and dims > width:
        raise InputError(f"--dims is {dims}, but the features have only {width} dimensions.")
    limit = f"the limit is {MAX_COVARIANCE_BYTES >> 30} GB"
    if dims is not None and 32 * width**2 > MAX_COVARIANCE_BYTES:  # eigh holds four such matrices
        raise InputError(
            f"--dims on {width:,} dimensions needs {32 * width**2 >> 30:,} GB, and {limit}. "
            "Pool the features first, or use --means-only without --dims."
        )
    if not means_only and (needed := 8 * classes * (dims or width) ** 2) > MAX_COVARIANCE_BYTES:
        most = int((MAX_COVARIANCE_BYTES / (8 * classes)) ** 0.5)
        raise InputError(
            f"The covariances of {classes:,} classes in {dims or width:,} dimensions take "
            f"{needed / 2**30:,.1f} GB, and {limit}. Pass --dims {most} or less, or --means-only."
        )


def _check_npz(*outputs: PathLike | None) -> None:
    for path in outputs:
        if path is not None and Path(path).suffix.lower() != ".npz":
            raise InputError(f"{path}: this output is an .npz file. Give it that extension.")
