"""A closed-form classifier on the classes of an order, with the samples that test it."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from threading import get_ident
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...cil.curriculum import Curriculum
from ...datasets.dataset import Dataset
from ...limits import check_memory, check_solved
from .classifier import Classifier, PerClass, Scores, Settings

KEPT = 2  # a learner and its baseline
_recent: dict[object, "Fitted"] = {}


@dataclass(frozen=True)
class Fitted:
    """Class c is `classes[c]`. They come in the data set's order, whatever the class order is."""

    classes: tuple[str, ...]
    classifier: Classifier[Any]
    queries: NDArray[np.float32]  # the test samples of these classes, class by class
    labels: NDArray[np.int64]

    @cached_property
    def all_scores(self) -> Scores:
        """Of every test sample, once all classes are seen."""
        every = range(len(self.classes))
        return self.classifier.scores(every, every, self.queries)

    def test_scores(self, seen: Sequence[int], new: Sequence[int]) -> Scores:
        """Of the test samples of the classes `seen`, for those classes."""
        tested = np.isin(self.labels, seen)
        if isinstance(self.classifier, PerClass):
            scores: Scores = self.all_scores[np.ix_(np.flatnonzero(tested), np.array(seen))]
            return scores
        return self.classifier.scores(seen, new, self.queries[tested])


def fitted(
    kind: type[Classifier[Any]],
    settings: Settings,
    curriculum: Curriculum,
    seed: int,
    fingerprint: str,
    embeddings: Callable[[], Dataset],
) -> Fitted:
    """The last few are remembered, so the runs of a study in one process share their scores."""
    rows = [rows.numpy() for phase in curriculum.rows for rows in phase]
    rows_of = dict(zip(curriculum.classes, rows, strict=True))
    ids = {name: label for label, name in enumerate(curriculum.data.classes) if name in rows_of}
    counts = tuple((name, len(rows_of[name])) for name in ids)
    key = (kind, settings, seed, fingerprint, counts, get_ident())  # a classifier has running sums
    if known := _recent.get(key):
        return known
    if settings.is_random:
        gc.collect()  # the run before may have left gigabytes in reference cycles
    data = embeddings()
    tested = [np.flatnonzero(data.test.labels == label) for label in ids.values()]
    classifier = kind(settings, data.train, [rows_of[name] for name in ids], seed)
    source, queries = f"{kind.__name__.lower()} on {data.ref.name}", sum(map(len, tested))
    check_solved(classifier.side, source)
    check_memory(
        8 * classifier.numbers_held + queries * (8 * len(ids) + 4 * classifier.width), source
    )
    fit = Fitted(
        classes=tuple(ids),
        classifier=classifier,
        queries=data.test.read(np.concatenate(tested)),
        labels=np.repeat(np.arange(len(ids)), [len(rows) for rows in tested]),
    )
    if not settings.is_random:  # the next run has another seed
        for old in list(_recent)[: 1 - KEPT]:
            _recent.pop(old, None)
        _recent[key] = fit
    return fit
