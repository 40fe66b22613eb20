"""Which data and which proxy a call asks for, settled before any training starts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ..datasets.catalog import resolve
from ..datasets.dataset import Dataset
from ..datasets.embeddings import load_embeddings
from ..errors import InputError, some, unknown
from ..files import PathLike
from ..progress import log
from ..training.pretrained.find import PRETRAINED, find_pretrained
from ..training.pretrained.from_timm import TimmModel
from ..training.recipe import Recipe, load_recipe, own_values
from .backbone import SETTINGS, DataOrName, FrozenBackbone
from .checks import refuse_unused
from .embeddings import as_proxy, described_by
from .proxies import Proxy, train_proxy
from .training_data import training_data

TRAINED = ("supervised", "rotation")


@dataclass(frozen=True)
class Plan:
    data: Dataset
    proxy: str
    network: dict[str, Any]  # all that decides the features, besides the data and the seed
    # Does the work. Its argument may refuse the features' width before a network is trained.
    start: Callable[[Callable[[int], None]], Proxy]


def plan_embeddings(path: PathLike, dataset: DataOrName | None, root: PathLike | None) -> Plan:
    if dataset is None:
        refuse_unused("--embeddings without --dataset needs no images", {"--root": root})
    data = load_embeddings(path)
    if dataset is not None:
        named = dataset.ref if isinstance(dataset, Dataset) else dataset
        data = described_by(data, resolve(named, root))
    return Plan(data, "embeddings", {}, lambda _: as_proxy(data))


def plan_network(
    dataset: DataOrName | None,
    root: PathLike | None,
    *,
    proxy: str,
    recipe: PathLike | None,
    settings: Mapping[str, Any],
    loading: Mapping[str, Any],
    seed: int,
    device: torch.device,
) -> Plan:
    kind, colon, model = proxy.strip().partition(":")
    proxy = kind.lower() + colon + model
    if proxy not in TRAINED and not (proxy.startswith(PRETRAINED) and model):
        raise unknown("proxy", proxy, [*TRAINED, f"{PRETRAINED}NAME"])
    if dataset is None:
        refuse_unused("Without --dataset the bundled digits are used", {"--root": root})
        log.info("No --dataset given: using the digits that come with scikit-learn.")
        dataset = "digits"

    if proxy not in TRAINED:
        refuse_unused(f"--proxy {proxy} is not trained", {"--recipe": recipe})
        return _plan_pretrained(proxy, dataset, root, settings, loading, device)

    later = [key for key in settings if key.startswith("later_") or key in ("freeze_bn", "shots")]
    refuse_unused("A proxy is trained in one phase", {f"--set {key}": True for key in later})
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
    return Plan(data, proxy, network | {"flip": values.flip and data.flip}, start)


def _plan_pretrained(
    proxy: str,
    dataset: DataOrName,
    root: PathLike | None,
    settings: Mapping[str, Any],
    loading: Mapping[str, Any],
    device: torch.device,
) -> Plan:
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
    return Plan(data, proxy, description, lambda _: as_proxy(backbone.embedded(data, device)))
