"""stress.json: what a stress test must remember to go on where it stopped, and for `predict`."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from ...files import header, read_model, write_json
from ...orders.order import Order
from ...results.record import STRESS_RECORD


class Choice(BaseModel):
    """An order that the search chose."""

    model_config = ConfigDict(allow_inf_nan=False)

    aim: str  # shuffle, worst or best
    phases: list[list[str]]
    predicted: float | None = None
    optimal: bool = False  # proved on the search's split
    identical: bool = False  # proved: every other order has the same value

    @classmethod
    def of(cls, order: Order, aim: str, predicted: float | None = None, **proved: bool) -> Self:
        phases = [list(phase) for phase in order.phases]
        return cls(aim=aim, phases=phases, predicted=predicted, **proved)


class Look(BaseModel):
    """One verdict that has been given."""

    question: str
    learner: str
    runs: list[str]  # the names of those on the worst and the best order


class FittedRun(BaseModel):
    folders: list[str] = Field(min_length=1, max_length=2)  # the learner's, and its baseline's
    shuffle: bool


class Tested(BaseModel):
    """A learner of the last command, and the runs that its model is made from."""

    method: str
    baseline: str | None = None
    measure: str
    fitted: list[FittedRun] = []
    shuffles: list[FittedRun] = []  # on the test split, and not fitted
    distances: str | None = None  # the file of the class similarity that the model borrowed


class StressRecord(BaseModel):
    # By a hash of all that the search knew when it chose. Choosing again on another machine might
    # round differently, and train other orders.
    choices: dict[str, list[Choice]] = {}
    looks: list[Look] = []
    learners: list[Tested] = []

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        path = folder / STRESS_RECORD
        return read_model(path, cls, "stress") if path.exists() else None

    def save(self, folder: Path) -> None:
        write_json(folder / STRESS_RECORD, header("stress") | self.model_dump(mode="json"))

    def chosen(self, key: str, choose: Callable[[], list[Choice]]) -> list[Choice]:
        if key not in self.choices:
            self.choices[key] = choose()
        return self.choices[key]

    def number(self, look: Look) -> int:
        """Which look at its question this is, from 1. Seeing the same runs again is no new look.

        An edited learner starts afresh, unless its earlier runs were kept and count again.
        """
        related = [
            earlier.runs
            for earlier in self.looks
            if earlier.question == look.question
            and (earlier.learner == look.learner or set(earlier.runs) & set(look.runs))
        ]
        if look.runs not in related:
            self.looks.append(look)
            related.append(look.runs)
        return related.index(look.runs) + 1
