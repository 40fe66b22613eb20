"""The phase runner: it trains each phase, and tests on the classes seen so far."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..distances.matrix import DistanceMatrix
from ..errors import InputError, some
from ..orders.order import Order
from ..progress import log
from ..training.acceleration import Acceleration, choose_acceleration
from ..training.augment import crop_shape
from ..training.device import choose_device, describe_device
from ..training.feed import Feed
from ..training.fit import reseed, seeded
from ..training.networks import build_backbone
from ..training.recipe import Recipe
from ..version import __version__
from .checkpoints import (
    Stages,
    build_method,
    clock,
    plain_attributes,
    read_if_sound,
    read_tensors,
    save_method,
    write_tensors,
)
from .curriculum import Curriculum, novelties
from .method import Method
from .phase import Phase
from .registry import is_builtin, method_label
from .result import Guesses, PhaseResult, RunFolder


@dataclass(frozen=True)
class Run:
    kind: type[Method]
    recipe: Recipe
    curriculum: Curriculum
    novelty: list[float] | None
    seed: int
    device: torch.device
    acceleration: Acceleration

    @classmethod
    def prepare(
        cls,
        order: Order,
        kind: type[Method],
        values: Recipe,
        data: Dataset,
        *,
        distances: DistanceMatrix | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> Self:
        """Make every check, without training or writing anything."""
        target = choose_device(device)
        curriculum = Curriculum(order, data, values.shots)
        if not data.is_embeddings:
            crop_shape(values, *curriculum.shape[:2])
        with seeded(torch.device("cpu"), seed):
            backbone = build_backbone(values, curriculum.shape, weights=False)
            method = kind(values, backbone, sum(order.sizes))
            by_phase = zip(curriculum.phases, curriculum.counts, strict=True)
            method._check_classes([dict(zip(*phase, strict=True)) for phase in by_phase])
            method.check(curriculum.counts, curriculum.shape)
        images = sum(
            sum(counts) * values.schedule(number).epochs
            for number, counts in enumerate(curriculum.counts, 1)
        )
        acceleration = choose_acceleration(values, target, curriculum.shape, images)
        novelty = None if distances is None else novelties(order, distances)
        return cls(kind, values, curriculum, novelty, int(seed), target, acceleration)

    def execute(
        self,
        out: Path,
        shared: Path | None = None,
        keep: Callable[[torch.Tensor, list[torch.Tensor]], None] | None = None,
    ) -> None:
        """Train the phases that `out` lacks. The caller has seen to it that they are this run's.

        `keep` gets the test images' labels, and each phase's guesses for those of seen classes.
        """
        folder, count = RunFolder(out), len(self.curriculum.phases)
        # Another author's loss may depend on anything, so it is never taken for a known one.
        shared = shared if is_builtin(self.kind) else None
        sound = (
            n for n in range(count, 0, -1) if read_if_sound(folder.checkpoint(n), "checkpoint")
        )
        done = next(sound, 0)
        if done or folder.progress(1).exists():
            log.info("Resuming %s, with %d of %d phases done.", folder.path, done, count)
        feeds = self.curriculum.feeds(self.recipe, self.device)
        for number in range(done + 1, count + 1):
            with seeded(self.device, self.seed, number):
                self._run_phase(number, folder, shared, *feeds)
        last = read_tensors(folder.checkpoint(count), "checkpoint")
        if keep and len(last.get("guesses", [])) == count:  # older checkpoints have none
            keep(feeds[1].labels.cpu(), last["guesses"])
        self.curriculum.result(
            [PhaseResult(**phase) for phase in last["results"]],
            method=method_label(self.kind),
            seed=self.seed,
            recipe=self.recipe.model_dump(mode="json"),
            confusion=last["confusion"],
        ).save(folder.result)

    def start_phase(
        self, number: int, saved: Mapping[str, Any] | None, train: Feed, stages: Stages
    ) -> tuple[Method, Phase]:
        sizes, shape = self.curriculum.sizes, self.curriculum.shape
        method = build_method(self.kind, self.recipe, shape, sizes, number, self.device, saved)
        previous = None
        if saved is not None:
            previous = build_method(
                self.kind, self.recipe, shape, sizes, number - 1, self.device, saved
            ).requires_grad_(False)
        return method, Phase(
            number=number,
            old=sum(sizes[: number - 1]),
            seen=sum(sizes[:number]),
            total=sum(sizes),
            new_rows=self.curriculum.rows[number - 1],
            previous=previous,
            novelty=self.novelty[number - 1] if self.novelty else None,
            _method=method,
            _feed=train,
            _stages=stages,
            _acceleration=self.acceleration,
            _seed=self.seed,
        )

    def _run_phase(
        self, number: int, folder: RunFolder, shared: Path | None, train: Feed, test: Feed
    ) -> None:
        last = read_tensors(folder.checkpoint(number - 1), "checkpoint") if number > 1 else {}
        stages = Stages(folder.progress(number), shared, self._training_context(number))
        method, phase = self.start_phase(number, last.get("method"), train, stages)
        attributes, started = plain_attributes(method), clock()
        for hook in ("before_phase", "train_phase", "after_phase"):
            reseed(self.seed, number, hook)
            getattr(method, hook)(phase)
        guesses = _evaluate(method, test, phase.seen)
        _require_unchanged(attributes, method)

        phases = self.curriculum.phases
        result = PhaseResult(
            classes=phases[number - 1],
            train_images=len(phase.rows),
            seconds=round(clock() - started + stages.earlier_seconds, 3),
            device=describe_device(self.device),
            compiled=stages.compiled,
            bfloat16=stages.bfloat16,
            **guesses.metrics(phases[:number]),
        )
        checkpoint = {
            "method": save_method(method),
            "results": [*last.get("results", []), result.model_dump(mode="json")],
            "guesses": [
                *last.get("guesses", []),
                torch.tensor(guesses.best[:, 0], dtype=torch.int32),
            ],
            "confusion": guesses.confusion(self.curriculum.classes[: phase.seen]),
        }
        write_tensors(folder.checkpoint(number), "checkpoint", checkpoint)
        folder.progress(number).unlink(missing_ok=True)
        new = some(result.classes, 10)
        log.info("Phase %d of %d: %.2f%%, with %s new", number, len(phases), result.accuracy, new)

    def _training_context(self, number: int) -> object:
        """What decides training besides the recipe, the weights, the rows and the loss."""
        return (
            (__version__, torch.__version__, describe_device(self.device)),
            (self.curriculum.data.fingerprint, self.curriculum.data.flip),
            self.curriculum.phases[:number],
        )


def best_guesses(method: Method, inputs: Tensor, seen: int) -> Tensor:
    scores = method.eval().predict(inputs)
    if scores.shape != (len(inputs), seen):
        raise InputError(
            f"{type(method).__name__}.predict gave shape {tuple(scores.shape)} for {len(inputs)} "
            f"inputs and {seen} seen classes. It must give one score for each."
        )
    if scores.isnan().any():
        raise InputError(f"{type(method).__name__}.predict gave NaN, so there is no accuracy.")
    return scores.topk(min(5, seen)).indices.cpu()


def _require_unchanged(attributes: Mapping[str, str], method: Method) -> None:
    now = plain_attributes(method)
    for name, before in attributes.items():
        if now.get(name) != before:
            raise InputError(
                f"{type(method).__name__} changed self.{name}, which __init__ resets in every "
                f"phase. Keep it in self.state[{name!r}] or in a buffer; or, if it serves one "
                "phase only, set it in before_phase and not in __init__."
            )


@torch.no_grad()
def _evaluate(method: Method, test: Feed, seen: int) -> Guesses:
    rows = ((test.labels >= 0) & (test.labels < seen)).nonzero().flatten()
    best = test.outputs(lambda inputs: best_guesses(method, inputs, seen), rows)
    return Guesses(test.labels[rows].numpy(), torch.cat(list(best)).numpy())
