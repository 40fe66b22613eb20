"""The manifests that come with the package."""

import json
from functools import cache
from importlib.resources import files

from .manifest import Manifest, parse_manifest

_FOLDER = files("classorder.manifests")


@cache
def builtin_names() -> tuple[str, ...]:
    names = (file.name for file in _FOLDER.iterdir())
    return tuple(sorted(name.removesuffix(".json") for name in names if name.endswith(".json")))


@cache
def builtin_manifest(name: str) -> Manifest:
    return parse_manifest(json.loads((_FOLDER / f"{name}.json").read_bytes()), name)
