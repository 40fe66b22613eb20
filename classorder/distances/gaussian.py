"""Distances between class Gaussians N(m_i, S_i). Each returns (c, c); lower means more alike."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..errors import InputError
from ..progress import progress_bar
from .class_gaussians import RIDGE, Gaussians

STRIP = 128  # rows of a matrix function that are formed at once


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
