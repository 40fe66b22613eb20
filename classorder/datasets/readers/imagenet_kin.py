"""ImageNet-R and Tiny ImageNet. Their folders have ImageNet's names, and must not be confused."""

from pathlib import Path

from ..builtin import builtin_manifest
from ..manifest import Manifest
from ..own import folders
from ..source import Source


def renditions(folder: Path, manifest: Manifest) -> Source | None:
    """In train/ and test/, as incremental learning uses it; or as published, with no split."""
    if _holds_only("imagenet-r", folder):
        return folders.source(folder, manifest)
    return _split("imagenet-r", folder, manifest)


def tiny(folder: Path, manifest: Manifest) -> Source | None:
    """Its test/ has no labels, so val/ is the test split."""
    return _split("tiny-imagenet", folder, manifest)


def _split(name: str, folder: Path, manifest: Manifest) -> Source | None:
    return folders.split_source(folder, manifest) if _holds_only(name, folder / "train") else None


def _holds_only(name: str, parent: Path) -> bool:
    present = {child.name for child in folders.subfolders(parent)} if parent.is_dir() else set()
    return bool(present) and present <= set(builtin_manifest(name).classes)
