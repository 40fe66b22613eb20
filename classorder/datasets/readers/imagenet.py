"""ImageNet, and those with its class names: ImageNet-R, Tiny ImageNet and mini-ImageNet."""

import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from tarfile import open as open_tar

from ...errors import InputError, some
from ...files import read_text
from ...tables import read_rows
from ..manifest import Manifest, builtin_manifest
from ..own import folders
from ..source import TEST, TRAIN, RawImage, Source
from .annotated import as_downloaded, counted_from_one
from .packed import batch_samples

_GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"
_DEVKIT = "ILSVRC2012_devkit_t12"
_BATCHES = {f"train_data_batch_{number}": TRAIN for number in range(1, 11)} | {"val_data": TEST}


def folder_source(folder: Path, manifest: Manifest) -> Source | None:
    """With a sorted or a flat val/, or Kaggle's copy."""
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

    def samples() -> Iterator[RawImage]:
        yield from folders.class_samples(train, manifest, TRAIN)
        if wnids is None:
            yield from folders.class_samples(val, manifest, TEST)
            return
        present = {Path(file).stem: file for file in folders.image_files(val)}
        for stem, wnid in sorted(wnids.items(), key=lambda item: item[::-1]):  # as if sorted
            yield RawImage(present.get(stem, str(val / f"{stem}.JPEG")), wnid, TEST)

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

    def samples() -> Iterator[RawImage]:
        for batch, split in batches.items():
            yield from batch_samples(batch, "labels", ilsvrc_order(), split, first_label=1)

    count = 1_331 * len(manifest.classes)
    return Source(folder, samples, list(batches), count, downsampled=True)


def ilsvrc_order() -> list[str]:
    """The synset ids in the order of ILSVRC's own labels, 1 to 1,000, which is not sorted."""
    return (files("classorder.manifests") / "ilsvrc2012-ids.txt").read_text().split()


def renditions(folder: Path, manifest: Manifest) -> Source | None:
    """ImageNet-R: in train/ and test/, as incremental learning uses it; or as published."""
    if _holds_only("imagenet-r", folder):
        return folders.source(folder, manifest)
    return _own_split("imagenet-r", folder, manifest)


def tiny(folder: Path, manifest: Manifest) -> Source | None:
    """Tiny ImageNet. Its test/ has no labels, so val/ is the test split."""
    return _own_split("tiny-imagenet", folder, manifest)


def mini(folder: Path, manifest: Manifest) -> Source | None:
    """mini-ImageNet as few-shot class-incremental papers split it: 500 and 100 images a class."""
    lists = {split: folder / "split" / f"{split}.csv" for split in (TRAIN, TEST)}
    if not lists[TRAIN].is_file():
        source = folders.split_source(folder, manifest)
        # ImageNet itself has folders of the same names, with other images in them.
        first = next(iter(source.samples()), None) if source else None
        return source if first and not re.match(r"n\d{8}_", Path(first.image).name) else None
    samples = []
    for split, path in lists.items():
        with as_downloaded(path):
            rows = read_rows(path)[1:]
            samples += [RawImage(str(folder / "images" / file), wnid, split) for file, wnid in rows]
    return Source(folder, lambda: samples)


def mini_few_shot(folder: Path, manifest: Manifest) -> Source | None:
    """The last 40 classes keep only the five training images that Tao et al. 2020 fixed."""
    source = mini(folder, manifest)
    if source is None:
        return None
    listed = (files("classorder.manifests") / "mini-imagenet-shots.txt").read_text().split()
    shots = {name for name in listed if name[:9] in manifest.classes}
    novel = {name[:9] for name in shots}

    def samples() -> Iterator[RawImage]:
        missing = set(shots)
        for sample in source.samples():
            if sample.split == TRAIN and sample.label in novel:
                if Path(sample.image).name not in shots:
                    continue
                missing.discard(Path(sample.image).name)
            yield sample
        if missing:
            raise InputError(
                f"{folder}: the training split lacks the few-shot images {some(sorted(missing))}. "
                "Use a copy with the original file names, or the data set mini-imagenet-full."
            )

    return replace(source, samples=samples)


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


def _own_split(name: str, folder: Path, manifest: Manifest) -> Source | None:
    return folders.split_source(folder, manifest) if _holds_only(name, folder / "train") else None


def _holds_only(name: str, parent: Path) -> bool:
    """These data sets' folders have ImageNet's names, and must not be confused."""
    present = {child.name for child in folders.subfolders(parent)} if parent.is_dir() else set()
    return bool(present) and present <= set(builtin_manifest(name).classes)
