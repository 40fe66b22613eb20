"""Each Gaussian distance for one pair, written as plainly as scipy allows; and data for them."""

import numpy as np
from scipy.linalg import inv, logm, sqrtm

from classorder import ClassStatistics


def wd(m1, s1, m2, s2):
    return np.sum((m1 - m2) ** 2) + np.sum((sqrtm(s1) - sqrtm(s2)) ** 2)


def md(m1, s1, m2, s2):
    return (m1 - m2) @ (inv(s1) + inv(s2)) @ (m1 - m2)


def led(m1, s1, m2, s2):
    return np.sum((logm(s1) - logm(s2)) ** 2)


def md_led(*pair):
    return md(*pair) + led(*pair)


def bures(m1, s1, m2, s2):
    return np.sum((m1 - m2) ** 2) + np.trace(s1 + s2 - 2 * sqrtm(sqrtm(s1) @ s2 @ sqrtm(s1)).real)


def bhattacharyya(m1, s1, m2, s2):
    s = (s1 + s2) / 2
    log_dets = [np.linalg.slogdet(matrix)[1] for matrix in (s, s1, s2)]
    shape = log_dets[0] - (log_dets[1] + log_dets[2]) / 2
    return (m1 - m2) @ inv(s) @ (m1 - m2) / 8 + shape / 2


GAUSSIAN = {"wd": wd, "md-led": md_led, "bures": bures, "bhattacharyya": bhattacharyya}


def pair_by_pair(distance, means, covariances):
    result = np.zeros((len(means), len(means)))
    for i, j in zip(*np.triu_indices(len(means), 1), strict=True):
        result[i, j] = result[j, i] = distance(means[i], covariances[i], means[j], covariances[j])
    return result


def samples(classes=4, count=30, dims=5, seed=0):
    """One array of points a class, each with its own mean and its own axes."""
    random = np.random.default_rng(seed)
    return [
        random.normal(size=(count + extra, dims)) @ random.normal(size=(dims, dims))
        + random.normal(size=dims)
        for extra in range(classes)
    ]


def statistics_of(groups, **fields):
    return ClassStatistics(
        classes=fields.pop("classes", [f"class {i}" for i in range(len(groups))]),
        counts=np.array([len(points) for points in groups]),
        means=np.stack([points.mean(0) for points in groups]),
        covariances=np.stack([np.atleast_2d(np.cov(points.T)) for points in groups]),
        **fields,
    )
