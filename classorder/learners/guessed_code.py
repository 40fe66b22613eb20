"""The rule of release 0.2, which guessed a program's files. Its runs still stand by it."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..hashing import file_sha256
from .reads import code_paths, files_below, is_tool


def of_command(
    arguments: Sequence[str], cwd: Path, code: Sequence[str], base: Path
) -> dict[str, str]:
    """`code`; or the arguments that are files, and the Python files beside and below them."""
    if code:
        return hashes(_expanded(code_paths(code, base)), base)
    program, *rest = arguments
    paths = [cwd / word for text in rest for word in {text, text.partition("=")[2]}]
    if (not shutil.which(program) or os.sep in program) and not is_tool(cwd / program):
        paths.append(cwd / program)
    files = [path for path in paths if os.path.isfile(path)]
    return hashes([*files, *(f for file in files for f in files_below(file.parent, ".py"))], base)


def hashes(paths: Iterable[Path | str], base: Path) -> dict[str, str]:
    found = {Path(os.path.relpath(p, base)).as_posix(): Path(p) for p in paths if os.path.isfile(p)}
    return {name: file_sha256(found[name])[:16] for name in sorted(found)}


def _expanded(paths: Iterable[Path]) -> Iterator[Path | str]:
    for path in paths:
        yield from [path] if path.is_file() else files_below(path)
