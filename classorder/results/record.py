"""study.json: what a study's folder holds, for the report and for the next `classorder study`."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ..errors import invalid
from ..files import check_header, header, read_json, write_json
from ..hashing import file_sha256

RECORD = "study.json"
RESULTS = "results.csv"

Measure = Literal["final_accuracy", "average_accuracy"]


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


class Record(BaseModel):
    """Paths are relative to the study's folder, so the folder can move."""

    dataset: str
    orders: list[OrderEntry]
    runs: list[RunEntry] = []  # none in a plan
    # By label: a hash of all that decides a method's or a score's numbers.
    methods: dict[str, str] = {}
    scores: dict[str, str] = {}
    matrices: dict[str, str] = {}  # a score's label -> its file
    superclasses: dict[str, str] = {}
    titles: dict[str, str] = {}
    published: Published | None = None
    # The last two versions of results.csv that we wrote; anything else holds someone's edits.
    results_sha256: list[str] = []

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        path = folder / RECORD
        if not path.exists():
            return None
        content = read_json(path)
        if isinstance(content, dict):
            check_header(path, content, "study")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise invalid(path, error) from error

    def save(self, folder: Path) -> None:
        write_json(folder / RECORD, header("study") | self.model_dump(mode="json"))

    def wrote(self, results: Path) -> bool:
        return file_sha256(results) in self.results_sha256
