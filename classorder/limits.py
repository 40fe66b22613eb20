"""The stated limits. Each is far above real use, and is checked before memory is allocated."""

import psutil

from .errors import InputError

MAX_CLASSES = 25_000  # ImageNet-21k fits
MAX_DIMENSIONS = 65_536
MAX_SOLVED = 20_000  # the side of a closed-form learner's matrix, which then has 3.2 GB
MAX_IMAGE_SIZE = 1_024  # the stored side, in pixels
MAX_TEXT_BYTES = 64 << 20  # manifests and class lists
MAX_TOML_BYTES = 1 << 20  # studies, recipes and constraints
MAX_NESTING = 16  # of the keys and lists in a TOML file
MAX_TABLE_BYTES = 256 << 20  # CSV files
MAX_ARRAY_BYTES = 32 << 30  # .npz files, unpacked
# Asymmetry and negative values up to this share of a typical value are float32 round-off.
ROUND_OFF = 1e-5


def check_classes(count: int, source: object) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"{source}: has {count:,} classes, and the limit is {MAX_CLASSES:,}. Check that the "
            "labels are classes, not sample ids, or use a subset of the classes."
        )


def check_dimensions(count: int, source: object) -> None:
    if count > MAX_DIMENSIONS:
        raise InputError(
            f"{source}: has {count:,} dimensions, and the limit is {MAX_DIMENSIONS:,}. Check that "
            "each row is one sample, or pool the features first."
        )


def check_solved(side: int, source: object) -> None:
    if side > MAX_SOLVED:
        raise InputError(
            f"{source}: would solve a matrix of {side:,} by {side:,}, and the limit is "
            f"{MAX_SOLVED:,}. Pool the features, or use ncm, or ridge with a width."
        )


def check_memory(needed: int, source: object) -> None:
    """For the bytes that a closed-form learner is about to take."""
    if needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"{source}: needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is "
            "free. Use fewer dimensions or classes, or a smaller width if it has one."
        )


def check_image_size(side: int | None) -> None:
    if side is not None and not 1 <= side <= MAX_IMAGE_SIZE:
        raise InputError(f"The image size must be from 1 to {MAX_IMAGE_SIZE:,}, not {side}.")
