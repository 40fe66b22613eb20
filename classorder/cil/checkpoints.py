"""Files of tensors and plain values, and the way a method gets into and out of one."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..errors import InputError
from ..files import check_header, existing_file, header, written_whole
from ..hashing import digest
from ..training.networks import build_backbone, channels_last
from ..training.recipe import Recipe
from .method import Method


def write_tensors(path: Path, kind: str, content: Mapping[str, Any]) -> None:
    with written_whole(path) as scratch, scratch.open("wb") as file:
        torch.save({**header(kind), **content}, file)


def read_tensors(path: Path, kind: str) -> dict[str, Any]:
    try:
        content = torch.load(existing_file(path), map_location="cpu", weights_only=True)
    except (EOFError, KeyError, OSError, RuntimeError, pickle.UnpicklingError) as error:
        raise InputError(
            f"{path}: is damaged, or holds more than tensors and plain values. "
            "Delete it, and that part will be trained again."
        ) from error
    if not isinstance(content, dict) or "format" not in content:
        raise InputError(f"{path}: is not a classorder {kind}.")
    check_header(path, content, kind)
    return content


def save_method(method: Method) -> dict[str, Any]:
    _require_plain(method.state, "state")
    memory = [rows.cpu().clone() for rows in method.memory]
    return {"weights": method.state_dict(), "memory": memory, "state": method.state}


def build_method(
    kind: type[Method],
    recipe: Recipe,
    shape: tuple[int, ...],
    sizes: Sequence[int],
    phase: int,
    device: torch.device,
    saved: Mapping[str, Any] | None,
) -> Method:
    """A method whose head shows the classes of phases 1 to `phase`, with `saved` loaded."""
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


def plain_attributes(method: Method) -> dict[str, str]:
    """A digest of each attribute that a checkpoint would lose."""
    kept = ("memory", "state", "training")
    return {
        name: digest(value)
        for name, value in vars(method).items()
        if name not in kept and name not in vars(torch.nn.Module())
    }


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
