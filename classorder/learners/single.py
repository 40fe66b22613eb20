"""One run on its own, as `cil-run` and `run_order` do it."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast, get_args

from ..cil.method import Method
from ..cil.registry import closed_form_name
from ..cil.result import RunResult
from ..datasets.dataset import Dataset, DatasetRef, SplitName
from ..distances.matrix import DistanceMatrix
from ..errors import InputError, unknown
from ..files import PathLike, held
from ..hashing import digest
from ..orders.order import Order
from ..progress import log
from ..training.device import choose_device
from ..training.networks import PRETRAINED
from . import legacy
from .claim import claim, is_finished
from .frozen.closed_form import Frozen
from .learner import Learner, Trial, numbered
from .live_code import Snapshot
from .trained import Trained


def run_order(
    order: Order,
    *,
    dataset: PathLike | DatasetRef | Dataset | None = None,
    root: PathLike | None = None,
    method: str | type[Method] = "post-scaling",
    backbone: PathLike | None = None,
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    distances: DistanceMatrix | None = None,
    seed: int = 0,
    split: str = "test",
    device: str = "auto",
    download: bool = False,
    skip_unreadable: bool = False,
    out: PathLike | None = None,
    shared: PathLike | None = None,
) -> RunResult:
    """Train `method` on each phase of `order`, and measure it on `split`: "test" or "val".

    `backbone` is a pretrained network: a timm name, a Hugging Face repository or a folder.
    With `out`, the run is kept in that folder: the same call resumes it, or returns it if it is
    finished. Runs given the same `shared` folder reuse training that would be identical.
    """
    choose_device(device)
    learner, trial = single_run(
        order,
        dataset=dataset,
        root=root,
        method=method,
        backbone=backbone,
        recipe=recipe,
        settings=settings or {},
        distances=distances,
        seed=seed,
        split=split,
        download=download,
        skip_unreadable=skip_unreadable,
    )
    common = Path(shared) if shared else None
    if out:
        return run_alone(learner, trial, Path(out), device, common)
    with TemporaryDirectory() as scratch:  # nothing is kept, so nothing needs a name
        learner.run(trial, Path(scratch), device, common)
        return RunResult.load(scratch)


def single_run(
    order: Order,
    *,
    seed: int,
    split: str,
    dataset: PathLike | DatasetRef | Dataset | None = None,
    **options: Any,
) -> tuple[Learner, Trial]:
    if split not in get_args(SplitName):
        raise unknown("split", split, get_args(SplitName))
    if (source := order.dataset if dataset is None else dataset) is None:
        raise InputError("The order names no data set. Give --dataset.")
    learner = method_learner(dataset=source, **options)
    return learner, Trial(order, int(seed), cast(SplitName, split))


def method_learner(
    *,
    method: str | type[Method] | Snapshot,
    backbone: PathLike | None = None,
    recipe: PathLike | None = None,
    settings: Mapping[str, Any],
    distances: DistanceMatrix | None = None,
    **data: Any,
) -> Learner:
    """A closed-form or a trained learner, as the method's name says."""
    network = None if backbone is None else str(backbone).removeprefix(PRETRAINED)
    if network is not None and "network" in settings:
        raise InputError("The backbone and the setting 'network' say the same. Give one of them.")
    if name := closed_form_name(method):
        for option, given in {"recipe": recipe, "distances": distances}.items():
            if given is not None:
                raise InputError(f"{name} is not trained, so it takes no {option}. Leave it out.")
        return Frozen(method=name, backbone=network, settings=settings, **data)
    if network is not None:
        settings = {**settings, "network": PRETRAINED + network}
    return Trained(method=method, recipe=recipe, settings=settings, distances=distances, **data)


def default_folder(learner: Learner, trial: Trial) -> Path:
    """Named by what the user asked for, so that an upgrade finds the run and does not repeat it."""
    identity = learner.identity(trial)
    if folder := legacy.default_folder(identity):
        return folder
    name = identity.folder_name(digest([identity.request, identity.code])[:8])
    folders = (Path("runs", one) for one in numbered(name))
    return next(folder for folder in folders if not learner.changed_inputs(folder, {}))


def run_alone(
    learner: Learner, trial: Trial, out: Path, device: str, shared: Path | None = None
) -> RunResult:
    choose_device(device)
    identity = learner.identity(trial)
    with held(out):
        claim(out, learner, identity)
        if is_finished(out):
            log.info("%s is finished already; showing its result.", out)
        else:
            learner.run(trial, out, device, shared)
        return RunResult.load(out)
