"""A model's files, in a folder or a Hugging Face repository."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...files import read_json

WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class ModelFiles:
    place: Path | str  # a folder, or a repository's name

    def find(self, filename: str) -> Path | None:
        if isinstance(self.place, str):
            return _from_hub(self.place, filename)
        return self.place / filename if (self.place / filename).is_file() else None

    def json(self, filename: str) -> dict[str, Any]:
        path = self.find(filename)
        if path is None or not isinstance(content := read_json(path), dict):
            raise InputError(
                f"{self.place}: has no {filename} that describes a vision model. Name a model as "
                "timm or transformers saves it, with its image processor."
            )
        return content

    def weights(self, filename: str = WEIGHTS) -> list[Path]:
        """One file, or the shards that its index lists."""
        if whole := self.find(filename):
            return [whole]
        if self.find(index := f"{filename}.index.json"):
            names = sorted(set(map(str, self.json(index).get("weight_map", {}).values())))
            shards = [self.find(name) for name in names if name.endswith(".safetensors")]
            if names and len(found := list(filter(None, shards))) == len(names):
                return found
        raise InputError(
            f"{self.place}: has no {filename}. Pickled weights (.bin, .pt, .pth) can run code, so "
            "they are never loaded. Save the model as safetensors in a folder, and name that."
        )


def _from_hub(repository: str, filename: str) -> Path | None:
    try:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
    except ImportError as error:
        raise InputError(
            f"{repository} is on Hugging Face. Run: pip install 'classorder[transformers]'"
        ) from error
    try:
        # A copy on this machine comes first, so that an upload never changes a study under way.
        if (known := try_to_load_from_cache(repository, filename)) is not None:
            return Path(known) if isinstance(known, str) else None
        return Path(hf_hub_download(repository, filename))
    except Exception as error:  # the hub client's errors share no base class
        offline = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not offline:
            return None
        raise InputError(
            f"{repository}: is no folder here, and its {filename} could not be fetched from "
            f"Hugging Face ({str(error).strip().partition(chr(10))[0]}). Check the name and the "
            "network; on a cluster, run once on a node that reaches huggingface.co."
        ) from error
