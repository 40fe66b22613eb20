"""What the model's tables by phase are made of, and how large each term is expected to be.

Every table is a weighted sum of these terms, so its size does not grow with the phases.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .classwise import Array

MAX_KNOTS = 6


@dataclass(frozen=True)
class Terms:
    """Tables by (term, row, phase), with the mean and standard deviation of each weight's prior."""

    tables: Array
    mean: Array
    spread: Array


def terms_of(sizes: Sequence[int]) -> dict[str, Terms]:
    """`pull` and `relation` are the exponentials of their sums."""
    count = len(sizes)
    now, came = np.ogrid[:count, :count]
    seen, size = np.cumsum(sizes), np.log(sizes)
    new, old, first = now == came, now > came, came == 0
    age = np.log(np.maximum(now - came, 1))
    progress = np.log(seen / seen[0])[now] / max(np.log(seen[-1] / seen[0]), 1e-9)
    knots = np.linspace(0, 1, min(count, MAX_KNOTS))
    hats = [np.interp(progress, knots, corner) for corner in np.eye(len(knots))]

    def stacked(*terms: tuple[ArrayLike, float, float]) -> Terms:
        tables, mean, spread = zip(*terms, strict=True)
        whole = [np.broadcast_to(table, (count, count)) for table in tables]
        return Terms(*(np.array(part, np.float32) for part in (whole, mean, spread)))

    return {
        "base": stacked(
            (1, 0, 3),
            (old, 0, 3),
            (progress, 0, 1),
            (old * progress, 0, 1),
            (age, 0, 1),
            (now - came == 1, 0, 0.5),
            (old & first, 0, 1),
            (new & first, 0, 1),
            (size[came] - size.mean(), 0, 0.3),
            (old * (size[now] - size.mean()), 0, 0.3),
            *((hat * state, 0, 0.3) for hat in hats for state in (new, old)),
        ),
        "slope": stacked((1, 0.8, 0.5), (old, 0, 0.5)),
        "stretch": stacked((1, 1, 0.05), (old, 0, 0.3), (progress - 0.5, 0, 0.3), (age, 0, 0.3)),
        "pull": stacked((new, 0.5, 1.5), (new * progress, 0, 0.7), (age, 0, 0.5), (first, 0, 0.5)),
        # Here the row is the rival's phase.
        "relation": stacked((new, 0, 1), (old, 0, 1), (abs(now - came) == 1, 0, 0.3)),
    }
