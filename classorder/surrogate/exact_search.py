"""The worst and best order of a closed-form learner, and its shuffles: computed, not modelled."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from ..datasets.names import match_names
from ..learners.frozen.classifier import PerClass, Scores
from ..learners.frozen.closed_form import Fitted, Frozen
from ..learners.frozen.penalty import MOST_FEATURES
from ..learners.learner import Learner, Trial
from ..limits import check_memory
from ..measures import MEASURES
from ..orders.constraints.space import OrderSpace
from ..orders.objectives import Floats, Ints
from ..orders.order import Order
from ..orders.phases import cut
from ..progress import progress_bar
from ..results.intervals import all_equal
from .question import Extremes, Question
from .rivals import PhaseLoss, Rivals, anneal, losses, outscoring

SCORES_AT_ONCE = 50_000_000

SHUFFLES = 10_000
FEWEST_SHUFFLES = 20
ALWAYS_SOLVED = 8  # classes, of which every set is solved whatever it takes
MOST_WORK = 2e12  # operations on solves, for the search and again for the shuffles: about a minute


@dataclass(frozen=True)
class Evaluation:
    """One learner's loss on any orders: on the test split, or on the training samples.

    Without `on_test`, each training sample is scored by a model that has not seen it.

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
        by_class = (outscoring(scores, label) for label, scores in enumerate(self._by_class()))
        return Rivals.of(by_class, self._tested)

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


def exact_search(
    question: Question, learner: Learner, baseline: Learner | None, device: str
) -> "ExactSearch | None":
    """None where the orders must be tried by runs. Nothing is computed here."""
    given = [learner] if baseline is None else [learner, baseline]
    frozen = tuple(one for one in given if isinstance(one, Frozen) and not one.values.shots)
    if len(frozen) < len(given):
        return None
    search = ExactSearch(question, frozen, device)
    return None if question.measure == "final_accuracy" and not search.deterministic else search


