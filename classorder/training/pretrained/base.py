"""What every pretrained network has, whichever library builds it: files, inputs and weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ...errors import InputError
from ...files import read_json
from ...hashing import digest, file_sha256

WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class Inputs:
    """An image is resized to `image_size`, cut to its central `crop_size`, and normalised."""

    image_size: int
    crop_size: int
    filter: str  # one of Pillow's, or "sharp": torch's own bicubic, which is a little sharper
    mean: tuple[float, ...]  # of each channel, from 0 to 255
    std: tuple[float, ...]


class Pretrained(ABC):
    """Making one fetches no weights. `name` finds it again from any folder."""

    name: str
    architecture: object  # plain values: with the weights, all that decides the outputs
    is_timm_name = False  # such a name always stands for the same weights

    @property
    @abstractmethod
    def inputs(self) -> Inputs:
        """As the weights were meant to be tested."""

    @property
    def stated_inputs(self) -> Inputs:
        """As its settings read, where its library then does otherwise. Runs are named by these."""
        return self.inputs

    @property
    @abstractmethod
    def keeps_aspect(self) -> bool:
        """Whether `inputs.image_size` is the shorter side, or both sides."""

    @abstractmethod
    def weight_files(self) -> list[Path]:
        """The .safetensors files, downloaded if need be."""

    @abstractmethod
    def network(self, side: int | None = None, *, weights: bool = True) -> tuple[nn.Module, int]:
        """The network from normalised images of this side to one vector each, and its width."""

    @cached_property
    def width(self) -> int:
        with torch.random.fork_rng([]):
            return self.network(weights=False)[1]

    @cached_property
    def fingerprint(self) -> str:
        """Of the content, so a copy under another name has the same."""
        return digest((self.architecture, [file_sha256(file) for file in self.weight_files()]))


@dataclass(frozen=True)
class ModelFiles:
    place: Path | str  # a folder, or a repository's name

    def find(self, filename: str) -> Path | None:
        if isinstance(self.place, str):
            return _from_hub(self.place, filename)
        return self.place / filename if (self.place / filename).is_file() else None

    def json(self, filename: str) -> dict[str, Any]:
        path = self.find(filename)
        if path is None or not isinstance(content := read_json(path), dict):
            raise InputError(
                f"{self.place}: has no {filename} that describes a vision model. Name a model as "
                "timm or transformers saves it, with its image processor."
            )
        return content

    def weights(self, filename: str = WEIGHTS) -> list[Path]:
        """One file, or the shards that its index lists."""
        if whole := self.find(filename):
            return [whole]
        if self.find(index := f"{filename}.index.json"):
            names = sorted(set(map(str, self.json(index).get("weight_map", {}).values())))
            shards = [self.find(name) for name in names if name.endswith(".safetensors")]
            if names and len(found := list(filter(None, shards))) == len(names):
                return found
        raise InputError(
            f"{self.place}: has no {filename}. Pickled weights (.bin, .pt, .pth) can run code, so "
            "they are never loaded. Save the model as safetensors in a folder, and name that."
        )


def _from_hub(repository: str, filename: str) -> Path | None:
    try:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
    except ImportError as error:
        raise InputError(
            f"{repository} is on Hugging Face. Run: pip install 'classorder[transformers]'"
        ) from error
    try:
        # A copy on this machine comes first, so that an upload never changes a study under way.
        if (known := try_to_load_from_cache(repository, filename)) is not None:
            return Path(known) if isinstance(known, str) else None
        return Path(hf_hub_download(repository, filename))
    except Exception as error:  # the hub client's errors share no base class
        offline = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not offline:
            return None
        raise InputError(
            f"{repository}: is no folder here, and its {filename} could not be fetched from "
            f"Hugging Face ({str(error).strip().partition(chr(10))[0]}). Check the name and the "
            "network; on a cluster, run once on a node that reaches huggingface.co."
        ) from error
