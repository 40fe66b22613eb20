"""What every pretrained network tells about itself, whichever library builds it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import nn

from ...hashing import digest, file_sha256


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
