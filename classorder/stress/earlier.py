"""A verdict that is about to be replaced moves to earlier/N, where `report` still reads it."""

from itertools import count
from pathlib import Path

from ..progress import log
from ..results.record import RECORD, RESULTS, Record
from .record import StressRecord


def set_verdict_aside(folder: Path, stress: StressRecord) -> None:
    record = Record.find(folder)
    if not (record and any(found.verdict for found in record.confirmed or [])):
        return
    aside = next(path for n in count(1) if not (path := folder / "earlier" / str(n)).exists())
    for run in record.runs:
        run.folder = f"../../{run.folder}"
    record.save(aside)
    for name in [RESULTS, "report.html", *(entry.file for entry in record.orders)]:
        if (path := folder / name).exists() and path.resolve().is_relative_to(folder):
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            path.rename(aside / name)
    stress.learners = []
    stress.save(folder)
    (folder / RECORD).unlink()
    log.warning("The results that %s held are now in %s.", folder.name, aside)
