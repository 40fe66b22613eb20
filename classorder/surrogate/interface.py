"""What a stress test asks of a surrogate. It chooses orders, and no claim rests on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ..distances.matrix import DistanceMatrix
from ..learners.outcome import Outcome
from ..orders.order import Order
from ..progress import log
from .exact_search import ExactSearch
from .fitted.classwise import Observed
from .fitted.proposals import Extreme, Proposal, Search
from .question import Extremes, Question

Runs = Sequence[Observed]  # the search's so far, on the val split


# By measure: the guide's guesses at the worst and at the best order, and another at the worst.
_STARTS = {
    "average_accuracy": ("hard-first", "easy-first", "clumped"),
    "final_accuracy": ("clumped", "spread", "hard-first"),
    "forgetting": ("easy-first", "hard-first", "clumped"),  # only what was learnt can be lost
}
# The model fits the val images' luck too, so its guesses look worse there than they are. A guess
# must pass the guide's orders by this share of their range.
LEAD = 0.1


class Surrogate(ABC):
    needs_runs = False
    is_guide = False  # it chooses without the learner, so its orders are no search's

    @property
    def starts_slowly(self) -> bool:
        """If so, a dry run does not ask for its first orders."""
        return True

    @property
    def default_runs(self) -> int:
        return 0

    @abstractmethod
    def extremes(self, runs: Runs) -> Extremes:
        """The worst and the best order."""

    @abstractmethod
    def knows(self, step: object, runs: Runs) -> list[object]:
        """All that decides its choice at this step, beside the question and the seed."""

    def propose(self, number: int, runs: Runs) -> list[Proposal]:
        """The orders to train in round `number`, from 0. None, if it needs no runs."""
        return []

    def replacement(self, number: int, index: int, attempt: int) -> Proposal:
        """In place of a proposal whose run failed."""
        raise NotImplementedError

    def borrowed(self, runs: Runs) -> DistanceMatrix | None:
        """The class similarity that it leans on."""
        return None

    @property
    def description(self) -> str | None:
        """How it searches, unless that is by training runs."""
        return None


@dataclass(frozen=True)
class GuideSurrogate(Surrogate):
    """A guide alone. It knows nothing of the learner, so it predicts no value."""

    name: str
    key: str
    measure: str
    order: Callable[[str], Order]  # of a family
    distances: Callable[[], DistanceMatrix]
    is_guide = True

    @property
    def starts(self) -> list[Proposal]:
        return [Proposal(self.order(family), family) for family in _STARTS[self.measure]]

    def extremes(self, runs: Runs) -> Extremes:
        worst, best, _ = _STARTS[self.measure]
        return Extremes(self.order(worst), self.order(best))

    def knows(self, step: object, runs: Runs) -> list[object]:
        return [self.key]

    @property
    def description(self) -> str:
        worst, best, _ = _STARTS[self.measure]
        return f"No run chose the orders: they are {worst} and {best}, by the guide ({self.name})."


@dataclass(frozen=True)
class FittedSurrogate(Surrogate):
    """A model of any learner, fitted to its runs. It starts from a guide's orders, or shuffles."""

    question: Question
    seed: int
    similarity: Callable[[], DistanceMatrix | None] = lambda: None
    test_images: Mapping[str, int] | None = None  # of each class, where that is known
    guide: GuideSurrogate | None = None
    earlier: Runs = ()  # that the user had
    needs_runs = True

    @property
    def starts_slowly(self) -> bool:
        return bool(self.guide or self.earlier)

    @property
    def default_runs(self) -> int:
        return 4 if self.guide else 8

    def extremes(self, runs: Runs) -> Extremes:
        known = self._as_on_test([*self.earlier, *runs])
        worst, best = self._search(known).extremes(known)
        if self.guide:
            worst, best = self._earned(known, self.guide, worst, best)
        return Extremes(worst.order, best.order, worst.predicted, best.predicted)

    def knows(self, step: object, runs: Runs) -> list[object]:
        outcomes = _outcomes([*self.earlier, *runs])
        known = [one.model_dump_json(exclude={"seconds", "duplicates"}) for one in outcomes]
        if self.guide:
            return [step, known, self.guide.key]
        distances = self.borrowed(runs)
        return [step, known, distances and distances.distances.tobytes()]

    def propose(self, number: int, runs: Runs) -> list[Proposal]:
        known = self._as_on_test([*self.earlier, *runs])
        if not runs and (first := self._first_round()):
            return first
        return self._search(known).propose(number, known)

    def replacement(self, number: int, index: int, attempt: int) -> Proposal:
        return self._search([]).replacement(number, index, attempt)

    def borrowed(self, runs: Runs) -> DistanceMatrix | None:
        if self.guide:
            return self.guide.distances() if runs else None
        only_curves = any(not (one.per_class or one.confusion) for one in _outcomes(runs))
        return self.similarity() if only_curves else None

    def _first_round(self) -> list[Proposal]:
        """Less what the user's own runs make needless."""
        if not self.guide:
            return self._search([]).propose(0, [])[len(self.earlier) :]
        tried = {Order(run.outcome.phases).id for run in self.earlier}
        first, *rest = {start.order.id: start for start in self.guide.starts}.values()
        needless = tried if first.order.id in tried else ()  # the first sets the two splits level
        return [first, *(start for start in rest if start.order.id not in needless)]

    def _earned(
        self, runs: Runs, guide: GuideSurrogate, worst: Extreme, best: Extreme
    ) -> tuple[Extreme, Extreme]:
        """The model's orders replace the guide's only where another order has clearly outdone them.

        If the runs held one guess alone, the other end goes with it.
        """
        question, starts = self.question, {start.order.id for start in guide.starts}
        every = [Extreme(Order(run.outcome.phases), run.value(question.measure)) for run in runs]
        earlier, own = every[: len(self.earlier)], every[len(self.earlier) :]
        # The user's runs are on the test split: an order that ran on both tells how far off it is.
        gaps = [a.predicted - b.predicted for a in own for b in earlier if a.order.id == b.order.id]
        tried = own + [Extreme(one.order, one.predicted + fmean(gaps)) for one in earlier if gaps]
        tried.sort(key=lambda one: question.sign * one.predicted)
        guided = [one for one in tried if one.order.id in starts] or tried
        lowest, highest = guided[0], guided[-1]
        margin = LEAD * abs(highest.predicted - lowest.predicted)
        is_low = abs(tried[0].predicted - lowest.predicted) > margin
        is_high = abs(tried[-1].predicted - highest.predicted) > margin
        guesses = sum(one.order.id not in starts for one in own)
        low = worst if is_low else lowest
        high = best if is_high or (is_low and guesses == 1) else highest
        return (low, high) if low.order.id != high.order.id else (worst, best)

    def _as_on_test(self, runs: Runs) -> Runs:
        """The val split is a share of the training set, so a long tail there is one here too."""

        def weighed(outcome: Outcome) -> Outcome:
            if not (outcome.per_class and (images := self.test_images)):
                return outcome
            rows = outcome.per_class
            curve = tuple(fmean(row.values(), [images[name] for name in row]) for row in rows)
            return outcome.model_copy(update={"accuracy": curve})

        return [
            replace(
                run, outcome=weighed(run.outcome), baseline=run.baseline and weighed(run.baseline)
            )
            for run in runs
        ]

    def _search(self, runs: Runs) -> Search:
        return Search(self.question.space, self.question.measure, self.seed, self.borrowed(runs))


def _outcomes(runs: Runs) -> list[Outcome]:
    return [one for run in runs for one in (run.outcome, run.baseline) if one]


@dataclass(frozen=True)
class ExactSurrogate(Surrogate):
    """Closed-form learners, scored on their training samples."""

    search: ExactSearch
    key: str  # of those learners, with their settings and data
    seed: int

    def extremes(self, runs: Runs) -> Extremes:
        log.info("Searching the orders, which needs no training.")
        return self.search.extremes(self.seed)

    def knows(self, step: object, runs: Runs) -> list[object]:
        return [self.key, "classes weigh as in the test split"]

    @property
    def description(self) -> str:
        return self.search.description
