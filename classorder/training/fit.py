"""The one training loop, shared by the proxies and by every method, and its seeding."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..progress import progress_bar
from .acceleration import EAGER, Acceleration, accelerated, with_fallback
from .device import is_out_of_memory, tune_for_training
from .feed import Batch, Feed, shuffled
from .recipe import Schedule

SECONDS_BETWEEN_SAVES = 180.0

BatchLoss = Callable[[Batch], Tensor]
Snapshot = dict[str, Any]

# Torch's generator is global, so two threads that train at once would spoil each other's seeds.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True)
class Hooks:
    """The places where a method may depart from the plain loop."""

    sampler: Callable[[Tensor, int], list[Tensor]] = shuffled  # as many batches in every epoch
    before_update: Callable[[int], None] | None = None  # given the epoch; may change gradients
    after_update: Callable[[], None] | None = None  # may change weights


PLAIN = Hooks()


def fit(
    model: nn.Module,
    loss: BatchLoss,
    feed: Feed,
    rows: Tensor,
    schedule: Schedule,
    *,
    seed: int,
    description: str,
    acceleration: Acceleration = EAGER,
    hooks: Hooks = PLAIN,
    resume: Snapshot | None = None,
    save: Callable[[Snapshot], None] | None = None,
) -> None:
    """Minimise `loss` on these rows of `feed`, and leave `model` in evaluation mode.

    Parameters under `model.backbone` learn at `schedule.lr`, the rest at `schedule.head_lr`; one
    that `loss` gives no gradient is left alone. Every few minutes `save` gets a snapshot, from
    which a later call can `resume`. The host waits for the device only then and between epochs.
    """
    device = feed.device
    tune_for_training(device)
    optimizer = make_optimizer(model, schedule, device)
    rates = [group["lr"] for group in optimizer.param_groups]
    set_training_mode(model, schedule.freeze_bn)
    done = 0
    if resume:
        model.load_state_dict(resume["model"])
        fresh = optimizer.state_dict()  # its groups are this device's, not the snapshot's
        optimizer.load_state_dict(fresh | {"state": fresh["state"] | resume["optimizer"]})
        done = resume["steps"]
    # An odd-sized batch runs eagerly: compiling for its shape would cost more than it saves.
    odd_sized = replace(acceleration, compiled=False)
    saved_at = time.monotonic()

    with seeded(device, seed), _memory_explained(description, schedule.batch_size):
        per_epoch = len(hooks.sampler(rows, schedule.batch_size))
        total = per_epoch * schedule.epochs
        drops = [round(milestone * total) for milestone in schedule.milestones]
        with progress_bar(description, total) as advance:
            advance(done)
            for epoch in range(done // per_epoch, schedule.epochs):
                reseed(seed, epoch)
                plan = hooks.sampler(rows, schedule.batch_size)[done % per_epoch :]
                if resume and done % per_epoch:
                    set_random_state(device, resume["random"])
                losses = torch.zeros((), device=device)
                for batch in feed.batches(plan, augment=True):
                    decay = schedule.lr_decay ** sum(done >= drop for drop in drops)
                    for group, rate in zip(optimizer.param_groups, rates, strict=True):
                        group["lr"] = rate * decay
                    is_full = len(batch.labels) == schedule.batch_size
                    with accelerated(acceleration if is_full else odd_sized):
                        losses += step(loss, batch, optimizer, hooks, epoch)
                    done += 1
                    advance(1)
                    if save and time.monotonic() - saved_at >= SECONDS_BETWEEN_SAVES:
                        _require_finite(model, losses, description, epoch)
                        save(_snapshot(model, optimizer, done, device))
                        saved_at = time.monotonic()
                _require_finite(model, losses, description, epoch)
    optimizer.zero_grad()
    model.eval()


def step(
    loss: BatchLoss, batch: Batch, optimizer: torch.optim.Optimizer, hooks: Hooks, epoch: int
) -> Tensor:
    def both_passes() -> Tensor:
        optimizer.zero_grad()
        value = loss(batch)
        value.backward()  # type: ignore[no-untyped-call]
        return value.detach()

    value = with_fallback(both_passes)
    if hooks.before_update:
        hooks.before_update(epoch)
    optimizer.step()
    if hooks.after_update:
        hooks.after_update()
    return value


def make_optimizer(
    model: nn.Module, schedule: Schedule, device: torch.device
) -> torch.optim.Optimizer:
    """Weight decay is added to the gradient (Adam, not AdamW), as in the papers."""
    members: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            rate = schedule.lr if name.startswith("backbone.") else schedule.head_lr
            decays = schedule.decay_all or parameter.ndim > 1
            members.setdefault((rate, schedule.weight_decay * decays), []).append(parameter)
    groups = [
        {"params": parameters, "lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in members.items()
    ]
    fused = device.type == "cuda"
    if schedule.optimizer == "adam":
        return torch.optim.Adam(groups, fused=fused or None)
    nesterov = schedule.nesterov and schedule.momentum > 0
    sgd = torch.optim.SGD(
        groups, momentum=schedule.momentum, nesterov=nesterov, fused=fused or None
    )
    if fused and schedule.momentum:
        # Fused SGD makes these only at its first step, and fails if a gradient first comes later.
        for parameter in chain(*members.values()):
            sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return sgd


def set_training_mode(model: nn.Module, freeze_bn: bool) -> None:
    """`freeze_bn` holds the backbone's running statistics; its scales and shifts still learn."""
    model.train()
    for name, module in model.named_modules():
        if freeze_bn and name.startswith("backbone.") and isinstance(module, nn.BatchNorm2d):
            module.eval()


def derive_seed(*place: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(place).encode()).digest()[:7])


def reseed(*place: object) -> None:
    """Each stretch of work reseeds torch from its place in the run, so it can be redone."""
    torch.manual_seed(derive_seed(*place))


@contextmanager
def seeded(device: torch.device, *place: object) -> Iterator[None]:
    """Seed torch inside the block, and give the caller's random state back afterwards."""
    with _ONE_AT_A_TIME:
        state = random_state(device)
        reseed(*place)
        try:
            yield
        finally:
            set_random_state(device, state)


def random_state(device: torch.device) -> dict[str, torch.Tensor]:
    state = {"cpu": torch.get_rng_state()}
    if device.type in ("cuda", "mps"):
        state[device.type] = torch.get_device_module(device).get_rng_state(device)
    return state


def set_random_state(device: torch.device, state: dict[str, torch.Tensor]) -> None:
    torch.set_rng_state(state["cpu"])
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)


@contextmanager
def _memory_explained(description: str, batch_size: int) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"{description}: the device ran out of memory, training on batches of {batch_size}. "
            "Run less on it at once (--workers), or lower batch_size, which changes the results."
        ) from error


def _snapshot(
    model: nn.Module, optimizer: torch.optim.Optimizer, steps: int, device: torch.device
) -> Snapshot:
    return {
        "steps": steps,
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict()["state"],
        "random": random_state(device),
    }


def _require_finite(model: nn.Module, losses: Tensor, description: str, epoch: int) -> None:
    sums = [losses, *(parameter.detach().sum() for parameter in model.parameters())]
    if not torch.stack(sums).isfinite().all():
        raise InputError(
            f"{description}: the loss or the weights became NaN or infinite in epoch {epoch + 1}. "
            "Training stopped, and nothing was saved from after that. "
            "Try a lower learning rate (--set lr=..., and after phase 1 --set later_lr=...)."
        )
