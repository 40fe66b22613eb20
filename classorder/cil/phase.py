"""One phase, as a method sees it: the data it may read, and the way to train on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import InputError
from ..training.acceleration import Acceleration
from ..training.augment import Transform
from ..training.feed import Batch, Feed
from ..training.fit import PLAIN, Hooks, derive_seed, fit, reseed
from ..training.recipe import Schedule
from .checkpoints import Stages
from .model import Model


@dataclass
class Phase:
    """Classes [0, old) came before, and [old, seen) are new. A row is a training image's number.

    A method can read the new classes' images and those in its memory, and no others.
    """

    number: int  # from 1
    old: int
    seen: int
    total: int  # classes in the whole order
    new_rows: Sequence[Tensor]  # one tensor for each new class
    previous: Model | None  # the method as the last phase left it, frozen
    novelty: float | None  # this phase's score, over that of the same phase in a random order
    _method: Model
    _feed: Feed
    _stages: Stages
    _acceleration: Acceleration
    _seed: int
    rows: Tensor = field(init=False)  # the memory and the new images

    def __post_init__(self) -> None:
        self.rows = torch.cat([*self._method.memory, *self.new_rows])

    @property
    def new(self) -> int:
        return self.seen - self.old

    @property
    def device(self) -> torch.device:
        return self._feed.device

    @property
    def transform(self) -> Transform:
        return self._feed.transform

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self._feed.split.inputs.shape[1:])

    def labels(self, rows: Tensor) -> Tensor:
        return self._feed.labels[rows]

    def outputs(self, function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """`function` of these images, unaugmented, in evaluation mode and without gradients."""
        self._method.eval()
        with torch.no_grad():
            return torch.cat(list(self._feed.outputs(function, self._readable(rows))))

    def unit_features(self, rows: Tensor) -> Tensor:
        """The backbone's features of these images, scaled to length 1."""
        return F.normalize(self.outputs(self._method.backbone, rows))

    def each_batch(self, visit: Callable[[Batch], None], plan: Sequence[Tensor]) -> None:
        """Call `visit` on one augmented batch for each tensor of rows in `plan`."""
        self._readable(torch.cat(list(plan)))
        for batch in self._feed.batches(plan, augment=True):
            visit(batch)

    def fit(
        self,
        loss: Callable[[Batch, "Phase"], Tensor],
        rows: Tensor,
        schedule: Schedule | None = None,
        hooks: Hooks = PLAIN,
        _shared_as: object = None,
    ) -> None:
        """Train on these rows, by default on the recipe's schedule. May be called repeatedly.

        `_shared_as` is all that the loss and the hooks depend on besides the backbone and the
        head. Runs that agree on it, and on everything else, reuse each other's training.
        """
        method, rows = self._method, self._readable(rows)
        schedule = schedule or method.recipe.schedule(self.number)
        seed = derive_seed(self._seed, self.number, self._stages.count)
        how, identity = self._stage_acceleration(), None
        if _shared_as is not None:
            inputs = method.recipe.network_and_inputs()
            identity = _shared_as, rows, schedule, seed, self.seen, inputs
        self._stages.run(
            method,
            identity,
            lambda resume, save: fit(
                method,
                lambda batch: loss(batch, self),
                self._feed,
                rows,
                schedule,
                seed=seed,
                description=f"Phase {self.number}",
                acceleration=how,
                hooks=hooks,
                resume=resume,
                save=save,
            ),
            how,
            self._acceleration,
        )
        method.eval()
        reseed(seed, "after")

    def _stage_acceleration(self) -> Acceleration:
        """bfloat16 only where it was measured to keep the gradient (benchmarks/precision.py)."""
        method = self._method
        is_measured = type(method).__module__.startswith(f"{__package__}.methods.")
        is_safe = not self.old or (is_measured and method._later_phases_bear_bfloat16)
        if is_safe or method.recipe.precision == "bfloat16":
            return self._acceleration
        return replace(self._acceleration, bfloat16=False)

    def _readable(self, rows: Tensor) -> Tensor:
        rows = rows.cpu()
        if not torch.isin(rows, self.rows).all():
            raise InputError(
                f"Phase {self.number}: the method asked for an image that is neither new nor in "
                "its memory. Keep such rows in self.memory during their own phase."
            )
        return rows
