"""The one seam between studies or stress tests, and whatever learns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..datasets.dataset import Dataset, SplitName
from ..errors import some
from ..orders.order import Order
from .identity import Basis, Identity
from .reads import Input


@dataclass(frozen=True)
class Trial:
    """All that differs between two runs of one learner."""

    order: Order
    seed: int
    split: SplitName = "test"


class Learner(ABC):
    """It is pickled for workers, so it holds names and settings, and loads its data itself.

    What it has loaded or hashed belongs in a `cached_property`. A copy drops those, so each run
    looks at the data and the code as they are then.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    @property
    def has_val(self) -> bool:
        """False if a trial on `val` is really measured on the test split."""
        return True

    @abstractmethod
    def identity(self, trial: Trial) -> Identity:
        """What names the run. Raises InputError if it cannot be done, and trains nothing."""

    @abstractmethod
    def run(self, trial: Trial, folder: Path, device: str, shared: Path | None) -> None:
        """Do the run, or resume it, and leave in `folder` what `Outcome.load` reads.

        The caller holds the folder. `shared` is for work that several runs have in common.
        """

    def rehearse(self, trial: Trial, device: str, shared: Path) -> float | None:
        """The run's seconds as measured in a short rehearsal, or None if they cannot be told."""
        return None

    def describe(self, label: str) -> None:  # noqa: B027
        """Log what the user should know before the runs begin."""

    def data(self) -> Dataset | None:
        """With the test split. None where the learner reads its own."""
        return None

    def check_can_start(self) -> None:  # noqa: B027
        """Refuse what only a new run needs, so that finished ones still open."""

    def code_as_in(self, earlier: Basis, now: Basis) -> dict[str, str]:
        """The hashes of the user's code now, by the rule that an earlier run was stored under."""
        return now.code

    def changed_inputs(self, folder: Path, known: dict[Input, str]) -> dict[str, str]:
        """What the run in `folder` read and is different now, each with its present state."""
        return {}

    def outdated(self, earlier: Basis, now: Basis, folder: Path) -> str | None:
        """Why a change of ours makes the run in `folder` another than the same request is now."""
        if earlier.revision != now.revision:
            return f"classorder's {now.method} has been corrected since"
        if (keys := now.settings_since(earlier)) and not now.edits_since(earlier):
            return f"classorder's recipe or default has another {some(keys)} now"
        return None
