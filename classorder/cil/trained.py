"""A trained method, loaded from a run's checkpoint."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from numpy.typing import NDArray

from ..errors import InputError
from ..features.backbone import FrozenBackbone
from ..training.augment import Transform
from ..training.randomness import seeded
from .checkpoints import build_method, read_tensors
from .evaluation import best_guesses
from .folder import RunFolder
from .method import Method
from .predictor import Predictor
from .registry import METHODS, find_method


class TrainedModel(Predictor):
    """Its `classes` come in the order of `method.predict`'s scores."""

    def __init__(
        self,
        method: Method,
        classes: Iterable[str],
        shape: tuple[int, ...],
        device: torch.device,
        backbone: FrozenBackbone | None = None,
    ) -> None:
        super().__init__(classes, shape, device, backbone)
        self.method, self._transform = method, Transform(method.recipe, device, flip=False)

    @torch.no_grad()
    def _best(self, inputs: NDArray[Any]) -> list[int]:
        prepared = self._transform.plain(torch.from_numpy(inputs).to(self._device))
        return best_guesses(self.method, prepared, len(self.classes))[:, 0].tolist()


def load_trained(
    folder: RunFolder,
    described: Mapping[str, Any],
    phase: int,
    method: str | type[Method] | None,
    device: torch.device,
) -> TrainedModel:
    """`described` is the folder's run.json. Its recipe is followed as it stands there."""
    run, phases, stored = folder.path, described["phases"], described["method"]
    if method is None and stored not in METHODS:
        raise InputError(f"{run}: is a run of {stored!r}. Pass that class as method=.")
    kind = find_method(method or stored)
    if stored in METHODS and kind is not find_method(stored):
        raise InputError(f"{run}: is a run of {stored!r}, so leave method= out.")
    if not folder.checkpoint(phase).exists():
        raise InputError(f"{run}: has no finished phase {phase}. Its order has {len(phases)}.")
    saved = read_tensors(folder.checkpoint(phase), "checkpoint")["method"]
    recipe, shape = kind.recipe_type(**described["recipe"]), tuple(described["input_shape"])
    backbone = None
    if "weights" in described:  # a frozen network's are not in the checkpoint
        sizes = recipe.image_size, recipe.crop_size
        backbone = FrozenBackbone.named(recipe.network, *sizes, recipe.precision)
        if backbone.model.fingerprint != described["weights"]:
            raise InputError(f"{run}: {backbone.model.name} has other weights now. Run it again.")
    with seeded(device, 0):  # building draws weights, which must not use up the caller's numbers
        model = build_method(kind, recipe, shape, [len(p) for p in phases], phase, device, saved)
    classes = (name for names in phases[:phase] for name in names)
    return TrainedModel(model, classes, shape, device, backbone)
