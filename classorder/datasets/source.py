"""What a reader hands to the store: labelled images that are not decoded yet."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

TRAIN, VAL, TEST = "train", "val", "test"
# What people call each split, in order of preference. He et al.'s copies end in _classified.
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "train_classified", "train_mini"), TRAIN),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys(("val", "valid", "validation", "val_classified"), VAL),
}


class Sample(NamedTuple):
    image: Any  # a file's path as text, a PIL image, or uint8 pixels with channels last
    label: str  # the class's name
    split: str | None  # None: the data has no test split, so the toolkit makes one
    box: tuple[float, float, float, float] | None = None  # crop to x, y, width, height


@dataclass(frozen=True)
class Source:
    """Samples come one by one, so that a million of them never sit in memory."""

    location: Path | str
    samples: Callable[[], Iterable[Sample]]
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
