"""Image transformations on whole batches, with a separate random draw for each image."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import InputError
from .recipe import Recipe

LUMA = (0.299, 0.587, 0.114)
WIDEST_CROP = 4 / 3
CROP_ATTEMPTS = 10


class Transform:
    """From stored uint8 (n, h, w, 3) to normalised float (n, 3, h, w), channels-last in memory."""

    def __init__(self, recipe: Recipe, device: torch.device, *, flip: bool) -> None:
        self.recipe = recipe
        self.flip = flip and recipe.flip
        self.mean = torch.tensor(recipe.mean, device=device).view(3, 1, 1)
        self.std = torch.tensor(recipe.std, device=device).view(3, 1, 1)
        fill = recipe.mean if recipe.pad_with == "mean" else (0, 0, 0)
        self.fill = torch.tensor([round(value) for value in fill], device=device).byte()

    def plain(self, stored: Tensor) -> Tensor:
        """The centre crop. Embeddings pass through."""
        if stored.ndim == 2:
            return stored
        height, width = crop_shape(self.recipe, *stored.shape[1:3])
        top, left = (stored.shape[1] - height) // 2, (stored.shape[2] - width) // 2
        centre = stored[:, top : top + height, left : left + width].contiguous()
        return self.normalise(centre.permute(0, 3, 1, 2))

    def augmented(self, stored: Tensor) -> Tensor:
        """A random crop of the padded image, mirrored half of the time."""
        if stored.ndim == 2:
            return stored
        size = crop_shape(self.recipe, *stored.shape[1:3])
        if least_area := self.recipe.crop_area:
            stored = resized_crop(stored, random_boxes(stored, least_area), size)
        images = random_crop(stored, size, self.recipe.padding, self.fill, self.flip)
        images = images.permute(0, 3, 1, 2)
        if amount := self.recipe.jitter:
            images = 255 * _contrast(_brightness(images / 255, amount), amount)
        return self.normalise(images)

    def strong(self, inputs: Tensor, strength: float = 1.0) -> Tensor:
        """Another view of normalised inputs: colour jitter (p = 0.8), then grey scale (p = 0.2)."""
        images = ((inputs * self.std + self.mean) / 255).clamp(0, 1)
        amount = 0.4 * strength
        jittered = _saturation(_contrast(_brightness(images, amount), amount), amount)
        images = torch.where(_uniform(images) < 0.8, _hue(jittered, 0.1 * strength), images)
        images = torch.where(_uniform(images) < 0.2, grey(images), images)
        return self.normalise(images * 255)

    def normalise(self, images: Tensor) -> Tensor:
        return images.to(torch.float32, copy=True).sub_(self.mean).div_(self.std)


def crop_shape(recipe: Recipe, height: int, width: int) -> tuple[int, int]:
    crop = recipe.crop_size
    if crop and crop > min(height, width):
        raise InputError(
            f"crop_size is {crop}, but the images are {width}x{height}. "
            "Set a smaller crop_size, or a larger image_size."
        )
    return crop or height, crop or width


def random_crop(
    stored: Tensor, size: tuple[int, int], padding: int, fill: Tensor, flip: bool
) -> Tensor:
    """Crop and mirror (n, h, w, 3) images by one gather."""
    count, device = len(stored), stored.device
    height, width = stored.shape[1] + 2 * padding, stored.shape[2] + 2 * padding
    if padding:
        padded = fill.expand(count, height, width, 3).contiguous()
        padded[:, padding:-padding, padding:-padding] = stored
        stored = padded
    tops = torch.randint(height - size[0] + 1, (count, 1), device=device)
    lefts = torch.randint(width - size[1] + 1, (count, 1), device=device)
    rows = tops + torch.arange(size[0], device=device)
    columns = lefts + torch.arange(size[1], device=device)
    if flip:
        columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    rows = rows + height * torch.arange(count, device=device)[:, None]
    pixels = (width * rows)[:, :, None] + columns[:, None, :]
    return stored.reshape(-1, 3).index_select(0, pixels.flatten()).view(count, *size, 3)


def random_boxes(stored: Tensor, least_area: float) -> Tensor:
    """(n, 4): top, left, height and width, drawn as torchvision's RandomResizedCrop draws them.

    Each is the first of ten attempts that fits in the image, or else the whole image.
    """
    count, height, width, _ = stored.shape
    area, shape = torch.rand(2, count, CROP_ATTEMPTS + 1, device=stored.device)
    area = height * width * (least_area + (1 - least_area) * area)
    ratio = WIDEST_CROP ** (2 * shape - 1)
    heights, widths = ((area * ratio**power).sqrt().round().clamp(min=1) for power in (-1, 1))
    heights[:, -1].fill_(height)
    widths[:, -1].fill_(width)
    first = ((heights <= height) & (widths <= width)).float().argmax(1, keepdim=True)
    heights, widths = heights.gather(1, first), widths.gather(1, first)
    tops = (torch.rand_like(heights) * (height - heights + 1)).floor()
    lefts = (torch.rand_like(widths) * (width - widths + 1)).floor()
    return torch.cat([tops, lefts, heights, widths], dim=1)


def resized_crop(stored: Tensor, boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """Each (h, w, 3) image's box, resized bilinearly to `size`."""

    def samples(axis: int) -> Tensor:
        start, length = boxes[:, axis, None], boxes[:, axis + 2, None]
        centres = (torch.arange(size[axis], device=stored.device) + 0.5) * length / size[axis]
        inside = start + centres.clamp(min=0.5).minimum(length - 0.5)
        return 2 * inside / stored.shape[axis + 1] - 1

    across, down = samples(1)[:, None], samples(0)[:, :, None]
    grid = torch.stack([part.expand(-1, *size) for part in (across, down)], dim=3)
    images = F.grid_sample(stored.permute(0, 3, 1, 2).float(), grid, align_corners=False)
    return images.round_().byte().permute(0, 2, 3, 1)


