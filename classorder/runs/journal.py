"""journal.json: which run answered which request, so that a changed answer can be explained.

A run's folder is named by its identity, and holds what it read. The journal finds the runs that
an edit of the user's, or a change of ours, has left behind.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from pydantic import BaseModel

from ..errors import some
from ..files import header, read_model, set_aside, write_json
from ..hashing import digest
from ..learners.claim import is_cut_off, is_finished
from ..learners.identity import Basis, numbered
from ..learners.learner import Learner, Trial
from ..learners.outcome import Outcome
from ..learners.reads import UNSTEADY, Input, Reads
from ..progress import log
from .job import Job

JOURNAL = "journal.json"


class _Content(BaseModel):
    bases: dict[str, Basis] = {}  # by key
    runs: dict[str, str] = {}  # a run's folder -> the key of its basis
    requests: dict[str, list[str]] = {}  # -> the folders that have answered it, oldest first
    accepted: dict[str, list[str]] = {}  # a run's folder -> later code that it stands for


class Journal:
    def __init__(self, folder: Path, *, keep_results: bool = False, retrain: bool = False) -> None:
        self.folder, self.keep_results, self.retrain = folder.resolve(), keep_results, retrain
        self._told: set[object] = set()
        # Each input as this command first met it, so that all the runs that it reports agree.
        self._known: dict[Input, str] = {}
        self._reused: set[str] = set()
        self._begun: set[str] = set()
        self.read()

    def read(self) -> None:
        self._reused.clear()
        path = self.folder / JOURNAL
        is_sound = path.exists() and not is_cut_off(path)
        self._content = read_model(path, _Content, "journal") if is_sound else _Content()

    def job(self, learner: Learner, trial: Trial, title: str) -> Job:
        """The run that answers this request: a finished one, if any may. Nothing is written."""
        identity = learner.identity(trial)
        name, now = identity.folder_name(identity.key[:12]), identity.basis
        new = Job(name, title, self.folder, learner, trial, identity, now)
        usable, repeats = [], None
        for job in self._earlier(new):
            code = learner.code_as_in(job.basis, now)
            edits = now.model_copy(update={"code": code}).edits_since(job.basis)
            outdated = learner.outdated(job.basis, now, job.folder)
            if not job.finished:
                if not (edits or outdated):
                    usable.append(replace(job, basis=now))
                continue
            changes = learner.changed_inputs(job.folder, self._known)
            acceptance = digest([code, changes] if changes else code)
            accepted = self.keep_results or acceptance in self._content.accepted.get(job.name, ())
            if (edited := some([*edits, *changes]) or None) and not accepted:
                repeats = repeats or edited
            elif not (outdated and self.retrain):
                usable.append(replace(job, outdated=outdated, kept=edited, acceptance=acceptance))
        free = (one for one in numbered(name) if not replace(new, name=one).finished)
        usable.append(replace(new, name=next(free)))
        job = min(usable, key=lambda job: (not job.finished, bool(job.kept), bool(job.outdated)))
        if not job.finished:
            learner.check_can_start()
            return replace(job, repeats=repeats)
        if job.name not in self._begun:
            self._reused.add(job.name)
        return job

    def outcome(self, job: Job) -> Outcome | None:
        return job.outcome()

    def disagreement(self, job: Job) -> str | None:
        """Of a run that has just ended: why it cannot stand beside this command's other runs."""
        if reads := Reads.find(job.folder):
            for name, place, state in reads.inputs(Path(reads.base)):
                if state == UNSTEADY or self._known.setdefault(place, state) != state:
                    return (
                        f"{name!r} changed while the runs were going on, so they would not be of "
                        "one learner. Run the command again: it repeats those that are older."
                    )
        return None

    def tell_reused(self) -> None:
        if count := len(self._reused):
            log.warning("Reusing %d finished run%s in %s.", count, "s" * (count > 1), self.folder)

    def begin(self, jobs: Sequence[Job], *, in_rounds: bool = False) -> None:
        """Record these jobs before they run, and announce them."""
        self.announce(jobs, in_rounds=in_rounds)
        self._begun |= {job.name for job in jobs}
        content = self._content
        for job in jobs:
            content.runs[job.name] = key = job.basis.key[:12]
            content.bases[key] = job.basis
            _append(content.requests, job.identity.request, job.name)
            if job.kept and job.acceptance:
                _append(content.accepted, job.name, job.acceptance)
        if is_cut_off(self.folder / JOURNAL):
            set_aside(self.folder / JOURNAL)
        write_json(self.folder / JOURNAL, header("journal") | content.model_dump(mode="json"))

    def announce(self, jobs: Sequence[Job], *, in_rounds: bool = False) -> None:
        """Say, once, which runs an edit repeats, and which old ones stand in.

        `in_rounds`: later jobs are not known yet, so all finished runs of the old code count.
        """
        notices = Counter[str]()
        for job in jobs:
            if job.repeats:
                notice = (
                    f"{job.repeats} changed, so {{runs}} will be repeated. --keep-results accepts "
                    "the old results."
                )
                if in_rounds:
                    notices[notice] = notices[notice] or self._put_aside(job)
                else:
                    notices[notice] += 1
            if job.kept:
                notices[f"Keeping {{runs}} from before the change of {job.kept}."] += 1
            if job.outdated:
                notices[f"Keeping {{runs}}, outdated: {job.outdated}. --retrain repeats them."] += 1
        for notice, count in notices.items():
            if notice not in self._told:
                log.warning(
                    "%s", notice.replace("{runs}", f"{count} finished run{'s' * (count > 1)}")
                )
        self._told |= notices.keys()

    def _earlier(self, new: Job) -> Iterator[Job]:
        """The runs of this request, newest first."""
        content, identity, runs = self._content, new.identity, self.folder / "runs"
        own = list(takewhile(lambda name: (runs / name).is_dir(), numbered(new.name)))
        names = [*content.requests.get(identity.request, [])[::-1], *own[::-1]]
        if identity.released:
            names.append(identity.folder_name(identity.released.key[:12]))
        for name in dict.fromkeys(names):
            if (runs / name).is_dir():
                key = content.runs.get(name)
                basis = content.bases[key] if key else new.basis if name in own else None
                if (basis := basis or identity.released_basis).data == identity.data:
                    yield replace(new, name=name, basis=basis)

    def _put_aside(self, new: Job) -> int:
        """The finished runs of the version of this learner that `new` replaces."""
        old = next(job for job in self._earlier(new) if job.finished)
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
