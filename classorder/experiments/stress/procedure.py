"""One learner's stress test: search, confirm on fresh seeds, and judge."""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, replace

from ...errors import InputError
from ...hashing import digest
from ...learners.learner import Trial
from ...learners.reads import Reads
from ...orders.order import Order
from ...progress import log
from ...surrogate.exact_search import ExactSearch
from ...surrogate.interface import ExactSurrogate, Surrogate
from ...surrogate.question import Question
from .finding import Finding, Group
from .rounds import Comparison, FindRun, LearnerUnderTest, Searcher, Seeds, tasks_of
from .stress_record import Look, StressRecord

MAX_RUNS = 1_000
MAX_SHUFFLES = 100_000


@dataclass(frozen=True)
class Budget:
    runs: int | None = None
    confirm: int = 3
    shuffles: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for option, value, lowest, highest in (
            ("--runs", 0 if self.runs is None else self.runs, 0, MAX_RUNS),
            ("--confirm", self.confirm, 2, MAX_RUNS),  # an interval needs two runs
            ("--shuffles", 2 if self.shuffles is None else self.shuffles, 2, MAX_SHUFFLES),
            ("--seed", self.seed, 0, 2**32 - 1),
        ):
            if type(value) is not int or not lowest <= value <= highest:
                raise InputError(f"{option} must be from {lowest} to {highest:,}, not {value!r}.")


class Procedure:
    """It trains nothing itself: `batches` yields runs, and the caller completes each batch."""

    def __init__(
        self,
        question: Question,
        subject: LearnerUnderTest,
        find: FindRun,
        budget: Budget,
        record: StressRecord,
        surrogate: Surrogate,
        *,
        given: Mapping[str, Order] | None = None,
        formula: ExactSearch | None = None,
        used_seeds: Iterable[int] = (),
    ) -> None:
        """`formula` gives the value of any order on the test split, where no seed matters.

        `used_seeds` are those of the user's runs. Having informed the search, they cannot confirm.
        """
        self.question, self.find, self.budget, self.record = question, find, budget, record
        self.subject, self.given, self.seeds = subject, given or {}, Seeds(budget.seed, used_seeds)
        self.searcher = Searcher(question, find, self.seeds, record, surrogate)
        self.formula = formula
        self.runs = surrogate.default_runs if budget.runs is None else budget.runs
        self.repeats = 1 if formula else budget.confirm

    @property
    def planned(self) -> tuple[int, int]:
        """The numbers of search runs and of confirmation runs."""
        search = self.runs * self.searcher.surrogate.needs_runs
        return search, (2 + len(self.given)) * self.repeats + self._trained_shuffles

    def batches(self) -> Generator[list[Comparison], None, None]:
        self._searched = yield from self.searcher.search(self.runs)
        extremes = self._searched.extremes
        self._groups = [
            self._repeated("worst", "worst", extremes.worst),
            self._repeated("best", "best", extremes.best),
            self._shuffles(),
            *(self._repeated("given", label, order) for label, order in self.given.items()),
        ]
        runs = [run for group in self._groups for run in group.runs]
        is_exact = isinstance(self.searcher.surrogate, ExactSurrogate)
        _refuse_mixed_revisions(runs, computes=is_exact or self.formula is not None)
        yield runs

    def finding(self) -> Finding:
        """After the last batch. A verdict counts as a look at the question."""
        worst, best, shuffles, *given = self._groups
        found = Finding(
            subject=self.subject,
            question=self.question,
            searched=self._searched,
            worst=worst,
            best=best,
            shuffles=shuffles,
            given=given,
            look=None,
            formula=self.formula,
        )
        if not all(run.finished for run in found.runs):
            return found
        judged = [*worst.runs, *best.runs, *(shuffles.runs if found.seedless else [])]
        names = [task.name for task in tasks_of(judged)]
        question, learner = digest(self.question.key), self.subject.key(self.question)
        if reads := [
            read.states for task in worst.runs[0].tasks if (read := Reads.find(task.folder))
        ]:
            learner = digest([learner, reads])  # an edit of those makes another learner too
        look = self.record.number(Look(question=question, learner=learner, runs=names))
        return replace(found, look=look, computed=self._computed_shuffles())

    def _repeated(self, family: str, label: str, order: Order) -> Group:
        title = f"the order {label}" if family == "given" else f"the {label} order"
        seeds = [self.seeds.to_confirm(family, order.id, k) for k in range(self.repeats)]
        runs = [self.find(Trial(order, seed), title, False) for seed in seeds]
        return Group(family, label, runs)

    def _shuffles(self) -> Group:
        """The same for every learner, so that `report` can pair them."""
        runs = []
        for k in range(self._trained_shuffles):
            order = self.question.shuffle(self.seeds.draw("shuffle", k))
            trial = Trial(order, self.seeds.to_confirm("shuffle", k))
            runs.append(self.find(trial, f"shuffle {k}", True))
        return Group("random", "random", runs)

    @property
    def _trained_shuffles(self) -> int:
        if self.formula:
            return max(self.budget.confirm, 3)
        return self.budget.shuffles or self.budget.confirm

    def _computed_shuffles(self) -> list[float]:
        """Where no seed matters, a shuffle's value needs no run."""
        if not (self.formula and (count := self.budget.shuffles or self.formula.default_shuffles)):
            return []
        log.info("Computing %s shuffles.", f"{count:,}")
        draw, seed = self.seeds.draw("shuffles"), self.seeds.to_confirm("shuffles")
        return list(map(float, self.formula.shuffles(count, draw, seed)))


def _refuse_mixed_revisions(runs: list[Comparison], *, computes: bool) -> None:
    """What an exact search `computes` is always of today's learner."""
    tasks = tasks_of(runs)
    for task in tasks:
        current = (other for other in tasks if other.method == task.method)
        if task.outdated and (computes or not all(other.outdated for other in current)):
            raise InputError(
                f"Some finished runs of {task.method} are outdated ({task.outdated}), and are "
                "never averaged with new ones. Add --retrain, or give another --out."
            )
