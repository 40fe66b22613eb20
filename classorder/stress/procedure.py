"""One learner's stress test: search, confirm on fresh seeds, and judge."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace

from ..errors import InputError
from ..hashing import digest
from ..learners.learner import Trial
from ..learners.reads import Reads
from ..orders.order import Order
from ..progress import log
from .exact.search import ExactSearch
from .finding import Finding, Group
from .question import Question
from .record import Choice, Look, StressRecord
from .runner import FindRun, Run, Subject, tasks_of
from .search import Searched, Searcher, Similarity, extremes_of
from .seeds import Seeds

MAX_RUNS = 1_000
MAX_SHUFFLES = 100_000


@dataclass(frozen=True)
class Budget:
    runs: int = 8
    confirm: int = 3
    shuffles: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for option, value, lowest, highest in (
            ("--runs", self.runs, 1, MAX_RUNS),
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
        subject: Subject,
        find: FindRun,
        budget: Budget,
        record: StressRecord,
        *,
        given: Mapping[str, Order] | None = None,
        similarity: Similarity = lambda: None,
        exact: ExactSearch | None = None,
    ) -> None:
        self.question, self.find, self.budget, self.record = question, find, budget, record
        self.given, self.similarity, self.exact = given or {}, similarity, exact
        self.subject, self.seeds = subject, Seeds(budget.seed)
        self.deterministic = bool(exact and exact.deterministic)
        self.repeats = 1 if self.deterministic else budget.confirm

    @property
    def planned(self) -> tuple[int, int]:
        """The numbers of search runs and of confirmation runs."""
        search = 0 if self.exact else self.budget.runs
        return search, (2 + len(self.given)) * self.repeats + self._trained_shuffles

    @property
    def exact_search_is_ahead(self) -> bool:
        return bool(self.exact) and self._exact_key not in self.record.choices

    def batches(self) -> Generator[list[Run], None, None]:
        if self.exact:
            chosen = self.record.chosen(self._exact_key, self._search_exactly)
            self._searched = Searched(extremes_of(chosen, self.question), [])
        else:
            searcher = Searcher(self.question, self.find, self.seeds, self.record, self.similarity)
            self._searched = yield from searcher.search(self.budget.runs)
        extremes = self._searched.extremes
        self._groups = [
            self._repeated("worst", "worst", extremes.worst),
            self._repeated("best", "best", extremes.best),
            self._shuffles(),
            *(self._repeated("given", label, order) for label, order in self.given.items()),
        ]
        runs = [run for group in self._groups for run in group.runs]
        _refuse_mixed_revisions(runs, computes=bool(self.exact))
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
            exact=self.exact,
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

    @property
    def _exact_key(self) -> str:
        asked = [self.question.key, self.budget.seed, self.subject.key(self.question)]
        return digest([*asked, "classes weigh as in the test split"])

    def _search_exactly(self) -> list[Choice]:
        assert self.exact
        log.info("Searching the orders of %s, which needs no training.", self.subject.label)
        found = self.exact.extremes(self.seeds.to_search("exact"))
        return [
            Choice.of(order, aim, predicted, optimal=optimal, identical=found.identical)
            for order, aim, predicted, optimal in (
                (found.worst, "worst", found.worst_predicted, found.worst_optimal),
                (found.best, "best", found.best_predicted, found.best_optimal),
            )
        ]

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
        if self.deterministic or self.budget.shuffles is None:
            return max(self.budget.confirm, 3) if self.deterministic else self.budget.confirm
        return self.budget.shuffles

    def _computed_shuffles(self) -> list[float]:
        """Where no seed matters, a shuffle's value needs no run."""
        if not (self.exact and self.deterministic):
            return []
        if not (count := self.budget.shuffles or self.exact.default_shuffles):
            return []
        log.info("Computing %s shuffles.", f"{count:,}")
        draw, seed = self.seeds.draw("shuffles"), self.seeds.to_confirm("shuffles")
        return list(map(float, self.exact.shuffles(count, draw, seed)))


def _refuse_mixed_revisions(runs: list[Run], *, computes: bool) -> None:
    """What an exact search `computes` is always of today's learner."""
    tasks = tasks_of(runs)
    for task in tasks:
        current = (other for other in tasks if other.method == task.method)
        if task.outdated and (computes or not all(other.outdated for other in current)):
            raise InputError(
                f"Some finished runs of {task.method} are outdated ({task.outdated}), and are "
                "never averaged with new ones. Add --retrain, or give another --out."
            )
