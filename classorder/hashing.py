"""Hashes that name stored work. Stored names depend on them, so they never change."""

import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path


def digest(value: object) -> str:
    """A hash of nested tensors and plain values."""
    summary = hashlib.sha256()
    torch = sys.modules.get("torch")  # without it there are no tensors, and it is slow to import

    def add(part: object) -> None:
        if torch and isinstance(part, torch.Tensor):
            summary.update(repr((part.shape, part.dtype)).encode())
            summary.update(part.detach().cpu().flatten().view(torch.uint8).numpy().tobytes())
        elif isinstance(part, Mapping):
            add(list(part.items()))
        elif isinstance(part, list | tuple):
            summary.update(f"[{len(part)}".encode())
            for item in part:
                add(item)
        else:
            summary.update(f"{part!r},".encode())

    add(value)
    return summary.hexdigest()[:32]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
