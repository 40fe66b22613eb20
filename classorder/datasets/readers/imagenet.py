"""ImageNet: folders with a sorted or a flat val/, Kaggle's copy, and the downsampled batches."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from tarfile import open as open_tar

from ...errors import InputError, some
from ...files import read_text
from ...tables import read_rows
from ..manifest import Manifest
from ..own import folders
from ..source import TEST, TRAIN, Sample, Source
from .annotations import as_downloaded, counted_from_one
from .pickles import batch_samples

_GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_DEVKIT = "ILSVRC2012_devkit_t12"
_BATCHES = {f"train_data_batch_{number}": TRAIN for number in range(1, 11)} | {"val_data": TEST}


def folder_source(folder: Path, manifest: Manifest) -> Source | None:
    places = (folder, folder / "Data" / "CLS-LOC", folder / "ILSVRC" / "Data" / "CLS-LOC")
    for place in places:
        train = _first(place, "train", "train_classified", "ILSVRC2012_img_train")
        if train and any(re.fullmatch(r"n\d{8}(\.tar)?", child.name) for child in train.iterdir()):
            break
    else:
        return None
    if not folders.subfolders(train):
        raise InputError(
            f"{train}: holds a .tar file a class. Unpack each into a folder of its name."
        )
    val = _first(place, "val", "val_classified", "ILSVRC2012_img_val", "validation", "test")
    if val is None:
        raise InputError(f"{place}: has no val/. Unpack ILSVRC2012_img_val.tar into it.")
    wnids = None if folders.subfolders(val) else _validation_labels(val)

    def samples() -> Iterator[Sample]:
        yield from folders.class_samples(train, manifest, TRAIN)
        if wnids is None:
            yield from folders.class_samples(val, manifest, TEST)
            return
        present = {Path(file).stem: file for file in folders.image_files(val)}
        for stem, wnid in sorted(wnids.items(), key=lambda item: item[::-1]):  # as if sorted
            yield Sample(present.get(stem, str(val / f"{stem}.JPEG")), wnid, TEST)

    return Source(place, samples)


def downsampled_source(folder: Path, manifest: Manifest) -> Source | None:
    """Ten training batches and one of validation images, pickled or as .npz."""
    unzipped = re.compile(r"(imagenet\d+_)?(train|val)\w*", re.IGNORECASE)
    places = [folder, *(f for f in folders.subfolders(folder) if unzipped.fullmatch(f.name))]
    found = {
        name: [file for p in places for file in (p / name, p / f"{name}.npz") if file.is_file()]
        for name in _BATCHES
    }
    if not any(found.values()):
        return None
    if missing := [name for name, copies in found.items() if not copies]:
        raise InputError(f"{folder}: lacks the batches {some(missing)}. Unpack all the downloads.")
    if twice := next((copies for copies in found.values() if len(copies) > 1), None):
        raise InputError(f"{folder}: holds both {some(twice)}. Give each download its own folder.")
    batches = {copies[0]: _BATCHES[name] for name, copies in found.items()}

    def samples() -> Iterator[Sample]:
        for batch, split in batches.items():
            yield from batch_samples(batch, "labels", ilsvrc_order(), split, first_label=1)

    count = 1_331 * len(manifest.classes)
    return Source(folder, samples, list(batches), count, downsampled=True)


def ilsvrc_order() -> list[str]:
    """The synset ids in the order of ILSVRC's own labels, 1 to 1,000, which is not sorted."""
    return (files("classorder.manifests") / "ilsvrc2012-ids.txt").read_text().split()


def _first(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_dir()), None)


def _validation_labels(val: Path) -> dict[str, str]:
    """The synset id of each image in a flat val/, by the file's stem."""
    for above in val.parents[:4]:  # Kaggle's list is four levels up
        if (kaggle := above / "LOC_val_solution.csv").is_file():
            with as_downloaded(kaggle):
                return {stem: boxes.split()[0] for stem, boxes in read_rows(kaggle)[1:]}
        if (truth := _ground_truth(above)) is not None:
            wnids = counted_from_one(ilsvrc_order())
            with as_downloaded(above / _GROUND_TRUTH):
                ids = enumerate(map(int, truth.split()), 1)
                return {f"ILSVRC2012_val_{number:08}": wnids[label] for number, label in ids}
    raise InputError(
        f"{val}: is not sorted into class folders, and its labels are not beside it. Put "
        f"{_DEVKIT}.tar.gz, or Kaggle's LOC_val_solution.csv, in {val.parent}."
    )


def _ground_truth(folder: Path) -> str | None:
    for place in (folder, folder / _DEVKIT / "data", folder / "devkit" / "data", folder / "data"):
        if (place / _GROUND_TRUTH).is_file():
            return read_text(place / _GROUND_TRUTH)
    packed = folder / f"{_DEVKIT}.tar.gz"
    if not packed.is_file():
        return None
    with as_downloaded(packed), open_tar(packed) as archive:
        member = archive.extractfile(f"{_DEVKIT}/data/{_GROUND_TRUTH}")
        return member.read().decode() if member else None
