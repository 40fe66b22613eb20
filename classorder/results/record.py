"""study.json: what a study's folder holds, for the report and for the next `classorder study`."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from ..files import header, read_model, write_json
from ..hashing import file_sha256
from ..learners import legacy
from .verdict import Confirmed

RECORD = "study.json"
RESULTS = "results.csv"
STRESS_RECORD = "stress.json"


class Published(BaseModel):
    """A paper's figures, by protocol, then method or score, then family."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    source: str
    note: str = ""
    measure: Literal["final_accuracy", "average_accuracy"] = "final_accuracy"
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
    failed_searches: dict[str, str] = {}  # why, by the learner's label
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
            legacy.mend_verdict(found, [folder / run.folder for run in own])
        return record

    def save(self, folder: Path) -> None:
        write_json(folder / RECORD, header("study") | self.model_dump(mode="json"))

    def wrote(self, results: Path) -> bool:
        return file_sha256(results) in self.results_sha256