@dataclass(frozen=True)
class ExactSearch:
    question: Question
    learners: tuple[Frozen, ...]  # the learner, and its baseline if it has one
    device: str

    @property
    def deterministic(self) -> bool:
        return all(learner.deterministic for learner in self.learners)

    @property
    def description(self) -> str:
        how = (
            "Every order was evaluated" if self._space.listed is not None else "Annealing searched"
        )
        scores = "on the training samples, each scored by a model that had not seen it"
        proxy = "" if self._is_exact else " That model had all classes, in every phase."
        network = f"The backbone is {name}. " if (name := self.learners[0].backbone) else ""
        return f"{network}{how} {scores}.{proxy}"

    @cached_property
    def default_shuffles(self) -> int:
        """As many as can be evaluated in about a minute, or 0 if each is worth a run of its own."""
        if not self.deterministic:
            return 0
        every_set, one_order = self._solve_work(on_test=True)
        if every_set <= MOST_WORK or len(self._space.classes) <= ALWAYS_SOLVED:
            return SHUFFLES
        affordable = min(SHUFFLES, int(float(f"{MOST_WORK / one_order:.1g}")))
        return affordable if affordable >= FEWEST_SHUFFLES else 0

    def extremes(self, seed: int) -> Extremes:
        """Chosen on the training samples alone."""
        space, parts = self._space, self._evaluations(seed, on_test=False)
        is_flat = self.question.measure == "final_accuracy"  # all orders end with the same model
        listed = space.shuffles(1, seed) if is_flat else self._listed
        if listed is not None and self._is_exact:
            orders, found = listed, _loss(parts, listed)
        else:
            rivals = parts[0].rivals
            rivals = rivals.minus(parts[1].rivals) if len(parts) > 1 else rivals
            if listed is None:
                orders = np.array([anneal(rivals, self._loss, space, s, seed) for s in (-1, 1)])
            else:
                orders = listed
            found = losses(rivals, self._loss, orders)
        worst, best = int(found.argmax()), int(found.argmin())
        values = self._values(found)
        return Extremes(
            worst=self.question.order(space.names(orders[worst])),
            best=self.question.order(space.names(orders[best])),
            worst_predicted=float(values[worst]),
            best_predicted=float(values[best]),
            optimal=is_flat or (listed is not None and self._is_exact),
            identical=is_flat or self._is_flat_on_test(),
        )

    def on_test(self, orders: Sequence[Order], seed: int) -> Floats:
        classes = self._space.classes
        phases = np.empty((len(orders), len(classes)), np.int64)
        row_of = {name: row for row, name in enumerate(classes)}
        for phase, order in zip(phases, orders, strict=True):
            rows = [row_of[name] for name in match_names(order.classes, classes, "The order")]
            phase[rows] = np.repeat(np.arange(len(order.sizes)), order.sizes)
        return self._values(_loss(self._evaluations(seed, on_test=True), phases))

    def shuffles(self, count: int, draw_seed: int, seed: int) -> Floats:
        """The values on the test split of shuffles that obey the constraints."""
        orders = self._space.shuffles(count, draw_seed)
        return self._values(_loss(self._evaluations(seed, on_test=True), orders))

    @cached_property
    def _any_order(self) -> Order:
        return self.question.order(cut(list(self.question.classes), self.question.sizes))

    @cached_property
    def _space(self) -> OrderSpace:
        """Its rows are the classes as the classifiers number them."""
        question, known = self.question, self.learners[0].curriculum(self._any_order).data.classes
        label_of = {name: label for label, name in enumerate(known)}
        labels = [label_of[name] for name in match_names(question.classes, known, "The classes")]
        classes = [name for _, name in sorted(zip(labels, question.classes, strict=True))]
        return OrderSpace(classes, question.sizes, question.constraints)

    @property
    def _listed(self) -> Ints | None:
        return None if self._space.listed is None else self._space.listed.astype(np.int64)

    @property
    def _loss(self) -> PhaseLoss:
        return PhaseLoss.of(self.question.measure, len(self.question.sizes))

    @cached_property
    def _made(self) -> dict[tuple[int, bool], list[Evaluation]]:
        return {}

    def _evaluations(self, seed: int, *, on_test: bool) -> list[Evaluation]:
        key = (0 if self.deterministic else seed, on_test)
        if key not in self._made:
            if not self.deterministic:
                self._made.clear()
            trial = Trial(self._any_order, key[0])
            fits = [learner.fit(trial, self.device) for learner in self.learners]
            self._made[key] = [Evaluation(fit, self._loss, on_test) for fit in fits]
        return self._made[key]

    @cached_property
    def _is_exact(self) -> bool:
        """Whether the search evaluates orders exactly."""
        if all(issubclass(learner.kind, PerClass) for learner in self.learners):
            return True
        if not self.deterministic or self._space.listed is None:
            return False
        few = len(self._space.classes) <= ALWAYS_SOLVED
        return few or self._solve_work(on_test=False)[0] <= MOST_WORK

    def _solve_work(self, *, on_test: bool) -> tuple[float, float]:
        """Of the solves for every set of classes that an order can reach, and for one order."""
        parts = [part for part in self._evaluations(0, on_test=on_test) if not part.is_per_class]
        seen, classes = list(accumulate(self.question.sizes)), len(self.question.classes)
        work = [sum(part.solve_work(count) for part in parts) for count in seen]
        sets = [min(math.comb(classes, count), 10**18) for count in seen]
        return float(np.dot(np.array(sets, float), work)), sum(work)

    def _is_flat_on_test(self) -> bool:
        if not self.deterministic or not self._is_exact:
            return False
        parts = self._evaluations(0, on_test=True)
        if (listed := self._listed) is not None:
            return all_equal(self._values(_loss(parts, listed)).tolist())
        first, last = parts[0].rivals, parts[-1].rivals
        if len(parts) == 1:
            return not len(first.used)
        return np.array_equal(first.beats, last.beats) and np.array_equal(first.owner, last.owner)

    def _values(self, found: Floats) -> Floats:
        if len(self.learners) > 1:
            return -100 * found + 0.0
        return 100 * (found if not MEASURES[self.question.measure].is_accuracy else 1 - found)


def _loss(parts: Sequence[Evaluation], orders: Ints) -> Floats:
    """The learner's, less its baseline's."""
    own, *baseline = (part.losses(orders) for part in parts)
    return own - baseline[0] if baseline else own
