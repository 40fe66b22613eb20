"""Backbones: networks from an input to a feature vector, built in or found by name."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..errors import InputError, unknown
from .acceleration import run_layers
from .pretrained.base import ModelFiles, Pretrained
from .pretrained.from_timm import TimmModel
from .pretrained.from_transformers import TransformersModel
from .recipe import Recipe

M = TypeVar("M", bound=nn.Module)

PRETRAINED = "pretrained:"


# Remembered, because a study asks for every run and a fingerprint reads all the weights.
_named = lru_cache(TimmModel.named)


class Backbone(nn.Module):
    """`layers` end in a map (n, width, h, w), which is averaged, or in vectors (n, width)."""

    def __init__(self, layers: nn.Module, width: int, has_maps: bool = True) -> None:
        super().__init__()
        self.layers, self.width, self.has_maps = layers, width, has_maps
        self.input_size: int | None = None  # inputs of another side are resized to it

    def maps(self, inputs: Tensor) -> Tensor:
        return run_layers(self.layers, resized(inputs, self.input_size))

    def forward(self, inputs: Tensor) -> Tensor:
        return pool(self.maps(inputs))


def pool(maps: Tensor) -> Tensor:
    if maps.ndim == 2:
        return maps
    # Averaging the channels-last view keeps the gradient channels-last, which spares a copy.
    return maps.permute(0, 2, 3, 1).mean((1, 2))


def resized(images: Tensor, side: int | None) -> Tensor:
    if side is None or images.shape[2:] == (side, side):
        return images
    return nn.functional.interpolate(images, side, mode="bicubic", antialias=images.shape[2] > side)


def conv_bn(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, relu: bool = True) -> None:
        super().__init__()
        self.first = conv_bn(inputs, outputs, 3, stride)
        self.second = conv_bn(outputs, outputs, 3, 1)
        project = stride != 1 or inputs != outputs
        self.shortcut = conv_bn(inputs, outputs, 1, stride) if project else nn.Identity()
        self.relu = relu

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.second(self.first(inputs).relu_())
        outputs += self.shortcut(inputs)
        return outputs.relu_() if self.relu else outputs


def quick(last_relu: bool) -> Backbone:
    layers: list[nn.Module] = []
    for inputs, outputs, stride in (3, 24, 2), (24, 48, 2), (48, 48, 1), (48, 96, 2), (96, 96, 1):
        layers += [conv_bn(inputs, outputs, 3, stride), nn.ReLU(inplace=True)]
    return Backbone(nn.Sequential(*(layers if last_relu else layers[:-1])), 96)


def resnet32(last_relu: bool) -> Backbone:
    stem = [conv_bn(3, 16, 3, 1), nn.ReLU(inplace=True)]
    return _resnet(stem, 16, (16, 32, 64), 5, last_relu)


def resnet18(last_relu: bool) -> Backbone:
    stem = [conv_bn(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    return _resnet(stem, 64, (64, 128, 256, 512), 2, last_relu)


def resnet18_half(last_relu: bool) -> Backbone:
    """He et al.'s network for 64 pixels: half the width, and no max-pool."""
    stem = [conv_bn(3, 64, 3, 2), nn.ReLU(inplace=True)]
    return _resnet(stem, 64, (32, 64, 128, 256), 2, last_relu)


NETWORKS = {
    "quick": quick,
    "resnet32": resnet32,
    "resnet18": resnet18,
    "resnet18-half": resnet18_half,
}


def build_backbone(recipe: Recipe, shape: tuple[int, ...], *, weights: bool = True) -> Backbone:
    """For stored inputs of `shape`. `weights=False` skips the download of pretrained ones."""
    if len(shape) == 1:
        return Backbone(nn.Identity(), shape[0], has_maps=False)
    if recipe.network.startswith(PRETRAINED):
        backbone = _pretrained(recipe, recipe.input_size or recipe.crop_size or shape[0], weights)
    elif recipe.network in NETWORKS:
        backbone = NETWORKS[recipe.network](recipe.last_relu)
    else:
        raise unknown("network", recipe.network, [*NETWORKS, f"{PRETRAINED}NAME"])
    backbone.input_size = recipe.input_size
    return channels_last(backbone)


def channels_last(module: M) -> M:
    module.to(memory_format=torch.channels_last)
    return module


def find_pretrained(name: str) -> Pretrained:
    """`name` is a local folder, a Hugging Face repository (OWNER/NAME) or a timm name."""
    name = name.strip().removeprefix(PRETRAINED)
    folder = Path(name).expanduser()
    is_path = name.startswith((".", "~")) or folder.is_absolute()
    if is_path or (folder / "config.json").is_file() or ("/" in name and folder.exists()):
        if not folder.is_dir():
            raise InputError(f"{name}: is not a folder. Name the one that holds config.json.")
        files = sorted(file for file in folder.iterdir() if file.is_file())
        stamps = tuple((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)
        return _saved(folder.resolve(), stamps)
    for prefix in ("hf-hub:", "hf_hub:", "https://huggingface.co/"):
        name = name.removeprefix(prefix)
    return _saved(name.rstrip("/")) if "/" in name else _named(name)


def located(name: str, folder: Path) -> str:
    """The name as it was meant in a file that lies in `folder`."""
    prefix = PRETRAINED * name.startswith(PRETRAINED)
    path = folder / Path(name.removeprefix(prefix)).expanduser()
    return f"{prefix}{path.resolve()}" if (path / "config.json").is_file() else name


def _pretrained(recipe: Recipe, side: int, weights: bool) -> Backbone:
    model: Any
    model, width = find_pretrained(recipe.network).network(side, weights=weights)
    if type(model).__name__ != "ResNet":
        return Backbone(model, width, has_maps=False)
    model.reset_classifier(0, global_pool="")
    if not recipe.last_relu:
        block = model.layer4[-1]
        setattr(block, "act3" if hasattr(block, "act3") else "act2", nn.Identity())
    return Backbone(model, width)


def _resnet(
    stem: Sequence[nn.Module], inputs: int, widths: Sequence[int], depth: int, last_relu: bool
) -> Backbone:
    blocks = []
    for stage, width in enumerate(widths):
        for block in range(depth):
            blocks.append(BasicBlock(inputs, width, stride=2 if stage and not block else 1))
            inputs = width
    blocks[-1].relu = last_relu
    return Backbone(nn.Sequential(*stem, *blocks), inputs)


@lru_cache
def _saved(place: Path | str, stamps: object = None) -> Pretrained:
    """`stamps` changes with a folder's files, so that an edited folder is read again."""
    files = ModelFiles(place)
    content = files.json("config.json")
    if "architecture" in content:
        return TimmModel.saved(files, content)
    if "model_type" in content:
        return TransformersModel(files, content)
    raise InputError(f"{place}: its config.json is neither timm's nor that of transformers.")
