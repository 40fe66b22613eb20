"""Distances between classes in a feature space. Each is (c, c); lower means more alike.

A class is a Gaussian N(m_i, S_i), or for the last three metrics only its averages.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import InputError, some
from ..features.statistics import ClassStatistics
from ..progress import log, progress_bar

RIDGE = 1e-6  # He et al.'s
# How many entries of covariances are worked on at once. On a CPU, few enough to stay in its cache.
CPU_BLOCK, CUDA_BLOCK = 1 << 19, 1 << 24

STRIP = 128  # rows of a matrix function that are formed at once

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Gaussians:
    """One Gaussian a class, with its covariance made invertible as `scale * S + shift * I`.

    Covariances stay on the host, and reach the device block by block.
    """

    statistics: ClassStatistics
    shrinkage: str  # none or oas
    device: torch.device

    def __len__(self) -> int:
        return len(self.statistics.classes)

    def means(self) -> Tensor:
        return torch.tensor(self.statistics.means, device=self.device)

    def blocks(self, start: int = 0) -> list[slice]:
        """Runs of classes from `start` on."""
        numbers = CPU_BLOCK if self.device.type == "cpu" else CUDA_BLOCK
        size = max(1, numbers // self.statistics.dims**2)
        return [slice(first, first + size) for first in range(start, len(self), size)]

    def covariances(self, block: slice) -> Tensor:
        """(b, d, d), shrunk."""
        sample, scale, shift = self._shrink(block)
        shrunk = sample * scale[..., None]
        shrunk.diagonal(dim1=1, dim2=2).add_(shift)
        return shrunk

    def spectra(self, block: slice) -> tuple[Tensor, Tensor]:
        """Positive eigenvalues (b, d) and eigenvectors (b, d, d) of the shrunk covariances."""
        sample, scale, shift = self._shrink(block)
        values, vectors = torch.linalg.eigh(sample)
        if (faulty := values[:, 0] < -1e-4 * values[:, -1]).any():
            name = self.statistics.classes[block][int(faulty.int().argmax())]
            raise InputError(
                f"The covariance of class {name!r} has a negative eigenvalue, so it is no "
                "covariance. Compute the statistics with 'classorder features'."
            )
        return scale * values.clamp_min(0) + shift, vectors

    def _shrink(self, block: slice) -> tuple[Tensor, Tensor, Tensor]:
        """The sample covariances (b, d, d), with their scales and shifts (b, 1).

        Oracle approximating shrinkage is that of sklearn.covariance.oas. With S the covariance
        under divisor n, m = trace(S) / d and a = mean(S_ij^2), it is (1 - r) S + r m I, where
        r = min(1, (a + m^2) / ((n + 1) (a - m^2 / d))). The shift is never below the ridge.
        """
        assert self.statistics.covariances is not None
        writable = np.require(self.statistics.covariances[block], requirements="W")  # torch asks
        sample = torch.from_numpy(writable).to(self.device)
        ones = sample.new_ones(len(sample), 1)
        if self.shrinkage == "none":
            return sample, ones, RIDGE * ones
        n = sample.new_tensor(self.statistics.counts[block])[:, None]
        d, unbias = self.statistics.dims, (n - 1) / n
        m = unbias * sample.diagonal(dim1=1, dim2=2).mean(1, keepdim=True)
        a = (unbias * torch.linalg.matrix_norm(sample)[:, None] / d) ** 2
        spread = (n + 1) * (a - m**2 / d)
        r = torch.where(spread > 0, (a + m**2) / spread, ones).clamp_max(1)
        return sample, (1 - r) * unbias, (r * m).clamp_min(RIDGE)


def wasserstein(gaussians: Gaussians) -> Tensor:
    """WD (He et al., Eq. 2): |m_i - m_j|^2 + |S_i^(1/2) - S_j^(1/2)|_F^2."""
    roots = _MatrixFunctions(gaussians)
    for block, values, vectors in _spectra(gaussians):
        roots.fill(block, values.sqrt(), vectors)
    return squared_distances(gaussians.means()) + roots.squared_distances()


def mahalanobis_and_log_euclidean(gaussians: Gaussians) -> tuple[Tensor, Tensor, float]:
    """The two terms of MD-LED (He et al., Eq. 3), and the share of MD that the ridge decides.

    MD = (m_i - m_j)^T (S_i^-1 + S_j^-1) (m_i - m_j), and LED = |log S_i - log S_j|_F^2.
    """
    means, logarithms = gaussians.means(), _MatrixFunctions(gaussians)
    one_way = means.new_empty(len(means), len(means))
    from_ridge = means.new_zeros(())
    for block, values, vectors in _spectra(gaussians):
        logarithms.fill(block, values.log(), vectors)
        for row, (variances, axes) in enumerate(zip(values, vectors, strict=True), block.start):
            offsets = ((means - means[row]) @ axes).square_()
            one_way[row] = offsets @ variances.reciprocal()
            from_ridge += offsets.sum(0) @ ((variances < 2 * RIDGE) / variances)
    share = float(from_ridge / one_way.sum()) if from_ridge else 0.0
    return one_way + one_way.T, logarithms.squared_distances(), share


def bures(gaussians: Gaussians) -> Tensor:
    """The exact squared 2-Wasserstein distance, which WD equals only if S_i and S_j commute:

    |m_i - m_j|^2 + trace(S_i + S_j - 2 (S_i^(1/2) S_j S_i^(1/2))^(1/2)).
    """
    means = gaussians.means()
    upper = means.new_zeros(len(means), len(means))
    for row, blocks in _later_classes(gaussians):
        values, vectors = gaussians.spectra(slice(row, row + 1))
        root = vectors[0] * values.sqrt()  # S_i^(1/2) but for a rotation, which keeps eigenvalues
        for block in blocks:
            others = gaussians.covariances(block)
            overlap = torch.linalg.eigvalsh(root.T @ others @ root).clamp_min(0).sqrt().sum(1)
            traces = values.sum() + others.diagonal(dim1=1, dim2=2).sum(1)
            upper[row, block] = (traces - 2 * overlap).clamp_min(0)
    return upper + upper.T + squared_distances(means)


def bhattacharyya(gaussians: Gaussians) -> Tensor:
    """With S = (S_i + S_j) / 2:

    (m_i - m_j)^T S^-1 (m_i - m_j) / 8 + ln(det S / sqrt(det S_i det S_j)) / 2.
    """
    means = gaussians.means()
    own = torch.cat([_cholesky(gaussians.covariances(block))[1] for block in gaussians.blocks()])
    upper = means.new_zeros(len(means), len(means))
    for row, blocks in _later_classes(gaussians):
        covariance = gaussians.covariances(slice(row, row + 1))
        for block in blocks:
            factors, log_dets = _cholesky((covariance + gaussians.covariances(block)) / 2)
            offsets = (means[block] - means[row])[..., None]
            whitened = torch.linalg.solve_triangular(factors, offsets, upper=False)
            shape = (log_dets - (own[row] + own[block]) / 2).clamp_min(0)
            upper[row, block] = whitened.square().sum((1, 2)) / 8 + shape / 2
    return upper + upper.T


def squared_distances(rows: Tensor) -> Tensor:
    """|x_i - x_j|^2 for all rows (c, m), from one Gram matrix. Centres `rows` in place."""
    rows -= rows.mean(0)
    gram = rows @ rows.T
    norms = gram.diagonal()[:, None] + gram.diagonal()
    upper = gram.mul_(-2).add_(norms).triu_(1)
    # Where the subtraction cancelled most digits, as for twin classes, take the difference itself.
    inexact = (upper < norms.mul_(1e-6)).triu_(1).nonzero()
    for pairs in torch.split(inexact, max(1, (1 << 22) // rows.shape[1])):
        first, second = pairs.T
        upper[first, second] = (rows[first] - rows[second]).square_().sum(1)
    return upper + upper.T


class _MatrixFunctions:
    """f(S_i) of every class as one row, so that all Frobenius distances are one Gram matrix.

    f(S) is symmetric, so only strips from the diagonal rightwards are formed and kept. Entries
    that stand for their mirror image too are scaled by sqrt(2), which keeps the norm.
    """

    def __init__(self, gaussians: Gaussians) -> None:
        dims = gaussians.statistics.dims
        self.starts = range(0, dims, STRIP)
        self.sizes = [min(STRIP, dims - start) * (dims - start) for start in self.starts]
        self.rows = torch.empty(
            len(gaussians), sum(self.sizes), dtype=torch.float64, device=gaussians.device
        )

    def fill(self, block: slice, values: Tensor, vectors: Tensor) -> None:
        """`values` are f of the eigenvalues."""
        places = torch.split(self.rows[block], self.sizes, dim=1)
        for start, stored in zip(self.starts, places, strict=True):
            strip = (vectors[:, start : start + STRIP] * values[:, None]) @ vectors[:, start:].mT
            strip[..., STRIP:] *= 2**0.5
            stored.copy_(strip.flatten(1))

    def squared_distances(self) -> Tensor:
        return squared_distances(self.rows)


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


def _spectra(gaussians: Gaussians) -> Iterator[tuple[slice, Tensor, Tensor]]:
    with progress_bar("Decomposing covariances", len(gaussians)) as advance:
        for block in gaussians.blocks():
            values, vectors = gaussians.spectra(block)
            yield block, values, vectors
            advance(len(values))


def _later_classes(gaussians: Gaussians) -> Iterator[tuple[int, list[slice]]]:
    """Each class, with the classes after it in blocks: every pair once."""
    count = len(gaussians)
    with progress_bar("Pairs of classes", count * (count - 1) // 2) as advance:
        for row in range(count - 1):
            yield row, gaussians.blocks(row + 1)
            advance(count - 1 - row)


def _cholesky(covariances: Tensor) -> tuple[Tensor, Tensor]:
    """Lower factors (b, d, d) and log determinants (b,)."""
    factors, failed = torch.linalg.cholesky_ex(covariances)
    if failed.any():
        raise InputError(
            "A class's covariance is singular even with the 1e-6 ridge, so the Bhattacharyya "
            "distance has no value. Use --shrinkage oas."
        )
    return factors, 2 * factors.diagonal(dim1=1, dim2=2).log().sum(1)


def _squared_distances(rows: Array, device: torch.device) -> Array:
    return squared_distances(torch.tensor(rows, device=device)).cpu().numpy()
