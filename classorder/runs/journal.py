"""journal.json: which run answered which request, so that a changed answer can be explained.

A run's folder is named by its identity, which is enough never to take a stale run for a new one.
The journal finds the runs that an edit of the user's, or a change of ours, has left behind.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ..errors import invalid, some
from ..files import check_header, header, read_json, set_aside, write_json
from ..hashing import digest
from ..learners.claim import is_cut_off
from ..learners.identity import Basis
from ..learners.learner import Learner, Trial
from ..learners.outcome import Outcome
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
        self.read()

    def read(self) -> None:
        path, self._content = self.folder / JOURNAL, _Content()
        if path.exists() and not is_cut_off(path):
            content = read_json(path)
            if isinstance(content, dict):
                check_header(path, content, "journal")
            try:
                self._content = _Content.model_validate(content)
            except ValidationError as error:
                raise invalid(path, error) from error

    def job(self, learner: Learner, trial: Trial, title: str) -> Job:
        """The run that answers this request: a finished one, if any may. Nothing is written."""
        identity = learner.identity(trial)
        name, now = identity.folder_name(identity.key[:12]), identity.basis
        new = Job(name, title, self.folder, learner, trial, identity, now)
        if new.finished:
            return new
        usable = []
        for job in self._earlier(new):
            finished, edits = job.finished, now.edits_since(job.basis)
            outdated = learner.outdated(job.basis, now, job.folder)
            accepted = self.keep_results or digest(now.code) in self._content.accepted.get(
                job.name, ()
            )
            if edits and not (finished and accepted):
                new = replace(new, repeats=new.repeats or job.basis) if finished else new
            elif not outdated or (finished and not self.retrain):
                usable.append(replace(job, outdated=outdated, kept=some(edits) or None))
        return min(usable, key=lambda job: (bool(job.kept), bool(job.outdated)), default=new)

    def outcome(self, job: Job) -> Outcome | None:
        return job.outcome()

    def begin(self, jobs: Sequence[Job], *, in_rounds: bool = False) -> None:
        """Record these jobs before they run, and announce them."""
        self.announce(jobs, in_rounds=in_rounds)
        content = self._content
        for job in jobs:
            content.runs[job.name] = key = job.basis.key[:12]
            content.bases[key] = job.basis
            _append(content.requests, job.identity.request, job.name)
            if job.kept:
                _append(content.accepted, job.name, digest(job.identity.code))
        if is_cut_off(self.folder / JOURNAL):
            set_aside(self.folder / JOURNAL)
        write_json(self.folder / JOURNAL, header("journal") | content.model_dump(mode="json"))

    def announce(self, jobs: Sequence[Job], *, in_rounds: bool = False) -> None:
        """Say, once, which runs an edit repeats, and which old ones stand in.

        `in_rounds`: later jobs are not known yet, so all finished runs of the old code count.
        """
        notices = Counter[str]()
        for job in jobs:
            if old := job.repeats:
                notice = (
                    f"{some(job.identity.edits_since(old))} changed, so {{runs}} will be repeated. "
                    "--keep-results accepts the old results."
                )
                if in_rounds:
                    notices[notice] = notices[notice] or self._finished_with(old)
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
        """The other runs of this request, newest first."""
        content, identity = self._content, new.identity
        names = content.requests.get(identity.request, [])[::-1]
        if identity.released:
            names.append(identity.folder_name(identity.released.key[:12]))
        for name in dict.fromkeys(names):
            if name != new.name and (self.folder / "runs" / name).is_dir():
                key = content.runs.get(name)
                basis = content.bases[key] if key else identity.released_basis
                if basis.data == identity.data:
                    yield replace(new, name=name, basis=basis)

    def _finished_with(self, old: Basis) -> int:
        runs, bases = self._content.runs, self._content.bases
        return sum(
            (self.folder / "runs" / name / "result.json").exists()
            for name, key in runs.items()
            if (bases[key].method, bases[key].code) == (old.method, old.code)
        )


def _append(lists: dict[str, list[str]], key: str, item: str) -> None:
    if item not in lists.setdefault(key, []):
        lists[key].append(item)
