"""Timing a trained method's run without doing it.

Every call of the fit loop takes a few real steps, which are timed and scaled to its schedule; all
else (testing, choosing exemplars) runs in full.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from ..cil.method import Method
from ..cil.phase import Phase
from ..cil.run import Run
from ..progress import quietly
from ..training.feed import Batch
from ..training.fit import PLAIN, Hooks
from ..training.recipe import Schedule

STEPS = 5  # the first one warms up


def rehearsed_seconds(run: Run, shared: Path) -> float:
    """Training that an earlier rehearsal left in `shared` is free."""
    if not shared.exists():  # a process's first run also loads libraries and kernels
        _time(run, None)
        shared.mkdir(parents=True)
    return _time(run, shared)


def _time(run: Run, shared: Path | None) -> float:
    rehearsal = _Rehearsal(**vars(run))
    rehearsal = replace(rehearsal, acceleration=replace(run.acceleration, compiled=False))
    started = time.perf_counter()
    with quietly(), TemporaryDirectory() as out:  # a rehearsal's accuracies mean nothing
        rehearsal.execute(Path(out), shared)
    return time.perf_counter() - started + sum(rehearsal.skipped)


@dataclass(frozen=True)
class _Rehearsal(Run):
    skipped: list[float] = field(default_factory=list)  # seconds of training not done

    def start_phase(self, *arguments: Any, **keywords: Any) -> tuple[Method, Phase]:
        method, phase = super().start_phase(*arguments, **keywords)
        given = {name: value for name, value in vars(phase).items() if name != "rows"}
        return method, _ShortPhase(**given, skipped=self.skipped)


@dataclass(kw_only=True)
class _ShortPhase(Phase):
    skipped: list[float]

    def fit(
        self,
        loss: Callable[[Batch, Phase], Tensor],
        rows: Tensor,
        schedule: Schedule | None = None,
        hooks: Hooks = PLAIN,
        _shared_as: object = None,
    ) -> None:
        schedule = schedule or self._method.recipe.schedule(self.number)
        epoch = hooks.sampler(rows.cpu(), schedule.batch_size)
        batches, ends = list(islice(cycle(epoch), STEPS)), []

        def after_update() -> None:
            if hooks.after_update:
                hooks.after_update()
            if self.device.type != "cpu":
                torch.accelerator.synchronize(self.device)
            ends.append(time.perf_counter())

        super().fit(
            loss,
            rows,
            replace(schedule, epochs=min(1, schedule.epochs)),
            replace(hooks, sampler=lambda rows, size: batches, after_update=after_update),
            None if _shared_as is None else (_shared_as, schedule),
        )
        if ends:
            per_image = median((ends[i] - ends[i - 1]) / len(batches[i]) for i in range(1, STEPS))
            images = schedule.epochs * sum(map(len, epoch)) - sum(map(len, batches))
            self.skipped.append(per_image * images)
