"""logs.json: the logged runs that a study took with --from, and which of its methods they are."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from ...files import header, read_json, read_model, write_json
from ...learners.frameworks.known import as_launched
from ...logs.search import launched_start
from ...logs.start import Start
from .logged import StudyMethod

LOGS = "logs.json"


class StudyLogs(BaseModel):
    starts: list[Start] = []  # copies, so the folder can move
    methods: list[StudyMethod] = []  # as the study states them

    @classmethod
    def find(cls, folder: Path) -> Self:
        return read_model(folder / LOGS, cls, "logs") if (folder / LOGS).exists() else cls()

    def save(self, folder: Path) -> None:
        if self.starts:
            write_json(folder / LOGS, header("logs") | self.model_dump(mode="json"))
        else:
            (folder / LOGS).unlink(missing_ok=True)


def as_they_ran(stated: Iterable[StudyMethod], finished: Mapping[str, Path]) -> list[StudyMethod]:
    """With the settings that a `finished` run of each logged, which has the defaults too."""
    methods = {method.label: method for method in stated}
    for label, folder in finished.items():
        if (folder / "out/job.json").exists() and (start := launched_start(folder)):
            job = read_json(folder / "out/job.json")
            methods[label] = StudyMethod(
                label=label,
                framework=start.framework,
                classifier=job["classifier"] if start.framework in ("pycil", "pilot") else "",
                settings=as_launched(start.settings, job.get("given", ()), job.get("image_size")),
                is_whole=True,
            )
    return list(methods.values())
