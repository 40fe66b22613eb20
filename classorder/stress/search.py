"""The search: rounds of runs on `val`, each chosen by a model of the rounds before it."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from ..distances.matrix import DistanceMatrix
from ..errors import InputError
from ..hashing import digest
from ..learners.learner import Trial
from .model.observed import Observed
from .model.search import Search
from .question import Extremes, Question
from .record import Choice, StressRecord
from .runner import FindRun, Run
from .seeds import Seeds

MOST_FAILURES = 8  # in one round

Similarity = Callable[[], DistanceMatrix | None]


class SearchFailed(InputError):
    """So many runs failed that replacing them is of no use."""


@dataclass(frozen=True)
class Searched:
    extremes: Extremes
    runs: list[Run]
    distances: DistanceMatrix | None = None  # what the model borrowed


@dataclass(frozen=True)
class Searcher:
    question: Question
    find: FindRun
    seeds: Seeds
    record: StressRecord
    similarity: Similarity

    def search(self, budget: int) -> Generator[list[Run], None, Searched]:
        """Yields runs for the caller to complete. A smaller budget only cuts the rounds short."""
        runs: list[Run] = []
        number = 0
        while len(runs) < budget:
            choices = self._proposals(number, [run.observed for run in runs])
            runs += yield from self._round(number, choices[: budget - len(runs)])
            number += 1
        observed = [run.observed for run in runs]
        model = self._model(observed)

        def choose() -> list[Choice]:
            ends = zip(("worst", "best"), model.extremes(observed), strict=True)
            return [Choice.of(end.order, aim, end.predicted) for aim, end in ends]

        chosen = self.record.chosen(self._key("extremes", observed, model), choose)
        return Searched(extremes_of(chosen, self.question), runs, model.distances)

    def _proposals(self, number: int, runs: Sequence[Observed]) -> list[Choice]:
        model = self._model(runs)
        return self.record.chosen(
            self._key(number, runs, model),
            lambda: [Choice.of(one.order, one.aim) for one in model.propose(number, runs)],
        )

    def _round(self, number: int, choices: list[Choice]) -> Generator[list[Run], None, list[Run]]:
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

    def _attempts(self, number: int, index: int, choice: Choice) -> list[Run]:
        """The runs that may fill one place, in turn; or only the one that has filled it."""
        attempts = []
        seeds = [self.seeds.to_search(number, index, k) for k in range(MOST_FAILURES)]
        for attempt, seed in enumerate(seeds):
            if attempt:
                other = self._model([]).replacement(number, index, attempt)
                choice = Choice.of(other.order, other.aim)
            shuffle = choice.aim == "shuffle"
            title = f"{'a shuffle' if shuffle else 'a guess at the ' + choice.aim} (search)"
            trial = Trial(self.question.order(choice.phases), seed, "val")
            if (run := self.find(trial, title, shuffle)).finished:
                return [run]
            attempts.append(run)
        return attempts

    def _model(self, runs: Sequence[Observed]) -> Search:
        outcomes = [one for run in runs for one in (run.outcome, run.baseline) if one]
        only_curves = any(not (one.per_class or one.confusion) for one in outcomes)
        distances = self.similarity() if only_curves else None
        question = self.question
        return Search(question.space, question.measure, self.seeds.draw("model"), distances)

    def _key(self, step: object, runs: Sequence[Observed], model: Search) -> str:
        outcomes = [one for run in runs for one in (run.outcome, run.baseline) if one]
        known = [one.model_dump_json(exclude={"seconds"}) for one in outcomes]
        borrowed = model.distances and model.distances.distances.tobytes()
        return digest([self.question.key, self.seeds.seed, step, known, borrowed])


def extremes_of(chosen: Sequence[Choice], question: Question) -> Extremes:
    worst, best = chosen
    assert worst.predicted is not None and best.predicted is not None
    return Extremes(
        question.order(worst.phases),
        question.order(best.phases),
        worst.predicted,
        best.predicted,
        worst.optimal,
        best.optimal,
        worst.identical,
    )
