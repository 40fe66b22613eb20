"""Labelled images as a reader hands them over, and how one becomes upright 8-bit RGB."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ..errors import InputError

TRAIN, VAL, TEST = "train", "val", "test"
# What people call each split, in order of preference. He et al.'s copies end in _classified.
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "train_classified", "train_mini"), TRAIN),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("val", "valid", "validation", "val_classified"), VAL),
}

# Pillow is held to these: its EPS plug-in would run Ghostscript on a file, whatever its name.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif"),
    *(".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm", ".jp2", ".avif"),
    *(".heic", ".heif", ".jxl"),  # listed so that they are reported, not passed over
)


class RawImage(NamedTuple):
    image: Any  # a file's path as text, a PIL image, or uint8 pixels with channels last
    label: str  # the class's name
    split: str | None  # None: the data has no test split, so the toolkit makes one
    box: tuple[float, float, float, float] | None = None  # crop to x, y, width, height


@dataclass(frozen=True)
class Source:
    """Samples come one by one, so that a million of them never sit in memory."""

    location: Path | str
    samples: Callable[[], Iterable[RawImage]]
    # Files that hold many images each, and about how many in all. With these, the cache is
    # checked without reading a sample. Without, every sample is an image file.
    archives: Sequence[Path] | None = None
    count: int = 0
    downsampled: bool = False  # already small, so the manifest's image size does not apply
    reading: str = ""  # tells apart the ways of reading the same archives
    keep_aspect: bool = False  # decode each image's central square, and do not stretch it
    stored_as: tuple[int, str] | None = None  # see Dataset
    val: "Source | None" = None  # the user's validation set beside a test set, marked as TEST


class FixedSplit:
    """Holds out one in every five samples of each class, in the order they are listed.

    No random number is involved. The place within the five rotates, so that data with a period
    (five views of each object) is not split by view, and a class of two has one of each.
    """

    NOTICE = "%s has no test split: holding out a fixed fifth of each class."

    def __init__(self) -> None:
        self._seen: Counter[object] = Counter()

    def assign(self, label: object) -> str:
        group, place = divmod(self._seen[label], 5)
        self._seen[label] += 1
        return TEST if place == (group + 1) % 5 else TRAIN


def is_image_name(text: str) -> bool:
    return text.lower().endswith(SUFFIXES)


def decode(
    sample: RawImage, side: int, keep_aspect: bool = False, filter: str = "bicubic"
) -> bytes:
    """The sample's pixels, (side, side, 3): the whole image stretched, or its central square."""
    given = sample.image
    if isinstance(given, np.ndarray) and given.shape == (side, side, 3):
        return given.tobytes()
    with _open(given) as image:
        if sample.box is None:
            image.draft(None, (2 * side, 2 * side))  # a large JPEG decodes faster at a fraction
            picture = ImageOps.exif_transpose(image)
        else:  # boxes refer to the pixels as stored
            x, y, width, height = sample.box
            right, bottom = min(x + width, image.width), min(y + height, image.height)
            picture = image.crop((max(x, 0), max(y, 0), right, bottom))
        square = ImageOps.fit if keep_aspect else Image.Image.resize
        return square(_rgb(picture), (side, side), Image.Resampling[filter.upper()]).tobytes()


def longer_side(sample: RawImage) -> int:
    with _open(sample.image) as image:
        return max(image.size)


def as_bytes(images: NDArray[Any], source: object) -> NDArray[np.uint8]:
    """A stack of images as uint8, (n, height, width) or with channels last."""
    if images.ndim == 4 and images.shape[1] in (1, 3, 4) and images.shape[3] not in (1, 3, 4):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim == 4 and images.shape[3] == 1:
        images = images[..., 0]
    if (
        images.shape[3:] not in ((), (3,), (4,))
        or images.ndim < 3
        or images.dtype.kind not in "fiub"
    ):
        raise InputError(
            f"{source}: an image must be numbers in 1, 3 or 4 channels, not {images.dtype} of "
            f"shape {images.shape[1:]}."
        )
    if images.dtype == np.uint8:
        return images
    low, high = float(images.min()), float(images.max())
    if images.dtype.kind in "fb" and high <= 1.001:
        top = 1
    elif images.dtype == np.uint16 and high > 255:
        top = 65_535
    elif all(np.array_equal(image, np.rint(image)) for image in images) or high > 16:
        top = 255
    else:
        top = 0  # standardised, most likely
    if not 0 <= low <= high <= top * 1.001:
        raise InputError(
            f"{source}: the pixels range from {low:g} to {high:g}. Give them from 0 to 1 or from "
            "0 to 255, without normalisation: training applies its own."
        )
    result = np.empty(images.shape, np.uint8)
    for row, image in enumerate(images):
        result[row] = np.rint(image.astype(np.float32) * (255 / top))
    return result


def _open(image: str | NDArray[Any] | Image.Image) -> Image.Image:
    if isinstance(image, Image.Image):
        return image.copy()  # closing it must not touch the caller's
    return Image.open(image, formats=_FORMATS) if isinstance(image, str) else Image.fromarray(image)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # convert() would clip these to white
        values = np.asarray(image, dtype=np.float64)
        top = 1 if image.mode == "F" else 65_535
        if not 0 <= values.min() <= values.max() <= top:
            raise ValueError(f"its values are not between 0 and {top:,}")
        image = Image.fromarray(np.rint(values * (255 / top)).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
