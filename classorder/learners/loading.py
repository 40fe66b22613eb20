"""A run's model, loaded to name the class of new images."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from ..cil.folder import RunFolder
from ..cil.method import Method
from ..cil.predictor import Predictor
from ..cil.registry import CLOSED_FORM
from ..cil.trained import load_trained
from ..datasets.reference import DatasetRef
from ..errors import InputError
from ..files import PathLike
from ..orders.order import Order
from ..training.device import choose_device
from .frozen.learner import Frozen
from .learner import Trial


def load_model(
    run: PathLike,
    *,
    phase: int | None = None,
    method: str | type[Method] | None = None,
    device: str = "auto",
) -> Any:
    """The model in a run's folder, after `phase` (by default, the last).

    A run of your own method needs that class as `method`: a file never chooses code to import.
    A closed-form run stores no weights, so it is fitted again from its data.
    """
    folder, target = RunFolder(Path(run)), choose_device(device)
    described = folder.read_identity()
    phases = len(described["phases"])
    phase = phases if phase is None else phase
    if described["method"] not in CLOSED_FORM:
        return load_trained(folder, described, phase, method, target)
    if method is not None:
        raise InputError(f"{run}: is a run of {described['method']!r}, so leave method= out.")
    if not 1 <= phase <= phases:
        raise InputError(f"{run}: has no phase {phase}. Its order has {phases}.")
    return ClosedFormModel(folder.path, described, phase, target)


class ClosedFormModel(Predictor):
    def __init__(
        self, folder: Path, described: Mapping[str, Any], phase: int, device: torch.device
    ) -> None:
        settings, stored = dict(described["recipe"]), described["identity"]
        learner = Frozen(
            method=described["method"],
            dataset=DatasetRef(**described["dataset"]),
            backbone=settings.pop("backbone"),
            settings=settings,
            skip_unreadable=True,
        )
        trial = Trial(Order(stored["phases"]), stored["seed"], stored["split"])
        if (now := learner.identity(trial)).data != stored["data"]:
            raise InputError(f"{folder}: its data or its backbone has changed. Run it again.")
        fit = learner.fit(trial, str(device))
        if (
            fit.classifier.settings.revision > stored["revision"]
            or now.settings != stored["settings"]
        ):
            raise InputError(f"{folder}: {learner.method} has been corrected since. Run it again.")
        phases = [list(map(fit.classes.index, names)) for names in stored["phases"][:phase]]
        seen = sorted(label for labels in phases for label in labels)
        self._scores = partial(fit.classifier.scores, seen, phases[-1])
        names = (fit.classes[label] for label in seen)
        super().__init__(names, (fit.classifier.width,), device, learner.network)

    def _best(self, inputs: NDArray[Any]) -> list[int]:
        return list(self._scores(inputs).argmax(1))
