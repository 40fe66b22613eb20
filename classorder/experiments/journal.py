"""The journal: each task's number, and which run answered which request.

A run's folder is named by its identity, and holds what it read. The journal finds the runs that
an edit of the user's, or a change of ours, has left behind.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path

from pydantic import BaseModel

from ..errors import some
from ..files import header, read_model, set_aside, write_json
from ..hashing import digest
from ..learners import legacy
from ..learners.claim import is_cut_off, is_finished, stored_error
from ..learners.learner import Basis, Learner, Trial, numbered
from ..learners.outcome import Outcome
from ..learners.reads import Input, Reads, disagreement
from ..learners.stored import store_learner
from ..progress import log
from .task import TASKS, StoredTask, Task

JOURNAL = "journal.json"


class _Content(BaseModel):
    bases: dict[str, Basis] = {}  # by key
    runs: dict[str, str] = {}  # a run's folder -> the key of its basis
    requests: dict[str, list[str]] = {}  # -> the folders that have answered it, oldest first
    accepted: dict[str, list[str]] = {}  # a run's folder -> later code that it stands for


class Journal:
    def __init__(self, folder: Path, keep_results: bool = False, retrain: bool = False) -> None:
        self.folder, self.keep_results, self.retrain = folder.resolve(), keep_results, retrain
        self._told: set[object] = set()
        # Each input as this command first met it, so that all the runs that it reports agree.
        self._known: dict[Input, str] = {}
        self.read()

    def read(self) -> None:
        path = self.folder / JOURNAL
        is_sound = path.exists() and not is_cut_off(path)
        self._content = read_model(path, _Content, "journal") if is_sound else _Content()
        self.stored = list(StoredTask.read(self.folder))
        self._numbers = {task.name: number for number, task in enumerate(self.stored)}
        self._entered: dict[str, Task] = {}  # by this command
        self.reused = 0

    def task(self, method: str, learner: Learner, trial: Trial, order: str) -> Task:
        """The run that answers this request: a finished one, if any may. Nothing is written."""
        identity, title = learner.identity(trial), f"{method} on {order}, seed {trial.seed}"
        name, now = identity.folder_name(identity.key[:12]), identity.basis
        new = Task(method, title, self.folder, name, learner, trial, identity, now)
        finished, stopped, repeats = [], [], None
        for task in self._earlier(new):
            code = learner.code_as_in(task.basis, now)
            edits = now.model_copy(update={"code": code}).edits_since(task.basis)
            outdated = learner.outdated(task.basis, now, task.folder)
            if not is_finished(task.folder):
                stopped += [] if edits or outdated else [task.name]
                continue
            changes = learner.changed_inputs(task.folder, self._known)
            acceptance = digest([code, changes] if changes else code)
            accepted = self.keep_results or acceptance in self._content.accepted.get(task.name, ())
            if (edited := some(dict.fromkeys([*edits, *changes])) or None) and not accepted:
                repeats = repeats or edited
            elif not (outdated and self.retrain):
                finished.append(
                    replace(task, outdated=outdated, kept=edited, acceptance=acceptance)
                )
        if finished:
            task = min(finished, key=lambda task: (bool(task.kept), bool(task.outdated)))
            return replace(task, outcome=Outcome.load(task.folder))
        learner.check_can_start()
        free = (one for one in numbered(name) if not is_finished(self.folder / "runs" / one))
        return replace(new, name=next(chain(stopped, free)), repeats=repeats)

    def number(self, tasks: Sequence[Task]) -> None:
        """A task's number never changes."""
        for task in tasks:
            task.number = self._numbers.setdefault(task.name, len(self._numbers))

    def enter(self, tasks: Sequence[Task], *, in_rounds: bool) -> None:
        """Number and announce these tasks. `save` then records them."""
        self.announce(tasks, in_rounds=in_rounds)
        self.number(tasks)
        content = self._content
        for task in tasks:
            self.reused += bool(task.outcome) and task.name not in self._entered
            self._entered.setdefault(task.name, task)
            content.runs[task.name] = key = task.basis.key[:12]
            content.bases[key] = task.basis
            _append(content.requests, task.identity.request, task.name)
            if task.kept and task.acceptance:
                _append(content.accepted, task.name, task.acceptance)

    def save(self, keep_checkpoints: bool, *, for_others: bool, is_whole: bool = False) -> None:
        """`for_others`: other processes will run them. `is_whole`: the plan has no more tasks."""
        files: dict[int, str] = {}  # by the learner's id
        stored = dict(enumerate(self.stored))
        for earlier in self.stored:
            earlier.current &= not is_whole
        for name, task in self._entered.items():
            number, learner, trial = self._numbers[name], task.learner, task.trial
            if for_others and not task.outcome and id(learner) not in files:
                files[id(learner)] = store_learner(learner, self.folder / TASKS)
            stored[number] = StoredTask(
                name=name,
                title=task.title,
                learner=files.get(
                    id(learner), stored[number].learner if number in stored else None
                ),
                phases=trial.order.phases,
                dataset=trial.order.dataset,
                seed=trial.seed,
                split=trial.split,
                key=task.identity.key,
                keep_checkpoints=keep_checkpoints,
            )
        self.stored = [stored[number] for number in range(len(stored))]
        if is_cut_off(path := self.folder / JOURNAL):
            set_aside(path)
        write_json(path, header("journal") | self._content.model_dump(mode="json"))
        StoredTask.write(self.folder, self.stored)

    def collect(self, task: Task, *, ended: bool = False) -> None:
        """Give the task its outcome or its error, if it has one by now."""
        if not is_finished(task.folder):
            absent = f"No result is in {task.folder}." if ended else None
            task.error = stored_error(task.folder) or absent
        elif error := disagreement(task.folder, self._known):
            task.error = error
        else:
            task.outcome = Outcome.load(task.folder)

    def tell_reused(self) -> None:
        if count := self.reused:
            log.warning("Reusing %d finished run%s in %s.", count, "s" * (count > 1), self.folder)

    def announce(self, tasks: Sequence[Task], *, in_rounds: bool = False) -> None:
        """Say, once, which runs an edit repeats, and which old ones stand in.

        `in_rounds`: later tasks are not known yet, so all finished runs of the old code count.
        """
        notices = Counter[str]()
        for task in tasks:
            if task.repeats:
                notice = (
                    f"{task.repeats} changed, so {{runs}} will be repeated. --keep-results accepts "
                    "the old results."
                )
                if in_rounds:
                    notices[notice] = notices[notice] or self._put_aside(task)
                else:
                    notices[notice] += 1
            if task.kept:
                notices[f"Keeping {{runs}} from before the change of {task.kept}."] += 1
            if task.outdated:
                notices[
                    f"Keeping {{runs}}, outdated: {task.outdated}. --retrain repeats them."
                ] += 1
        for notice, count in notices.items():
            if notice not in self._told:
                log.warning(
                    "%s", notice.replace("{runs}", f"{count} finished run{'s' * (count > 1)}")
                )
        self._told |= notices.keys()

    def _earlier(self, new: Task) -> Iterator[Task]:
        """The runs of this request, newest first."""
        content, identity, runs = self._content, new.identity, self.folder / "runs"
        own = list(takewhile(lambda name: (runs / name).is_dir(), numbered(new.name)))
        released = legacy.study_runs(identity)
        names = [*content.requests.get(identity.request, [])[::-1], *own[::-1], *released]
        for name in dict.fromkeys(names):
            key = content.runs.get(name)
            basis = content.bases[key] if key else new.basis if name in own else released.get(name)
            if (runs / name).is_dir() and basis and basis.data == identity.data:
                yield replace(new, name=name, basis=basis)

    def _put_aside(self, new: Task) -> int:
        """The finished runs of the version of this learner that `new` replaces."""
        old = next(task for task in self._earlier(new) if is_finished(task.folder))
        runs, bases = self._content.runs, self._content.bases

        def version(basis: Basis, name: str) -> object:
            changes = new.learner.changed_inputs(self.folder / "runs" / name, self._known)
            reads = Reads.find(self.folder / "runs" / name)
            seen = reads and {n: s for n, _, s in reads.inputs(Path(reads.base)) if n in changes}
            return basis.method, basis.settings, basis.code, seen

        wanted = version(old.basis, old.name)
        return sum(
            is_finished(self.folder / "runs" / name) and version(bases[key], name) == wanted
            for name, key in runs.items()
        )


def _append(lists: dict[str, list[str]], key: str, item: str) -> None:
    if item not in lists.setdefault(key, []):
        lists[key].append(item)
