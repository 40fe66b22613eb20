"""From a data set, through a proxy, to class statistics."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ..datasets import embeddings as embeddings_file
from ..datasets.catalog import load_manifest
from ..datasets.dataset import Dataset
from ..errors import InputError
from ..files import Npz, PathLike, check_outputs
from ..progress import log
from ..training.device import choose_device
from ..version import __version__
from .accumulate import accumulate, nearest_mean_accuracy, principal_axes
from .backbone import DataOrName
from .checks import check_npz, check_width, refuse_unused
from .embeddings import as_proxy
from .plan import plan_embeddings, plan_network
from .proxies import Proxy
from .statistics import ClassStatistics, check_counts

HELD_BYTES = 1 << 30  # --dims reads the features twice; up to this size they are computed once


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
    check_npz(cache, save_embeddings)
    check_outputs([cache, save_embeddings], inputs=[embeddings, dataset, root])
    on = choose_device(device)
    if embeddings is None:
        plan = plan_network(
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
        refuse_unused("--embeddings are ready features", for_images)
        plan = plan_embeddings(embeddings, dataset, root)
    data, classes = plan.data, len(plan.data.classes)
    if classes < 2:
        raise InputError(f"{embeddings or data.ref.name}: has one class, and a distance needs two.")
    counts = np.bincount(data.train.labels, minlength=classes)
    check_counts(data.classes, counts, means_only=means_only)

    origin: dict[str, Any] = {
        "data": data.fingerprint,
        "proxy": plan.proxy,
        "network": plan.network,
    }
    origin |= {"seed": seed, "device": on.type, "classorder": __version__}
    asked = origin | {"dims": dims, "means_only": means_only}
    embeddings_done = save_embeddings is None or _made_by(save_embeddings, origin)
    if cache is not None and embeddings_done and (earlier := _reusable(cache, asked, data)):
        log.info("Reusing %s: it was made from the same data and options.", cache)
        return earlier

    check = partial(check_width, classes=classes, dims=dims, means_only=means_only)
    source = plan.start(check)
    check(source.width)
    fits = 4 * source.width * (len(data.train.labels) + len(data.test.labels)) <= HELD_BYTES
    if save_embeddings is not None or (dims and fits and not data.is_embeddings):
        embedded = source.embedded()
        held = as_proxy(embedded)
        source = replace(source, train=held.train, test=held.test)
    statistics = _summarise(source, data, dims, means_only, seed, on)
    statistics = replace(statistics, proxy=plan.proxy, dataset=data.ref, settings=asked)
    if save_embeddings is not None:
        manifest = None if isinstance(dataset, Dataset) else load_manifest(data.ref)
        embeddings_file.save_embeddings(
            save_embeddings,
            embedded,
            manifest=manifest,
            origin=origin | {"saw_labels": plan.proxy == "supervised"},
        )
    if cache is not None:
        statistics.save(cache)
    return statistics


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
