"""Saving and resuming: files of tensors, a method's way into and out of one, and stages."""

import copy
import errno
import pickle
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.serialization import config as serialization

from ..errors import InputError
from ..files import check_header, existing_file, header, set_aside, written_whole
from ..hashing import digest
from ..training.acceleration import Acceleration, as_run, compile_seconds
from ..training.device import tune_for_training
from ..training.fit import Snapshot
from ..training.networks import build_backbone, channels_last
from ..training.recipe import Recipe
from .model import Model

M = TypeVar("M", bound=Model)

Train = Callable[[Snapshot | None, Callable[[Snapshot], None]], None]


class DamagedError(InputError):
    """A file of tensors is cut short, or fails its checksums."""


def write_tensors(path: Path, kind: str, content: Mapping[str, Any]) -> None:
    # Whatever the caller has set. Torch adds `patch` to the module as it is imported.
    checksums = serialization.patch({"save.compute_crc32": True})  # type: ignore[attr-defined]
    with checksums, written_whole(path) as scratch, scratch.open("wb") as file:
        torch.save({**header(kind), **content}, file)


def read_tensors(path: Path, kind: str) -> dict[str, Any]:
    if _is_damaged(existing_file(path)):
        raise DamagedError(f"{path}: is damaged. Run its command again, to train that part anew.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path}: holds more than tensors and plain values.") from error
    except (EOFError, KeyError, RuntimeError, ValueError) as error:
        raise DamagedError(f"{path}: is damaged, or was not written by torch.") from error
    if not isinstance(content, dict) or "format" not in content:
        raise InputError(f"{path}: is not a classorder {kind}.")
    check_header(path, content, kind)
    return content


def read_if_sound(path: Path, kind: str) -> dict[str, Any]:
    """The content, or nothing if the file is missing or damaged. A damaged one is set aside."""
    try:
        return read_tensors(path, kind) if path.exists() else {}
    except DamagedError:
        set_aside(path)
        return {}


def save_method(method: Model) -> dict[str, Any]:
    _require_plain(method.state, "state")
    memory = [rows.cpu().clone() for rows in method.memory]
    return {"weights": method.state_dict(), "memory": memory, "state": method.state}


def build_method(
    kind: type[M],
    recipe: Recipe,
    shape: tuple[int, ...],
    sizes: Sequence[int],
    phase: int,
    device: torch.device,
    saved: Mapping[str, Any] | None,
) -> M:
    """A method whose head shows the classes of phases 1 to `phase`, with `saved` loaded."""
    tune_for_training(device)
    backbone = build_backbone(recipe, shape, weights=saved is None)
    method = channels_last(kind(recipe, backbone, sum(sizes)).to(device))
    method._show_classes(sum(sizes[: phase - 1]), sum(sizes[:phase]))
    if saved is not None:
        try:
            method.load_state_dict(saved["weights"])
        except RuntimeError as error:
            raise InputError(
                f"{kind.__name__} does not fit its own checkpoint. Make every module, parameter "
                f"and buffer in __init__, at its final size, or use self.state. ({error})"
            ) from error
        method.memory = list(saved["memory"])
        method.state = tree_map_only(Tensor, lambda t: t.to(device, copy=True), saved["state"])
    return method.eval()


def plain_attributes(method: Model) -> dict[str, str]:
    """A digest of each attribute that a checkpoint would lose."""
    kept = ("memory", "state", "training")
    return {
        name: digest(value)
        for name, value in vars(method).items()
        if name not in kept and name not in vars(torch.nn.Module())
    }


def clock() -> float:
    """Seconds that leave out compilation."""
    return time.perf_counter() - compile_seconds()


def network_state(method: Model) -> dict[str, Any]:
    parts = ("backbone.", "head.")
    return {key: value for key, value in method.state_dict().items() if key.startswith(parts)}


class Stages:
    """A phase's calls of the fit loop: resumed after a stop, or taken from another run.

    A resumed phase is replayed from its start with the same seeds. Only the calls of the fit loop
    are slow, so only they are saved and skipped.
    """

    def __init__(self, progress: Path, shared: Path | None, context: object) -> None:
        """`context` is all outside a phase that decides training: data, transforms, device."""
        self.progress, self.shared, self.context = progress, shared, context
        self.saved = read_if_sound(progress, "progress").get("stages", [])
        self.finished: list[dict[str, Any]] = []
        self.earlier_seconds = 0.0  # spent on this phase by another process
        self.compiled = self.bfloat16 = False  # whether any of its training was

    @property
    def count(self) -> int:
        return len(self.finished)

    def run(
        self, method: Model, identity: object, train: Train, how: Acceleration, most: Acceleration
    ) -> None:
        """`how` is this stage's acceleration, and `most` is the run's."""
        shared = None
        if self.shared and identity is not None:
            name = digest((self.context, identity, how, network_state(method)))
            shared = self.shared / f"{name}.pt"
        stage: dict[str, Any] = {"seconds": 0.0}
        if self.count < len(self.saved):
            # The first release trained every stage in one way, and recorded it nowhere.
            stage = {"compiled": most.compiled, "bfloat16": most.bfloat16} | self.saved[self.count]
        if "weights" not in stage and shared:
            stage = read_if_sound(shared, "stage") or stage
        self.earlier_seconds += stage["seconds"]
        if "weights" in stage:
            method.load_state_dict(method.state_dict() | stage["weights"])
            self._finish(stage)
            return

        started = clock() - stage["seconds"]

        def record() -> dict[str, Any]:
            return {
                "seconds": clock() - started,
                "compiled": as_run(how).compiled or stage.get("compiled", False),
                "bfloat16": how.bfloat16 or stage.get("bfloat16", False),
            }

        def save(snapshot: Snapshot) -> None:
            current = {"snapshot": snapshot, **record()}
            write_tensors(self.progress, "progress", {"stages": [*self.finished, current]})

        train(stage.get("snapshot"), save)
        done = record()
        self._finish({"weights": copy.deepcopy(method.state_dict()), **done})
        if shared:
            write_tensors(shared, "stage", {"weights": network_state(method), **done})

    def _finish(self, stage: dict[str, Any]) -> None:
        self.finished.append(stage)
        self.compiled |= stage["compiled"]
        self.bfloat16 |= stage["bfloat16"]


def _is_damaged(path: Path) -> bool:
    """torch.load ignores the archive's checksums, and would load a changed weight."""
    try:
        with zipfile.ZipFile(path) as archive:
            # torch skips a member that one flipped bit marks as a folder; zipfile reads it.
            has_folder = any(member.external_attr & 0x10 for member in archive.infolist())
            return has_folder or archive.testzip() is not None
    except OSError as error:
        if error.errno not in (None, errno.EINVAL):  # those two come of a broken zip directory
            raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
        return True
    except Exception:  # zipfile and its decompressors share no base class
        return True


def _require_plain(value: object, where: str) -> None:
    if isinstance(value, dict | list | tuple) and type(value).__module__ == "builtins":
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _require_plain(key, where)
            _require_plain(item, f"{where}[{key!r}]")
    elif not isinstance(value, Tensor) and type(value) not in (bool, int, float, str, type(None)):
        raise InputError(
            f"The method's {where} is a {type(value).__name__}, which a checkpoint cannot hold. "
            "Use tensors, numbers and text, in plain lists and dicts."
        )
