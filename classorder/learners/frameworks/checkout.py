"""A framework runs in a copy of its checkout's code, so nothing is written into the original."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ...errors import InputError
from ..reads import code_paths, files_below

LAUNCHERS = Path(__file__).with_name("launchers")
PACKAGE = "classorder_launchers"  # their name inside the copy
_MAMMOTH_FILES = (("datasets/configs", ".yaml"), ("models/config", ".yaml"), ("models", ".txt.gz"))


def code_files(checkout: Path, further: Sequence[str]) -> list[Path]:
    files = list(files_below(checkout, ".py"))
    for folder, suffix in _MAMMOTH_FILES:
        files += files_below(checkout / folder, suffix)
    for name in further:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"code: {name} must be a path inside the checkout, from its top.")
    for path in code_paths(further, checkout):
        files += [str(path)] if path.is_file() else files_below(path)
    return sorted(filter(Path.is_file, set(map(Path, files))))


@contextmanager
def copied(checkout: Path, files: Iterable[Path], copy: Path) -> Iterator[None]:
    """Afterwards `copy` holds only what the framework wrote, such as its logs."""
    shutil.rmtree(copy, ignore_errors=True)
    sources = {copy / file.relative_to(checkout): file for file in files}
    sources |= {copy / PACKAGE / file.name: file for file in LAUNCHERS.glob("*.py")}
    try:
        for target, source in sources.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        yield
    finally:
        for target in sources:
            target.unlink(missing_ok=True)
        for compiled in list(copy.rglob("__pycache__")):
            shutil.rmtree(compiled)
        for folder in sorted(copy.rglob("*/"), reverse=True):
            with suppress(OSError):  # it is not empty
                folder.rmdir()
