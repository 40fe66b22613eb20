"""Class statistics from a stream of feature batches, in float64 and in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import InputError
from ..progress import progress_bar
from .statistics import ClassStatistics

# Given row numbers, yields the features of those rows in that order, in batches (n, d).
Features = Callable[[NDArray[np.int64]], Iterator[Tensor]]

FREQUENCIES = 1024  # of the random Fourier features; each gives a cosine and a sine
BANDWIDTH_SAMPLE = 1000  # rows whose median distance is the kernel's bandwidth


def float64_device(device: torch.device) -> torch.device:
    """Where to do float64 work: Apple's GPUs have no such type."""
    return torch.device("cpu") if device.type == "mps" else device


class Moments:
    """A running mean and covariance, merged batch by batch (Chan, Golub and LeVeque's update).

    Each batch is centred on its own mean first, so a large offset cancels no digits.
    """

    def __init__(self, dims: int, device: torch.device, *, means_only: bool = False) -> None:
        self.count = 0
        self.mean = torch.zeros(dims, dtype=torch.float64, device=device)
        self.scatter = None if means_only else self.mean.new_zeros(dims, dims)

    def add(self, batch: Tensor) -> None:
        batch_mean = batch.mean(0)
        shift, share = batch_mean - self.mean, len(batch) / (self.count + len(batch))
        if self.scatter is not None:
            centred = batch - batch_mean
            self.scatter.addmm_(centred.T, centred).addr_(shift, shift, alpha=self.count * share)
        self.mean += share * shift
        self.count += len(batch)

    def covariance(self) -> Tensor:
        assert self.scatter is not None
        return (self.scatter + self.scatter.T) / (2 * (self.count - 1))


def accumulate(
    features: Features,
    labels: NDArray[np.int64],
    classes: Sequence[str],
    *,
    device: torch.device,
    seed: int = 0,
    axes: Tensor | None = None,
    means_only: bool = False,
    classify: Callable[[Tensor], Tensor] | None = None,
) -> ClassStatistics:
    """The statistics of every class. `labels` holds each row's position in `classes`.

    Rows are read class by class, so the device holds one batch and one covariance at a time.
    `axes` (d, k) projects the features first. `classify` turns unprojected features into logits,
    for the confusion matrix.
    """
    device = float64_device(device)
    counts = np.bincount(labels, minlength=len(classes))
    random = np.random.default_rng(seed % 2**64)  # numpy takes no negative one
    sample = np.sort(random.permutation(len(labels))[:BANDWIDTH_SAMPLE])
    sampled = torch.cat([_projected(batch, axes, device) for batch in features(sample)])
    frequencies = _frequencies(sampled, random)
    width = len(frequencies)

    means = np.empty((len(classes), width))
    covariances = None if means_only else np.empty((len(classes), width, width))
    fourier_sums = frequencies.new_zeros(len(classes), 2 * FREQUENCIES)
    predictions = np.empty(len(labels), dtype=np.int64)
    with progress_bar("Class statistics", len(labels)) as advance:
        for label, pieces in groupby(_by_class(features, labels), key=lambda piece: piece[0]):
            moments = Moments(width, device, means_only=means_only)
            for _, rows, batch in pieces:
                if classify is not None:
                    predictions[rows] = classify(batch).argmax(1).cpu().numpy()
                batch = _projected(batch, axes, device)
                moments.add(batch)
                angles = batch @ frequencies
                fourier_sums[label] += torch.cat([angles.cos().sum(0), angles.sin().sum(0)])
                advance(len(batch))
            means[label] = moments.mean.cpu().numpy()
            if covariances is not None:
                covariances[label] = moments.covariance().cpu().numpy()

    confusion = None
    if classify is not None:
        confusion = np.zeros((len(classes), len(classes)))
        np.add.at(confusion, (labels, predictions), 1)
        confusion /= counts[:, None]
    return ClassStatistics(
        classes=tuple(classes),
        counts=counts,
        means=means,
        covariances=covariances,
        fourier_means=fourier_sums.cpu().numpy() / (counts[:, None] * FREQUENCIES**0.5),
        confusion=confusion,
    )


def principal_axes(features: Features, count: int, dims: int, device: torch.device) -> Tensor:
    """(d, dims): the directions in which all classes together vary most, largest first."""
    moments, device = None, float64_device(device)
    with progress_bar("Principal components", count) as advance:
        for batch in features(np.arange(count)):
            moments = moments or Moments(batch.shape[1], device)
            moments.add(_projected(batch, None, device))
            advance(len(batch))
    assert moments is not None
    covariance = moments.covariance()
    if not covariance.isfinite().all():
        raise InputError("The features hold NaN or infinity. Every feature must be finite.")
    axes: Tensor = torch.linalg.eigh(covariance).eigenvectors[:, -dims:].flip(1)
    # An eigenvector's sign is arbitrary; fix it, so that every device stores the same numbers.
    return axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()


def nearest_mean_accuracy(
    features: Features,
    labels: NDArray[np.int64],
    statistics: ClassStatistics,
    axes: Tensor | None,
    device: torch.device,
) -> float:
    """The percentage of rows whose nearest class mean is their own."""
    means = torch.tensor(statistics.means, device=float64_device(device))
    nearest = []
    with progress_bar("Testing", len(labels)) as advance:
        for batch in features(np.arange(len(labels))):
            nearest.append(torch.cdist(_projected(batch, axes, means.device), means).argmin(1))
            advance(len(batch))
    return 100 * float((torch.cat(nearest).cpu().numpy() == labels).mean())


def _projected(batch: Tensor, axes: Tensor | None, device: torch.device) -> Tensor:
    batch = batch.to(device).double()
    return batch if axes is None else batch @ axes


def _by_class(
    features: Features, labels: NDArray[np.int64]
) -> Iterator[tuple[int, NDArray[np.int64], Tensor]]:
    """Label, rows and features: full batches, sorted by class and cut where it changes."""
    waiting = np.argsort(labels, kind="stable")
    for batch in features(waiting):
        present, sizes = np.unique(labels[waiting[: len(batch)]], return_counts=True)
        for label, piece in zip(
            present, batch.tensor_split(sizes.cumsum()[:-1].tolist()), strict=True
        ):
            rows, waiting = waiting[: len(piece)], waiting[len(piece) :]
            yield int(label), rows, piece


def _frequencies(sample: Tensor, random: np.random.Generator) -> Tensor:
    """(d, m) frequencies w with E[cos(w.(x - y))] = exp(-|x - y|^2 / (2 s^2)).

    The bandwidth s is the median distance between distinct rows of the sample.
    """
    gaps = torch.pdist(sample.cpu()).numpy()
    gaps = gaps[gaps > 0]
    bandwidth = float(np.median(gaps)) if len(gaps) else 1.0
    normal = random.standard_normal((sample.shape[1], FREQUENCIES))
    return torch.from_numpy(normal / bandwidth).to(sample.device)
