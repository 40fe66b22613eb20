"""How far a difference between runs with no randomness depends on the test images."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ...learners.predictions import Predictions
from ...results.plans import bootstrap, image_shares


def image_interval(signed: Iterable[tuple[int, Path]], measure: str) -> tuple[float, float] | None:
    """The 95% interval, over test images, of the runs' measures added up with their signs.

    The runs must be of the same classes. None if one of them has left no predictions.
    """
    shares: dict[str, np.ndarray] = {}
    for sign, folder in signed:
        if (predictions := Predictions.find(folder)) is None:
            return None
        own = sign * image_shares(predictions, measure)
        for label, name in enumerate(predictions.classes):
            shares[name] = shares.get(name, 0) + own[predictions.labels == label]
    low, high = bootstrap(list(shares.values())).tolist()
    return low, high
