"""Distances from a class's averages, without covariances. Each returns (c, c)."""

import numpy as np
import torch
from numpy.typing import NDArray

from ..errors import InputError, some
from ..features.statistics import ClassStatistics
from ..progress import log
from .gaussian import squared_distances

Array = NDArray[np.float64]


def cosine(statistics: ClassStatistics, device: torch.device) -> Array:
    """1 - cos(m_i, m_j) of the class means: half the squared distance of their directions."""
    lengths = np.linalg.norm(statistics.means, axis=1)
    if not lengths.all():
        raise InputError(
            f"The mean of class {some(np.array(statistics.classes)[lengths == 0])} is zero, so it "
            "has no direction for the cosine. Check its features, or use another metric."
        )
    return _squared_distances(statistics.means / lengths[:, None], device) / 2


def mmd(statistics: ClassStatistics, device: torch.device) -> Array:
    """E k(x, x') + E k(y, y') - 2 E k(x, y) for x in class i and y in class j.

    The Gaussian kernel k is the inner product of random Fourier features, so this is the squared
    distance between their class means.
    """
    if statistics.fourier_means is None:
        raise InputError(
            "mmd needs 'fourier_means', which these statistics lack. Run 'classorder features'."
        )
    return _squared_distances(statistics.fourier_means, device)


def confusion(statistics: ClassStatistics, device: torch.device) -> Array:
    """1 - (C + C^T) / 2 off the diagonal, for the confusion matrix C whose rows add up to 1."""
    if statistics.confusion is None:
        raise InputError(
            "confusion needs the supervised proxy's predictions, and these statistics come from "
            f"{statistics.proxy or 'elsewhere'}. Run 'classorder features --proxy supervised' on "
            "images, or use another metric."
        )
    distances = 1 - (statistics.confusion + statistics.confusion.T) / 2
    np.fill_diagonal(distances, 1)
    if unconfused := int((distances.min(axis=1) == 1).sum()):
        log.warning(
            "The proxy never confuses %d of the %d classes on its training images, so each of "
            "those is at distance 1 from every other class. Fewer --epochs leave more confusion.",
            unconfused,
            len(distances),
        )
    np.fill_diagonal(distances, 0)
    return distances


def _squared_distances(rows: Array, device: torch.device) -> Array:
    return squared_distances(torch.tensor(rows, device=device)).cpu().numpy()
