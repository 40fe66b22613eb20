"""The closed-form learners from their definitions, slowly. Each gives scores (queries, classes)."""

from itertools import permutations

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from toys import dataset_of

PAPERS = {"ridge": {"ridge": 0.1}, "slda": {"shrinkage": 1e-4}}  # the formulas' own defaults


def blobs(classes, counts=12, width=5, spread=1.0, positive=False, test_count=9):
    """Overlapping classes named a, b, ..., each stretched in its own way."""

    def inputs_of(label, count, random):
        own = np.random.default_rng(label)
        noise = random.normal(0, spread, (count, width)) * own.uniform(0.5, 1.5, width)
        points = own.normal(size=width) + noise
        return (np.abs(points) if positive else points).astype(np.float32)

    names = [chr(97 + label) if label < 26 else f"z{label}" for label in range(classes)]
    data = dataset_of(inputs_of, names, counts, test_count)
    object.__setattr__(
        data, "fingerprint", repr((classes, counts, width, spread, positive, test_count))
    )
    return data


def means(x, y):
    return np.array([x[y == label].mean(0) for label in np.unique(y)])


def ncm(x, y, queries):
    return -cdist(queries, means(x, y), "cosine")


def ridge(x, y, queries, penalty=0.1):
    targets = y[:, None] == np.unique(y)
    model = Ridge(penalty, fit_intercept=False, solver="svd").fit(x, targets)
    return model.predict(queries).reshape(len(queries), -1)


def penalty(x, y, intercept):
    """By generalised cross-validation, from the matrix that maps the targets to their fit."""
    targets, x = y[:, None] == np.unique(y), x - intercept * x.mean(0)

    def error(value):
        hat = x @ np.linalg.solve(x.T @ x + value * np.eye(x.shape[1]), x.T) + intercept / len(x)
        freedom = len(x) - 1.1 * hat.trace()
        return np.square(targets - hat @ targets).sum() / freedom**2 if freedom > 0 else np.inf

    return min(2 * x.var(0).sum() * 10 ** -np.arange(0, 10, 0.25), key=error)


def slda(x, y, queries, shrinkage=1e-4):
    centred = x - means(x, y)[np.searchsorted(np.unique(y), y)]
    covariance = (1 - shrinkage) * np.cov(centred.T, bias=True) + shrinkage * np.eye(x.shape[1])
    return -(cdist(queries, means(x, y), "mahalanobis", VI=np.linalg.inv(covariance)) ** 2)


def fecam(x, y, queries):
    is_resnet, columns = x.min() >= 0, []
    identity = np.eye(x.shape[1], dtype=bool)
    for own in (x[y == label] for label in np.unique(y)):
        if is_resnet:
            s, centre = np.cov(np.sqrt(own).T), normalize(np.sqrt([own.mean(0)]))
        else:
            s, centre = np.cov(normalize(own).T), [normalize(own).mean(0)]
        for _ in range(1 + is_resnet):
            s = s + s[identity].mean() * identity + is_resnet * s[~identity].mean() * ~identity
        inverse = np.linalg.inv(s / np.sqrt(np.outer(s.diagonal(), s.diagonal())))
        points = normalize(np.sqrt(queries) if is_resnet else queries)
        columns.append(-(cdist(points, centre, "mahalanobis", VI=inverse) ** 2))
    return np.hstack(columns)


def left_out(formula, x, y):
    """Each sample's scores from a model without it. FeCAM leaves out a tenth of every class."""
    rows = []
    for row, label in enumerate(y):
        kept = np.arange(len(y)) != row
        if formula is fecam:
            fold = np.count_nonzero(y[:row] == label) % 10
            for other in np.unique(y):
                kept[np.flatnonzero(y == other)[fold::10]] = False
        rows.append(formula(x[kept], y[kept], x[[row]])[0])
    return np.array(rows)


def every_order(sizes):
    """Each as a tuple of every class's phase."""
    return sorted(set(permutations(np.repeat(range(len(sizes)), sizes).tolist())))


def measures(right_of, counts, phase):
    """`right_of(seen)` gives the number of right samples of each class, by label."""
    phase, steps = np.array(phase), range(max(phase) + 1)
    right = [right_of(tuple(np.flatnonzero(phase <= step))) for step in steps]

    def accuracy(step, classes):
        return 100 * right[step][classes].sum() / counts[classes].sum()

    curve = [accuracy(step, phase <= step) for step in steps]
    drops = [
        max(accuracy(step, phase == old) for step in steps[old:-1]) - accuracy(-1, phase == old)
        for old in steps[:-1]
    ]
    return {
        "average_accuracy": np.mean(curve),
        "final_accuracy": curve[-1],
        "forgetting": np.mean(drops),
    }