def rotations(inputs: Tensor, count: int = 4) -> Tensor:
    """The batch at 0, 90, 180 and 270 degrees, one after another: (count * n, 3, h, w)."""
    if inputs.ndim != 4 or inputs.shape[2] != inputs.shape[3]:
        raise InputError("Rotations need square images. Use images, and set image_size.")
    pixels = inputs.permute(0, 2, 3, 1)
    return torch.cat([pixels.rot90(turns, (1, 2)) for turns in range(count)]).permute(0, 3, 1, 2)


def view_labels(views: int, per_view: int, device: torch.device) -> Tensor:
    """Which view each row of a stack of views is: 0, 0, ..., 1, 1, ..."""
    return torch.arange(views * per_view, device=device) // per_view


def grey(images: Tensor) -> Tensor:
    red, green, blue = images.chunk(3, dim=1)
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue


def _uniform(images: Tensor) -> Tensor:
    return torch.rand(len(images), 1, 1, 1, device=images.device)


def _blend(images: Tensor, neutral: Tensor | float, amount: float) -> Tensor:
    factor = 1 + amount * (2 * _uniform(images) - 1)
    return (neutral + factor * (images - neutral)).clamp(0, 1)


def _brightness(images: Tensor, amount: float) -> Tensor:
    return _blend(images, 0.0, amount)


def _contrast(images: Tensor, amount: float) -> Tensor:
    return _blend(images, grey(images).mean((2, 3), keepdim=True), amount)


def _saturation(images: Tensor, amount: float) -> Tensor:
    return _blend(images, grey(images), amount)


def _hue(images: Tensor, amount: float) -> Tensor:
    """Turn colours about the grey axis by up to `amount` of a circle (Rodrigues' formula)."""
    angle = 2 * math.pi * amount * (2 * _uniform(images) - 1)
    axis = images.mean(1, keepdim=True)
    across = (images.roll(1, 1) - images.roll(-1, 1)) / math.sqrt(3)
    return (axis + angle.cos() * (images - axis) + angle.sin() * across).clamp(0, 1)
