"""What a stress test asks of a surrogate. It chooses orders, and no claim rests on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ..distances.matrix import DistanceMatrix
from ..learners.outcome import Outcome
from ..progress import log
from .exact_search import ExactSearch
from .fitted.classwise import Observed
from .fitted.proposals import Proposal, Search
from .question import Extremes, Question

Runs = Sequence[Observed]  # the search's so far, on the val split


class Surrogate(ABC):
    needs_runs = False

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
class FittedSurrogate(Surrogate):
    """A model of any learner, fitted to its runs."""

    question: Question
    seed: int
    similarity: Callable[[], DistanceMatrix | None] = lambda: None
    test_images: Mapping[str, int] | None = None  # of each class, where that is known
    needs_runs = True

    def extremes(self, runs: Runs) -> Extremes:
        worst, best = self._search(runs).extremes(self._as_on_test(runs))
        return Extremes(worst.order, best.order, worst.predicted, best.predicted)

    def knows(self, step: object, runs: Runs) -> list[object]:
        outcomes = [one for run in runs for one in (run.outcome, run.baseline) if one]
        known = [one.model_dump_json(exclude={"seconds", "duplicates"}) for one in outcomes]
        distances = self.borrowed(runs)
        return [step, known, distances and distances.distances.tobytes()]

    def propose(self, number: int, runs: Runs) -> list[Proposal]:
        return self._search(runs).propose(number, self._as_on_test(runs))

    def replacement(self, number: int, index: int, attempt: int) -> Proposal:
        return self._search([]).replacement(number, index, attempt)

    def borrowed(self, runs: Runs) -> DistanceMatrix | None:
        outcomes = [one for run in runs for one in (run.outcome, run.baseline) if one]
        only_curves = any(not (one.per_class or one.confusion) for one in outcomes)
        return self.similarity() if only_curves else None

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
