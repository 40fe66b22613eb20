"""From what a user types after --dataset to a reference and a manifest. No image is opened."""

import os
from pathlib import Path

from ..errors import InputError, suggest
from ..files import PathLike
from .dataset import Dataset, DatasetRef
from .manifest import Manifest, builtin_manifest, builtin_names


def builtin_datasets() -> dict[str, str]:
    """Each built-in name, with a line that describes it."""
    return {name: builtin_manifest(name).description for name in builtin_names()}


def is_builtin(ref: DatasetRef) -> bool:
    return ref.name in builtin_names()


def resolve(dataset: PathLike | DatasetRef | Dataset, root: PathLike | None = None) -> DatasetRef:
    """A reference that holds in any folder. `root`, if given, replaces a reference's own.

    Text is a built-in name before it is a path: write ./digits for a folder of that name.
    Arrays and torch Datasets are copied into the cache.
    """
    absolute_root = None if root is None else str(_absolute(root))
    if isinstance(dataset, Dataset):
        dataset = dataset.ref
    if not isinstance(dataset, str | os.PathLike | DatasetRef):
        from .from_torch import from_python

        dataset = from_python(dataset)
    if isinstance(dataset, DatasetRef):
        return DatasetRef(name=dataset.name, root=absolute_root or dataset.root)
    if isinstance(dataset, str) and dataset in builtin_names():
        return DatasetRef(name=dataset, root=absolute_root)
    if str(dataset) and os.path.exists(os.path.expanduser(dataset)):  # noqa: PTH110, PTH111
        return DatasetRef(name=str(_absolute(dataset)), root=absolute_root)
    for name in builtin_names():
        if name.replace("-", "") == str(dataset).lower().replace("-", "").replace("_", ""):
            return DatasetRef(name=name, root=absolute_root)
    raise InputError(
        f"{dataset}: is neither a built-in data set nor a file or folder."
        f"{suggest(str(dataset), builtin_names())} See 'classorder list datasets'."
    )


def load_manifest(
    dataset: PathLike | DatasetRef | Dataset, root: PathLike | None = None
) -> Manifest:
    """The manifest of a built-in name, manifest file, class list, folder, CSV or .npz file."""
    ref = resolve(dataset, root)
    if is_builtin(ref):
        return builtin_manifest(ref.name)
    from .own.opening import open_own

    return open_own(ref).manifest


def _absolute(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()
