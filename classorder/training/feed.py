"""Batches of one split: from the device when it fits there, and otherwise streamed."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..datasets.dataset import Split
from ..errors import InputError
from ..progress import log
from .augment import Transform
from .device import is_out_of_memory

RESIDENT_BYTES = 1 << 30  # on the CPU and MPS; on CUDA, a quarter of the free memory
BLOCK_BYTES = 1 << 25  # what the host holds of a split on its way to the device
PIXELS_PER_EVALUATION = 1 << 18
PIXELS_PER_CUDA_EVALUATION = 1 << 21


class Batch(NamedTuple):
    inputs: Tensor  # normalised images (n, 3, h, w), or embeddings (n, d)
    labels: Tensor


class Feed:
    def __init__(
        self, split: Split, transform: Transform, device: torch.device, labels: Tensor | None = None
    ) -> None:
        """`labels` replaces the split's label ids, for instance by positions in a head."""
        self.split, self.transform, self.device = split, transform, device
        self.labels = torch.tensor(split.labels) if labels is None else labels
        self.resident = _resident(split, device)
        budget = PIXELS_PER_CUDA_EVALUATION if device.type == "cuda" else PIXELS_PER_EVALUATION
        pixels = int(np.prod(split.inputs.shape[1:3]))
        self.eval_batch_size = transform.recipe.eval_batch_size or max(8, budget // pixels)

    def batches(self, plan: Sequence[Tensor], *, augment: bool) -> Iterator[Batch]:
        """One batch for each tensor of row numbers in `plan`."""
        if not plan:
            return
        prepare = self.transform.augmented if augment else self.transform.plain
        rows, sizes = torch.cat(list(plan)), [len(rows) for rows in plan]
        labels = self.labels[rows].to(self.device).split_with_sizes(sizes)
        if self.resident is None:
            stored = self._streamed(plan)
        else:
            resident, parts = self.resident, rows.to(self.device).split_with_sizes(sizes)
            stored = (resident.index_select(0, part) for part in parts)
        for inputs, targets in zip(stored, labels, strict=True):
            yield Batch(prepare(inputs), targets)

    def in_order(self, rows: Tensor | None = None) -> Iterator[Batch]:
        """The rows (by default, all) once, unaugmented."""
        rows = torch.arange(len(self.labels)) if rows is None else rows
        return self.batches(torch.split(rows, self.eval_batch_size), augment=False)

    def outputs(self, function: Callable[[Tensor], Tensor], rows: Tensor) -> Iterator[Tensor]:
        """`function` of each batch of `in_order`. Where memory runs out, the batches are halved."""
        while True:
            try:
                for batch in self.in_order(rows):
                    yield function(batch.inputs)
                    rows = rows[len(batch.labels) :]
                return
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                self.eval_batch_size = min(self.eval_batch_size, len(rows)) // 2
                if not self.eval_batch_size:
                    raise InputError(
                        "The device has no memory left to test even one image. Run less on it at "
                        "once (--workers), or use --device cpu."
                    ) from error
                log.info("Out of memory: going on with eval_batch_size=%d.", self.eval_batch_size)

    def _streamed(self, plan: Sequence[Tensor]) -> Iterator[Tensor]:
        """Read each batch while the one before it is in use."""

        def read(rows: Tensor) -> Tensor:
            stored = torch.from_numpy(self.split.read(rows.numpy()))
            if self.device.type != "cuda":
                return stored
            with torch.cuda.device(self.device):
                return stored.pin_memory()

        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(read, plan[0])
            for following in [*plan[1:], None]:
                stored = coming.result()
                if following is not None:
                    coming = reader.submit(read, following)
                yield stored.to(self.device, non_blocking=self.device.type == "cuda")


def _resident(split: Split, device: torch.device) -> Tensor | None:
    """The whole split on the device, if there is room for it."""
    count, size = len(split.labels), split.inputs.nbytes
    if device.type == "cuda":
        resident = _claimed(split, device)
    else:
        resident = _empty_like(split, device) if size <= RESIDENT_BYTES else None
    if resident is not None and count:
        rows = max(1, BLOCK_BYTES * count // size)
        for first in range(0, count, rows):
            block = split.read(np.arange(first, min(first + rows, count)))
            resident[first : first + rows].copy_(torch.from_numpy(block))
    return resident


def _claimed(split: Split, card: torch.device) -> Tensor | None:
    """Room that leaves three times as much free, also where other workers claim theirs at once."""
    size = split.inputs.nbytes
    torch.cuda.empty_cache()  # what this process's last run has left would count as taken
    try:
        if 4 * size <= torch.cuda.mem_get_info(card)[0]:
            room = _empty_like(split, card)
            if 3 * size <= torch.cuda.mem_get_info(card)[0]:  # by now their claims show too
                return room
            del room
            torch.cuda.empty_cache()
    except torch.OutOfMemoryError:
        pass
    return None


def _empty_like(split: Split, device: torch.device) -> Tensor:
    no_rows = torch.from_numpy(split.read(np.arange(0)))
    return torch.empty(split.inputs.shape, dtype=no_rows.dtype, device=device)


def shuffled(rows: Tensor, batch_size: int) -> list[Tensor]:
    """Every row once. Batch norm cannot learn from one image, so a lone one joins a neighbour."""
    plan = list(torch.split(rows[torch.randperm(len(rows))], batch_size))
    if len(plan[-1]) == 1:
        plan[-2:] = [torch.cat(plan[-2:]) if len(plan) > 1 else plan[0].repeat(2)]
    return plan
