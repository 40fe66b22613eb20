"""study.json: what a study's folder holds, for the report and for the next `classorder study`."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from ..files import header, read_model, write_json
from ..hashing import file_sha256
from ..learners.outcome import PREDICTIONS

RECORD = "study.json"
RESULTS = "results.csv"
STRESS_RECORD = "stress.json"

Measure = Literal["final_accuracy", "average_accuracy"]
Verdict = Literal["matters", "reversed", "not-shown", "identical"]
Over = Literal["seeds", "test images", "seeds and test images", "shuffles"]


class Published(BaseModel):
    """A paper's figures, by protocol, then method or score, then family."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    source: str
    note: str = ""
    measure: Measure = "final_accuracy"
    # A value, or a value and its standard deviation.
    accuracy: dict[str, dict[str, dict[str, float | tuple[float, float]]]] = {}
    scores: dict[str, dict[str, dict[str, float]]] = {}


class OrderEntry(BaseModel):
    protocol: str
    family: str
    order: str
    order_id: str
    file: str


class RunEntry(BaseModel):
    protocol: str
    method: str
    order: str
    order_id: str
    seed: int
    folder: str
    error: str | None = None
    outdated: str | None = None  # why a change of ours outdates this finished run
    kept: str | None = None  # the files that changed since it ran; --keep-results accepted it

    @property
    def names(self) -> tuple[str, ...]:
        """As its row of results.csv has them."""
        return self.protocol, self.method, self.order, str(self.seed)


class Interval(BaseModel):
    mean: float
    low: float | None = None
    high: float | None = None

    def within(self, limit: tuple[float, float]) -> Self:
        """Without the values that the quantity cannot take."""
        if self.low is None or self.high is None:
            return self
        low, high = max(limit[0], self.low), min(limit[1], self.high)
        return self.model_copy(update={"low": low, "high": high})


class Lowest(BaseModel):
    """What did worst in a confirmation, where that was not the search's worst order."""

    family: str  # best, random or given
    label: str
    value: Interval
    level: float  # raised, since it was picked


class Computed(BaseModel):
    """Shuffles whose values on the test split were computed, and so are no rows of results.csv."""

    count: int
    mean: float
    lowest: float
    highest: float


class Confirmed(BaseModel):
    """What a stress test confirmed for one learner, in its measure or its gain over a baseline."""

    method: str
    baseline: str | None = None
    measure: str
    verdict: Verdict | None  # None where it is withheld
    worst: Interval | None
    best: Interval | None
    spread: Interval | None
    worst_order_id: str
    best_order_id: str
    search_runs: int
    searched_on: Literal["train", "val", "test"] = "val"
    level: float = 0.95  # of its intervals; a later look at the same question has a higher one
    over: Over | None = "seeds"  # what the spread's interval is over; None where it has none
    exact: bool = False  # the learner has no randomness
    lowest: Lowest | None = None  # only where the search failed
    computed: Computed | None = None
    outdated: bool = False  # its verdict was given by a rule that we no longer trust

    def withdraw_if_unsound(self, has_predictions: bool) -> None:
        """A record without `over` was judged on seeds alone, even where they changed nothing."""
        if "over" in self.model_fields_set or self.verdict in (None, "identical"):
            return
        spread = self.spread
        # Runs that are identical (within 0.05) give no half-width above 0.025 / (1 - level).
        moved = spread and (spread.mean - (spread.low or 0)) * (1 - self.level) > 0.025
        if self.verdict != "matters" or self.exact or has_predictions or not moved:
            self.verdict = self.worst = self.best = self.spread = None
            self.outdated = True


class Record(BaseModel):
    """Paths are relative to the study's folder, so the folder can move."""

    dataset: str
    orders: list[OrderEntry]
    runs: list[RunEntry] = []  # none in a plan
    # By label: a hash of all that decides a method's or a score's numbers.
    methods: dict[str, str] = {}
    scores: dict[str, str] = {}
    # The keys that version 0.1 gave the methods. None in a record that it wrote.
    released_methods: dict[str, str] | None = None
    matrices: dict[str, str] = {}  # a score's label -> its file
    superclasses: dict[str, str] = {}
    titles: dict[str, str] = {}
    published: Published | None = None
    confirmed: list[Confirmed] | None = None  # only in a stress test's folder
    # The last two versions of results.csv that we wrote; anything else holds someone's edits.
    results_sha256: list[str] = []

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        path = folder / RECORD
        if not path.exists():
            return None
        record = read_model(path, cls, "study")
        for found in record.confirmed or []:
            own = [run for run in record.runs if run.method in (found.method, found.baseline)]
            found.withdraw_if_unsound(any((folder / r.folder / PREDICTIONS).exists() for r in own))
        return record

    def save(self, folder: Path) -> None:
        write_json(folder / RECORD, header("study") | self.model_dump(mode="json"))

    def same_method(self, label: str, other: Self, other_label: str) -> bool:
        """Whether two records mean the same by a label, whichever version wrote each."""
        ours, theirs = self.methods[label], other.methods[other_label]
        if self.released_methods is None and other.released_methods is not None:
            return ours in (theirs, other.released_methods.get(other_label))
        if other.released_methods is None and self.released_methods is not None:
            return theirs in (ours, self.released_methods.get(label))
        return ours == theirs

    def wrote(self, results: Path) -> bool:
        return file_sha256(results) in self.results_sha256
