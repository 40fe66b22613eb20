"""The runs of one learner, each beside its baseline's on the same order and seed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ...hashing import digest
from ...learners.learner import Learner, Trial
from ...surrogate.fitted.classwise import Observed
from ...surrogate.question import Question
from ..task import Task


@dataclass(frozen=True)
class LearnerUnderTest:
    """The learner under test, and the baseline over which its gain is measured, if any."""

    label: str
    learner: Learner
    baseline_label: str | None = None
    baseline: Learner | None = None

    @property
    def learners(self) -> dict[str, Learner]:
        own = {self.label: self.learner}
        return own | ({self.baseline_label or "": self.baseline} if self.baseline else {})

    @property
    def has_val(self) -> bool:
        return all(learner.has_val for learner in self.learners.values())

    def key(self, question: Question) -> str:
        """It changes with the settings, the data and the code, and not with a label."""
        trial = Trial(question.shuffle(0), 0)
        return digest([learner.identity(trial).basis.key for learner in self.learners.values()])


@dataclass(frozen=True)
class Comparison:
    trial: Trial
    shuffle: bool
    tasks: list[Task]  # the learner's, then the baseline's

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
