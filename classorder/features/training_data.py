"""The data that a recipe's network is trained on, in the form that a pretrained one expects."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, TypeVar

import torch

from ..datasets.catalog import load_manifest
from ..datasets.dataset import Dataset, SplitName
from ..datasets.load import load_dataset
from ..errors import InputError
from ..files import PathLike
from ..hashing import digest
from ..progress import warn_once
from ..training.networks import PRETRAINED, find_pretrained
from ..training.pretrained.base import Pretrained
from ..training.recipe import Recipe
from .backbone import SIZES, SMALL_IMAGES, DataOrName, FrozenBackbone

R = TypeVar("R", bound=Recipe)

SAME_LEVEL = 1.0  # of 255: ImageNet's statistics are published with differences below this


def training_data(
    recipe: R,
    chosen: Collection[str],
    dataset: DataOrName,
    root: PathLike | None,
    *,
    device: torch.device,
    split: SplitName = "test",
    **loading: Any,
) -> tuple[R, Dataset]:
    """The recipe as it will be followed, and its data. `chosen` are the keys that the user set.

    A pretrained network brings its own normalisation and size. With `freeze`, the data are its
    embeddings, which are computed when they are first read.
    """
    is_pretrained, changed = recipe.network.startswith(PRETRAINED), set(chosen) - _defaults(recipe)
    if is_pretrained and recipe.freeze:
        if unused := sorted({"mean", "std", "input_size"} & changed):
            raise InputError(f"A frozen network has its own {unused[0]}. Leave that setting out.")
        sizes = {key: getattr(recipe, key) if key in chosen else None for key in SIZES}
        backbone = FrozenBackbone.named(recipe.network, **sizes, precision=recipe.precision)
        data = backbone.when_read(backbone.images(dataset, root, **loading), split, device)
        return recipe.model_copy(update=_full_name(backbone.model) | sizes), data

    data = load_dataset(dataset, root, image_size=recipe.image_size, split=split, **loading)
    if recipe.freeze and not data.is_embeddings:
        raise InputError(
            f"freeze=true needs a pretrained network, and {recipe.network!r} would stay at its "
            "random weights. Give --backbone, such as facebook/dinov2-small."
        )
    if is_pretrained and data.is_embeddings and "network" in chosen:
        warn_once(f"{data.ref.name}: holds embeddings, so {recipe.network} is not used.")
    if data.is_embeddings or not is_pretrained:
        return recipe, data

    model = find_pretrained(recipe.network)
    own = _full_name(model)
    for key in ("mean", "std"):
        levels = tuple(round(level, 4) for level in getattr(model.inputs, key))
        gaps = (abs(a - b) for a, b in zip(levels, getattr(recipe, key), strict=True))
        if key not in chosen and max(gaps) > SAME_LEVEL:
            own[key] = levels
    side, own_side = recipe.crop_size or data.train.inputs.shape[1], model.inputs.crop_size
    if side != own_side and not changed & {*SIZES, "input_size"}:
        key = "image_size" if _may_be_larger(recipe, dataset, data) else "input_size"
        own[key] = own_side
        warn_once(
            f"{model.name} takes {own_side} pixels, so the images are resized to that. To train "
            f"on {side}, set {key}={side}."
        )
        if key == "image_size":
            data = load_dataset(data.ref, image_size=own_side, split=split, **loading)
    if not model.is_timm_name:  # the weights under such a name may change
        data = replace(data, fingerprint=digest((data.fingerprint, model.fingerprint)))
    return recipe.model_copy(update=own), data


def _full_name(model: Pretrained) -> dict[str, Any]:
    """A folder is recorded by its absolute path, so that the run loads from anywhere."""
    return {} if model.is_timm_name else {"network": PRETRAINED + model.name}


def _may_be_larger(recipe: Recipe, given: DataOrName, data: Dataset) -> bool:
    """Whether a user's images may have been shrunk only because nothing named a size."""
    if isinstance(given, Dataset) or recipe.image_size or recipe.crop_size:
        return False
    return data.train.inputs.shape[1] > SMALL_IMAGES and not load_manifest(data.ref).image_size


def _defaults(recipe: Recipe) -> set[str]:
    fields = Recipe.model_fields
    return {key for key in fields if getattr(recipe, key) == fields[key].default}
