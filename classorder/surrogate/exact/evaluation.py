"""One closed-form learner's loss on any orders: on the test split, or on the training samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...learners.frozen.classifier import PerClass, Scores
from ...learners.frozen.fitted import Fitted
from ...learners.frozen.penalty import MOST_FEATURES
from ...limits import check_memory
from ...orders.objectives import Floats, Ints
from ...progress import progress_bar
from .rivals import PhaseLoss, Rivals, losses

SCORES_AT_ONCE = 50_000_000


@dataclass(frozen=True)
class Evaluation:
    """Without `on_test`, each training sample is scored by a model that has not seen it.

    Either way a class weighs as in the test split, where the order will be judged.
    """

    fit: Fitted
    loss: PhaseLoss
    on_test: bool

    def __post_init__(self) -> None:
        if not self.on_test:
            classifier = self.fit.classifier
            samples = min(sum(classifier.counts), SCORES_AT_ONCE // len(classifier.counts))
            check_memory(12 * samples * classifier.width, "The exact search")  # in both precisions

    @property
    def is_per_class(self) -> bool:
        return isinstance(self.fit.classifier, PerClass)

    @cached_property
    def rivals(self) -> Rivals:
        """Under the model of all classes. For other learners than `PerClass`, an approximation."""
        return Rivals.of(self._by_class(), self._tested)

    def losses(self, orders: Ints) -> Floats:
        """Exactly. Each line of `orders` gives every class's phase."""
        if self.is_per_class:
            return losses(self.rivals, self.loss, np.ascontiguousarray(orders, np.int64))
        totals = np.empty(len(orders))
        with progress_bar("Evaluating orders", len(orders)) as advance:
            for index, phase in enumerate(orders):
                totals[index] = self._solved_loss(phase)
                advance(1)
        return totals

    def solve_work(self, classes: int) -> float:
        """About how many operations the model of so many classes takes, with its evaluation."""
        width, share = self.fit.classifier.width, classes / len(self.fit.classes)
        products = classes if self.on_test else classes + width
        scoring = 2 * share * int(self._counts.sum()) * width * (products + 50)
        chooses = "auto" in self.fit.classifier.settings.model_dump().values()
        decomposed = min(width, MOST_FEATURES, share * sum(self.fit.classifier.counts))
        choosing = 10 * decomposed**3 if chooses else 0
        return float(width**2 * (width / 3 + 10 * classes) + choosing + scoring)

    @cached_property
    def _tested(self) -> Ints:
        return np.bincount(self.fit.labels)

    @cached_property
    def _counts(self) -> Ints:
        if self.on_test:
            return self._tested
        return np.array(self.fit.classifier.counts)

    def _by_class(self) -> Iterator[Scores]:
        counts = self._counts
        if self.on_test:
            yield from np.split(self.fit.all_scores, np.cumsum(counts)[:-1])
            return
        every = range(len(counts))
        group_of = (np.cumsum(counts) - 1) * len(counts) // SCORES_AT_ONCE
        with progress_bar("Scoring the training samples", len(counts)) as advance:
            for group in (np.flatnonzero(group_of == number) for number in np.unique(group_of)):
                scores = self.fit.classifier.left_out(every, group.tolist())
                yield from np.split(scores, np.cumsum(counts[group])[:-1])
                advance(len(group))

    def _solved_loss(self, phase: Ints) -> float:
        weights, counts = self.loss.weights, self._tested
        numbers = np.arange(len(weights))[:, None]
        seen, new = phase <= numbers, phase == numbers
        hits = np.array([self._right(*sets) for sets in zip(seen, new, strict=True)])
        right = hits * (counts / self._counts)
        if not self.loss.is_forgetting:
            return float(weights @ (1 - right.sum(1) / (seen @ counts)))
        shares = right @ new.T / (new @ counts)  # after phase t, of phase j's samples
        return float(weights @ (shares[:-1].max(0) - shares[-1]))

    @cached_property
    def _known(self) -> dict[bytes, Ints]:
        return {}

    def _right(self, is_seen: Ints, is_new: Ints) -> Ints:
        """How many samples of each class are right."""
        classifier = self.fit.classifier
        key = is_seen.tobytes() + (b"" if classifier.forgets_the_order else is_new.tobytes())
        if key not in self._known:
            seen, new = np.flatnonzero(is_seen).tolist(), np.flatnonzero(is_new).tolist()
            scores = (
                self.fit.test_scores(seen, new) if self.on_test else classifier.left_out(seen, seen)
            )
            labels = np.repeat(seen, self._counts[seen])
            hits = labels[np.array(seen)[scores.argmax(1)] == labels]
            self._known[key] = np.bincount(hits, minlength=len(is_seen))
        return self._known[key]
