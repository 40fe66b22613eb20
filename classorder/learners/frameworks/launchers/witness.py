"""Serves the samples, and knows them by their pixels when they come back in a phase.

A served label is its class's position in the order. The checks do not trust the labels that a
framework gives a sample, nor what it says about its order.
"""

from __future__ import annotations

import hashlib
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Iterable, NoReturn

import numpy as np

UNSEEN = -1
ROUNDING = 0.0051  # points; PyCIL rounds its accuracies to two decimals


class RefusalError(BaseException):
    """Not an Exception, so that no `except Exception` of a framework can swallow it."""


def _key(image: Any) -> bytes:
    return hashlib.sha1(np.ascontiguousarray(image).tobytes()).digest()


class Witness:
    def __init__(self, job: dict[str, Any]) -> None:
        self._folder, self._served = Path(job["out"]), Path(job["served"])
        self._phases: list[list[str]] = job["phases"]
        self.classes = [name for phase in self._phases for name in phase]
        self.sizes = [len(phase) for phase in self._phases]
        self.phase = 0

        # Data sets hold duplicates, even across classes and splits.
        self._train_classes: dict[bytes, set[int]] = defaultdict(set)
        self._first_class: dict[bytes, int] = {}
        for split in ("train", "test"):
            images, labels = self.serve(split)
            for row, label in enumerate(labels.tolist()):
                key = _key(images[row])
                self._first_class[key] = min(label, self._first_class.get(key, label))
                if split == "train":
                    self._train_classes[key].add(label)
        self._test_images, self._test_labels = self.serve("test")
        self._predicted = np.full((len(self.sizes), len(self._test_labels)), UNSEEN)
        self._paired = True  # whether each prediction is known to be that of its image
        self._trained: set[int] = set()
        self._tested: set[int] = set()

    def serve(self, split: str) -> tuple[Any, Any]:
        """The images, as uint8 (n, side, side, 3), and their labels. A change stays private."""
        position = {name: index for index, name in enumerate(self.classes)}
        names = json.loads((self._served / "classes.json").read_text(encoding="utf-8"))["classes"]
        ids = np.load(self._served / f"{split}-labels.npy")
        images = np.asarray(np.load(self._served / f"{split}.npy", mmap_mode="c"))
        return images, np.array([position[names[label]] for label in ids.tolist()], np.int64)

    @property
    def finished(self) -> bool:
        return self.phase == len(self.sizes)

    @property
    def seen(self) -> int:
        return sum(self.sizes[: self.phase + 1])

    def given(self, images: Iterable[Any]) -> None:
        """These samples reach the current phase. Those that we did not serve are the method's."""
        keys = {_key(image) for image in images} & self._train_classes.keys()
        early = {self._first_class[key] for key in keys} - set(range(self.seen))
        if early:
            raise self._departure(f"it was given training images of {self._names(early)}")
        self._trained.update(*(self._train_classes[key] for key in keys))

    def tested(self, images: Any, labels: Any, truth: Any, predicted: Any, percent: float) -> None:
        """A test set's images and labels; its labels and predictions as tested; its accuracy."""
        labels, truth, predicted = (np.asarray(part) for part in (labels, truth, predicted))
        if self.finished or not np.array_equal(np.sort(labels), np.sort(truth)):
            raise self._departure("it was not tested once on each image of its test set")
        for label in np.unique(labels).tolist():
            ours = self._test_labels == label
            theirs = [images[row] for row in np.flatnonzero(labels == label)]
            if label >= self.seen or not np.array_equal(theirs, self._test_images[ours]):
                raise self._departure(f"its test images of label {label} are not the order's")
            self._predicted[self.phase, ours] = predicted[truth == label]
            self._tested.add(label)
        self._paired &= np.array_equal(labels, truth) and predicted.max() < len(self.classes)
        accuracy = 100 * np.mean(truth == predicted)
        if not abs(accuracy - percent) <= ROUNDING:
            raise RefusalError(
                f"In phase {self.phase + 1} the framework reports {percent:.2f}%, and its "
                f"predictions give {accuracy:.2f}%. Check how the method measures its accuracy."
            )

    def end_phase(self) -> None:
        seen = range(self.seen)
        untrained = set(seen[-self.sizes[self.phase] :]) - self._trained
        if untrained:
            raise self._departure(f"it was given no training image of {self._names(untrained)}")
        if set(seen) != self._tested:
            raise self._departure(f"it was not tested on {self._names(set(seen) - self._tested)}")
        print(f"classorder: phase {self.phase + 1} had the images of {self._phases[self.phase]!a}")
        self.phase += 1
        self._trained, self._tested = set(), set()

    def write(self) -> None:
        labels, names = self._test_labels, self.classes
        accuracy, per_class = [], []
        for phase, predicted in enumerate(self._predicted):
            seen, hits = sum(self.sizes[: phase + 1]), predicted == labels
            accuracy.append(100 * hits[labels < seen].mean())
            per_class.append({names[k]: 100 * hits[labels == k].mean() for k in range(seen)})
        confusion: dict[str, Counter[str]] = {name: Counter() for name in names}
        for row, guess in enumerate(self._predicted[-1].tolist()):
            if guess < len(names):  # some heads have more outputs than classes
                confusion[names[labels[row]]][names[guess]] += 1
        result = {"accuracy": accuracy, "per_class": per_class, "confusion": confusion}
        (self._folder / "result.json").write_text(json.dumps(result))
        if self._paired:
            np.savez(self._folder / "predicted.npz", labels=labels, predicted=self._predicted)

    def refuse(self, message: str) -> NoReturn:
        (self._folder / "refusal.txt").write_text(message, encoding="utf-8")
        sys.exit(f"classorder: {message}")

    def _names(self, positions: set[int]) -> str:
        names = [self.classes[position] for position in sorted(positions)]
        return ", ".join(map(repr, names[:5])) + " and more" * (len(names) > 5)

    def _departure(self, cause: str) -> RefusalError:
        return RefusalError(
            f"The framework left the order in phase {self.phase + 1}: {cause}. Check the options "
            "and the code that choose its classes and samples."
        )
