"""The runs of a learner beside its baseline, their seeds, and the rounds of a search on `val`."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace

from ...distances.matrix import DistanceMatrix
from ...errors import InputError
from ...hashing import digest
from ...learners.learner import Learner, Trial
from ...surrogate.fitted.classwise import Observed
from ...surrogate.interface import Surrogate
from ...surrogate.question import Extremes, Question
from ..task import Task
from .stress_record import Choice, StressRecord


@dataclass(frozen=True)
class LearnerUnderTest:
    """The learner under test, and the baseline over which its gain is measured, if any."""

    label: str
    learner: Learner
    baseline_label: str | None = None
    baseline: Learner | None = None
    saw_test: bool = False  # the search starts from test accuracies: the user's runs, or a guide's

    @property
    def learners(self) -> dict[str, Learner]:
        own = {self.label: self.learner}
        return own | ({self.baseline_label or "": self.baseline} if self.baseline else {})

    @property
    def has_val(self) -> bool:
        return not self.saw_test and all(learner.has_val for learner in self.learners.values())

    def key(self, question: Question) -> str:
        """It changes with the settings, the data and the code, and not with a label."""
        trial = Trial(question.shuffle(0), 0)
        return digest([learner.identity(trial).basis.key for learner in self.learners.values()])


@dataclass(frozen=True)
class Comparison:
    trial: Trial
    shuffle: bool
    tasks: list[Task]  # the learner's, then the baseline's
    stands_in: bool = False  # for a run of the search that failed

    @property
    def finished(self) -> bool:
        return all(task.outcome for task in self.tasks)

    @property
    def errors(self) -> list[str]:
        return [f"{task.title}: {task.error}" for task in self.tasks if task.error]

    @property
    def observed(self) -> Observed:
        own, *baseline = (task.outcome for task in self.tasks)
        assert own and self.finished
        return Observed(own, baseline[0] if baseline else None, self.shuffle)


# The run of a trial, under the order's name in words, with whatever of it has finished before.
FindRun = Callable[[Trial, str, bool], Comparison]


def tasks_of(runs: Iterable[Comparison]) -> list[Task]:
    return [task for run in runs for task in run.tasks]


# Above the seeds that people type, and small enough for a script to multiply by a thousand.
LOWEST, HIGHEST = 10_000, 2_000_000


class Seeds:
    """Searches train with even seeds and confirmations with odd ones, so the two never meet."""

    def __init__(self, seed: int, taken: Iterable[int] = ()) -> None:
        self.seed, self._taken = seed, set(taken)

    def draw(self, *purpose: object) -> int:
        """For drawing orders, where a repeat does no harm."""
        return int(digest([self.seed, *purpose])[:8], 16)

    def to_search(self, *purpose: object) -> int:
        return self._unused(0, "search", *purpose)

    def to_confirm(self, *purpose: object) -> int:
        return self._unused(1, "confirm", *purpose)

    def _unused(self, parity: int, *purpose: object) -> int:
        seed = LOWEST + self.draw(*purpose) % ((HIGHEST - LOWEST) // 2) * 2 + parity
        while seed in self._taken:
            seed += 2
        self._taken.add(seed)
        return seed


MOST_FAILURES = 8  # in one round
_AIMS = {"shuffle": "a shuffle", "worst": "a guess at the worst", "best": "a guess at the best"}


class SearchFailed(InputError):
    """So many runs failed that replacing them is of no use."""


@dataclass(frozen=True)
class Searched:
    extremes: Extremes
    runs: list[Comparison]
    distances: DistanceMatrix | None = None  # what the surrogate borrowed
    description: str | None = None  # of a search that needed no runs
    by_guide: bool = False  # the learner had no part in the choice


@dataclass(frozen=True)
class Searcher:
    question: Question
    find: FindRun
    seeds: Seeds
    record: StressRecord
    surrogate: Surrogate

    def search(self, budget: int) -> Generator[list[Comparison], None, Searched]:
        """Yields runs for the caller to complete. A smaller budget only cuts the rounds short."""
        runs: list[Comparison] = []
        number = 0
        while len(runs) < budget and self.surrogate.needs_runs:
            choices = self._proposals(number, [run.observed for run in runs])
            runs += yield from self._round(number, choices[: budget - len(runs)])
            number += 1
        observed = [run.observed for run in runs]

        def choose() -> list[Choice]:
            found = self.surrogate.extremes(observed)
            proved = {"optimal": found.optimal, "identical": found.identical}
            return [
                Choice.of(found.worst, "worst", found.worst_predicted, **proved),
                Choice.of(found.best, "best", found.best_predicted, **proved),
            ]

        worst, best = self.record.chosen(self._key("extremes", observed), choose)
        orders = self.question.order(worst.phases), self.question.order(best.phases)
        found = Extremes(*orders, worst.predicted, best.predicted, worst.optimal, worst.identical)
        distances, description = self.surrogate.borrowed(observed), self.surrogate.description
        return Searched(found, runs, distances, description, self.surrogate.is_guide)

    @property
    def must_compute_first(self) -> bool:
        """Whether a long search comes before its first runs can be known."""
        return self.surrogate.starts_slowly and not self.has_begun

    @property
    def has_begun(self) -> bool:
        return self._key(0 if self.surrogate.needs_runs else "extremes", []) in self.record.choices

    def _proposals(self, number: int, runs: Sequence[Observed]) -> list[Choice]:
        return self.record.chosen(
            self._key(number, runs),
            lambda: [Choice.of(one.order, one.aim) for one in self.surrogate.propose(number, runs)],
        )

    def _round(
        self, number: int, choices: list[Choice]
    ) -> Generator[list[Comparison], None, list[Comparison]]:
        """A run that fails gives its place to a shuffle, and is not tried again once that ends."""
        attempts = [self._attempts(number, index, one) for index, one in enumerate(choices)]
        runs, failed = [own[0] for own in attempts], 0
        batch = runs
        while batch:
            yield batch
            unfinished = [index for index, run in enumerate(runs) if not run.finished]
            if (failed := failed + len(unfinished)) >= MOST_FAILURES:
                raise SearchFailed(
                    f"The search stops, since {failed} runs of one round failed. The last was "
                    f"{runs[unfinished[-1]].errors[0]}"
                )
            for index in unfinished:
                del attempts[index][0]
                runs[index] = attempts[index][0]
            batch = [runs[index] for index in unfinished]
        return runs

    def _attempts(self, number: int, index: int, choice: Choice) -> list[Comparison]:
        """The runs that may fill one place, in turn; or only the one that has filled it."""
        attempts = []
        # A guide's order has one seed wherever it comes, so another measure finds its run.
        place = (number, index) if choice.aim in _AIMS else (choice.aim,)
        seeds = [self.seeds.to_search(*place, k) for k in range(MOST_FAILURES)]
        for attempt, seed in enumerate(seeds):
            if attempt:
                other = self.surrogate.replacement(number, index, attempt)
                choice = Choice.of(other.order, other.aim)
            title = f"{_AIMS.get(choice.aim, choice.aim)} (search)"
            trial = Trial(self.question.order(choice.phases), seed, "val")
            run = replace(self.find(trial, title, choice.aim == "shuffle"), stands_in=attempt > 0)
            if run.finished:
                return [run]
            attempts.append(run)
        return attempts

    def _key(self, step: object, runs: Sequence[Observed]) -> str:
        return digest([self.question.key, self.seeds.seed, *self.surrogate.knows(step, runs)])
