"""A run's folder: what it holds."""

from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import check_header, read_json


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.identity = path / "run.json"
        self.result = path / "result.json"

    def checkpoint(self, phase: int) -> Path:
        return self.path / f"phase-{phase}.pt"

    def progress(self, phase: int) -> Path:
        return self.path / f"progress-{phase}.pt"

    def read_identity(self) -> dict[str, Any]:
        content = read_json(self.identity)
        if not isinstance(content, dict):
            raise InputError(f"{self.identity}: does not describe a run.")
        check_header(self.identity, content, "run")
        return content
