"""One run of a study, as it is handed to a worker."""

import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..cil.result import RunResult
from ..cil.run import Run
from ..errors import InputError
from ..files import write_text
from ..hashing import digest
from ..orders.order import Order


def run_name(run: Run) -> str:
    """It changes with anything that changes the result, so a stale run is never found."""
    return f"{run.default_folder.name.rpartition('-')[0]}-{digest(run.identity)[:12]}"


@dataclass(frozen=True)
class Task:
    name: str
    title: str
    study: Path  # the study's folder, absolute
    order: Order
    options: Mapping[str, Any]  # for Run.prepare
    modules: Path  # where the user's own methods are

    @property
    def folder(self) -> Path:
        return self.study / "runs" / self.name

    def result(self) -> RunResult | None:
        path = self.folder / "result.json"
        return RunResult.load(path) if path.exists() else None

    def run(self, device: str) -> str | None:
        """Train, or resume. A failure is returned as one line, so that other runs go on."""
        trace = self.study / "errors" / f"{self.name}.txt"
        if str(self.modules) not in sys.path:
            sys.path.append(str(self.modules))
        try:
            run = Run.prepare(self.order, device=device, **self.options)
            if run_name(run) != self.name:
                return "Its recipe, data or code is not what the study saw when it began."
            run.execute(self.folder, self.study / "shared")
        except InputError as error:
            return str(error)
        except (Exception, SystemExit) as error:
            with suppress(InputError):
                write_text(trace, traceback.format_exc())
            cause = str(error).partition("\n")[0]
            return f"{type(error).__name__}: {cause} (traceback in errors/{trace.name})"
        trace.unlink(missing_ok=True)
        return None
