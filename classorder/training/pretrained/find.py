"""From a backbone's name to the model: the one way in, for proxies, learners and training."""

from functools import lru_cache
from pathlib import Path

from ...errors import InputError
from .base import ModelFiles, Pretrained
from .from_timm import TimmModel
from .from_transformers import TransformersModel

PRETRAINED = "pretrained:"


def find_pretrained(name: str) -> Pretrained:
    """`name` is a local folder, a Hugging Face repository (OWNER/NAME) or a timm name."""
    name = name.strip().removeprefix(PRETRAINED)
    folder = Path(name).expanduser()
    is_path = name.startswith((".", "~")) or folder.is_absolute()
    if is_path or (folder / "config.json").is_file() or ("/" in name and folder.exists()):
        if not folder.is_dir():
            raise InputError(f"{name}: is not a folder. Name the one that holds config.json.")
        files = sorted(file for file in folder.iterdir() if file.is_file())
        stamps = tuple((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)
        return _saved(folder.resolve(), stamps)
    for prefix in ("hf-hub:", "hf_hub:", "https://huggingface.co/"):
        name = name.removeprefix(prefix)
    return _saved(name.rstrip("/")) if "/" in name else _named(name)


def located(name: str, folder: Path) -> str:
    """The name as it was meant in a file that lies in `folder`."""
    prefix = PRETRAINED * name.startswith(PRETRAINED)
    path = folder / Path(name.removeprefix(prefix)).expanduser()
    return f"{prefix}{path.resolve()}" if (path / "config.json").is_file() else name


# Remembered, because a study asks for every run and a fingerprint reads all the weights.
_named = lru_cache(TimmModel.named)


@lru_cache
def _saved(place: Path | str, stamps: object = None) -> Pretrained:
    """`stamps` changes with a folder's files, so that an edited folder is read again."""
    files = ModelFiles(place)
    content = files.json("config.json")
    if "architecture" in content:
        return TimmModel.saved(files, content)
    if "model_type" in content:
        return TransformersModel(files, content)
    raise InputError(f"{place}: its config.json is neither timm's nor that of transformers.")
