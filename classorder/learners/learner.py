"""The one seam between studies or stress tests, and whatever learns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from ..datasets.dataset import SplitName
from ..orders.order import Order
from .identity import Identity


@dataclass(frozen=True)
class Trial:
    """All that differs between two runs of one learner."""

    order: Order
    seed: int
    split: SplitName = "test"


class Learner(ABC):
    """It is pickled for workers, so it holds names and settings, and loads its data itself."""

    @property
    def has_val(self) -> bool:
        """False if a trial on `val` is really measured on the test split."""
        return True

    @abstractmethod
    def identity(self, trial: Trial) -> Identity:
        """What names the run. Raises InputError if it cannot be done, and trains nothing."""

    @abstractmethod
    def run(self, trial: Trial, folder: Path, device: str, shared: Path) -> None:
        """Do the run, or resume it, and leave in `folder` what `Outcome.load` reads.

        The caller holds the folder. `shared` is for work that several runs have in common.
        """

    def rehearse(self, trial: Trial, device: str, shared: Path) -> float | None:
        """The run's seconds as measured in a short rehearsal, or None if they cannot be told."""
        return None
