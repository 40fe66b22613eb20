"""The runs of one learner, each beside its baseline's on the same order and seed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import InputError
from ..hashing import digest
from ..learners.learner import Learner, Trial
from ..learners.outcome import Outcome
from ..progress import log
from ..runs.job import Job
from ..runs.journal import Journal
from ..runs.queue import Queue
from .model.observed import Observed
from .question import Question


@dataclass(frozen=True)
class Subject:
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


@dataclass
class Part:
    """One learner's share of a run."""

    method: str
    job: Job
    outcome: Outcome | None
    error: str | None = None


@dataclass(frozen=True)
class Run:
    trial: Trial
    shuffle: bool
    parts: list[Part]  # the learner's, then the baseline's

    @property
    def finished(self) -> bool:
        return all(part.outcome for part in self.parts)

    @property
    def errors(self) -> list[str]:
        return [f"{part.job.title}: {part.error}" for part in self.parts if part.error]

    @property
    def observed(self) -> Observed:
        own, *baseline = (part.outcome for part in self.parts)
        assert own and self.finished
        return Observed(own, baseline[0] if baseline else None, self.shuffle)


@dataclass(frozen=True)
class Runner:
    subject: Subject
    measure: str
    journal: Journal

    def find(self, trial: Trial, title: str, *, shuffle: bool) -> Run:
        """The run, with whatever of it has finished before. Nothing is trained or written."""
        parts = []
        for label, learner in self.subject.learners.items():
            job = self.journal.job(learner, trial, f"{label} on {title}, seed {trial.seed}")
            parts.append(Part(label, job, self._outcome(label, job)))
        return Run(trial, shuffle, parts)

    def complete(self, runs: Sequence[Run], queue: Queue) -> None:
        """Give each part an outcome or an error."""
        self.journal.begin([part.job for part in parts_of(runs)], in_rounds=True)
        waiting: dict[str, list[Part]] = {}  # a learner may equal its baseline
        for part in parts_of(runs):
            if part.outcome is None:
                waiting.setdefault(part.job.name, []).append(part)
                queue.put(part.job)
        for count, (job, error) in enumerate(queue, 1):
            for part in waiting[job.name]:
                mixed = self.journal.disagreement(job)
                part.outcome = None if mixed else self._outcome(part.method, job)
                part.error = (
                    None if part.outcome else mixed or error or f"No result is in {job.folder}."
                )
            place = f"[{count}/{len(waiting)}] {job.title}"
            if part.outcome:
                log.info("%s: %.2f", place, getattr(part.outcome, self.measure))
            else:
                log.warning("%s failed. %s", place, part.error)

    def _outcome(self, label: str, job: Job) -> Outcome | None:
        outcome = self.journal.outcome(job)
        if outcome and getattr(outcome, self.measure) is None:
            raise InputError(
                f"--measure {self.measure} needs each class's accuracy, and {label} gave none in "
                f"{job.folder}. Write per_class in its result, or choose another measure."
            )
        return outcome


def parts_of(runs: Iterable[Run]) -> list[Part]:
    return [part for run in runs for part in run.parts]
