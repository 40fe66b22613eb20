"""One run of a study or a stress test, as it is handed to a worker."""

import copy
import errno
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import DiskFullError, InputError, some
from ..files import unwritable, write_text
from ..hashing import digest
from ..learners.claim import claimed, is_finished
from ..learners.identity import Basis, Identity
from ..learners.learner import Learner, Trial
from ..learners.outcome import Outcome
from ..learners.reads import Reads


@dataclass(frozen=True, eq=False)
class Job:
    name: str  # of its folder under runs/
    title: str
    home: Path  # the study's folder, absolute
    learner: Learner
    trial: Trial
    identity: Identity  # of what is asked for now
    basis: Basis  # of the run in its folder, which may be an older one
    outdated: str | None = None  # why a change of ours outdates that finished run
    kept: str | None = None  # the files that were edited after it, which the user has accepted
    acceptance: str | None = None  # a hash of what those files are now
    repeats: str | None = None  # the files whose edit has put a finished run aside

    @property
    def folder(self) -> Path:
        return self.home / "runs" / self.name

    @property
    def finished(self) -> bool:
        return is_finished(self.folder)

    @property
    def method_key(self) -> str:
        """Equal for runs that may be pooled under one label."""
        key = (self.basis if self.outdated else self.identity.basis).key
        if reads := Reads.find(self.folder):
            return digest([key, reads.states])[:12]
        return (self.basis.key if self.basis.code and not self.identity.code else key)[:12]

    @property
    def released_method_key(self) -> str | None:
        """That key in release 0.1, if the run is one that it would have made too."""
        released = self.identity.released
        return (
            released.method_key if released and self.basis == self.identity.released_basis else None
        )

    def outcome(self) -> Outcome | None:
        return Outcome.load(self.folder) if self.finished else None

    def drop_checkpoints(self) -> None:
        for path in self.folder.glob("phase-*.pt"):
            path.unlink()

    def run(self, device: str) -> str | None:
        """Run, or resume. A failure is returned, so that others go on; a full disk is raised."""
        trace = self.home / "errors" / f"{self.name}.txt"
        try:
            learner = copy.copy(self.learner)
            identity = learner.identity(self.trial)
            if identity.key != self.identity.key:
                edits = identity.edits_since(self.identity)
                changed = f"The code in {some(edits)}" if edits else "Its recipe or data"
                return f"{changed} is not what the study saw when it began. Run the command again."
            with claimed(self.folder, learner, identity, named=True):
                if not self.finished:
                    learner.run(self.trial, self.folder, device, self.home / "shared")
        except DiskFullError:
            raise
        except InputError as error:
            return str(error)
        except (Exception, SystemExit) as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise unwritable(self.folder, error) from error
            with suppress(InputError):
                write_text(trace, traceback.format_exc())
            cause = str(error).partition("\n")[0]
            return f"{type(error).__name__}: {cause} (traceback in errors/{trace.name})"
        trace.unlink(missing_ok=True)
        return None
