"""Image files with lists of labels and splits: CUB-200, Flowers-102 and iNaturalist."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...files import existing_file, read_text
from ...progress import log
from ..catalog import load_manifest
from ..manifest import Manifest
from ..source import TEST, TRAIN, RawImage, Source

_INATURALIST_FILES = (
    ("train_2017_bboxes.json", "val_2017_bboxes.json"),
    ("train2017.json", "val2017.json"),
    ("train2018.json", "val2018.json"),
    ("train.json", "val.json"),
    ("train_mini.json", "val.json"),
)
_MAX_ANNOTATION_BYTES = 4 << 30


@contextmanager
def as_downloaded(path: Path) -> Iterator[None]:
    """Report whatever goes wrong while parsing `path` as a damaged download."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each parser has its own kinds
        raise InputError(
            f"{path}: is not as it was downloaded ({type(error).__name__}: {error}). "
            "Download it again."
        ) from error


def counted_from_one(names: Sequence[str]) -> dict[int, str]:
    """Unlike a list, this does not take a stray 0 for the last class."""
    return dict(enumerate(names, 1))


def read_mat(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    return dict(loadmat(existing_file(path), squeeze_me=True))


def cub(folder: Path, manifest: Manifest) -> Source | None:
    """CUB-200-2011: images/ and three lists that are joined on the image's number."""
    if not (folder / "image_class_labels.txt").is_file():
        return None
    names = counted_from_one(load_manifest("cub200").classes)
    with as_downloaded(folder):
        labels = _pairs(folder / "image_class_labels.txt")
        splits = _pairs(folder / "train_test_split.txt")
        samples = [
            RawImage(
                str(folder / "images" / file),
                names[int(labels[number])],
                {"1": TRAIN, "0": TEST}[splits[number]],
            )
            for number, file in _pairs(folder / "images.txt").items()
        ]
    return Source(folder, lambda: samples)


def flowers(folder: Path, manifest: Manifest) -> Source | None:
    """Flowers-102: jpg/, with labels and splits in MATLAB files. Training uses train and val."""
    if not (folder / "imagelabels.mat").is_file():
        return None
    names = counted_from_one(load_manifest("flowers102").classes)
    with as_downloaded(folder):
        labels = read_mat(folder / "imagelabels.mat")["labels"].tolist()
        label_of = counted_from_one([names[label] for label in labels])
        sets = read_mat(folder / "setid.mat")
        samples = [
            RawImage(str(folder / "jpg" / f"image_{number:05}.jpg"), label_of[number], split)
            for key, split in (("trnid", TRAIN), ("valid", TRAIN), ("tstid", TEST))
            for number in sets[key].tolist()
        ]
    return Source(folder, lambda: samples)


def inaturalist(folder: Path, manifest: Manifest) -> Source | None:
    """iNaturalist 2017, 2018 and 2021, through their COCO-style annotation files.

    A class is named `Supercategory_Genus species`.
    """
    for names in _INATURALIST_FILES:
        # Unzipping may have put them in a folder of their own.
        train, test = (next(iter(_near(folder, name)), None) for name in names)
        if train and test and _has_images(folder):
            break
    else:
        return None
    if names[0] == "train2017.json":
        log.warning(
            "%s has no train_2017_bboxes.json and val_2017_bboxes.json, so whole images are used. "
            "He et al. crop to the boxes.",
            folder,
        )
    wanted = set(manifest.classes)
    samples = [
        *_coco_samples(folder, train, wanted, TRAIN),
        *_coco_samples(folder, test, wanted, TEST),
    ]
    return Source(folder, lambda: samples)


def _pairs(path: Path) -> dict[str, str]:
    lines = (line.strip().split(maxsplit=1) for line in read_text(path).splitlines())
    return dict(line for line in lines if line)


def _near(folder: Path, name: str) -> list[Path]:
    places = [folder / part for part in ("", Path(name).stem, "annotations", "train_val2017")]
    return [place / name for place in places if (place / name).is_file()]


def _has_images(folder: Path) -> bool:
    return any((folder / name).is_dir() for name in ("train_val_images", "train_val2018", "val"))


def _coco_samples(folder: Path, path: Path, wanted: set[str], split: str) -> Iterator[RawImage]:
    """One sample an image. Where there are boxes, it is the largest one."""
    with as_downloaded(path):
        content = json.loads(read_text(path, _MAX_ANNOTATION_BYTES))
        categories = content["categories"]
        if "2018" in path.name:  # the names in that year's annotations are obfuscated
            real = (_near(folder, "categories.json") or [folder / "categories.json"])[0]
            categories = json.loads(read_text(real))
        names = {entry["id"]: f"{entry['supercategory']}_{entry['name']}" for entry in categories}
        notes = [note for note in content["annotations"] if names[note["category_id"]] in wanted]
        notes.sort(key=lambda note: note["bbox"][2] * note["bbox"][3] if "bbox" in note else 0)
        largest = {note["image_id"]: note for note in notes}
        for image in content["images"]:
            if note := largest.get(image["id"]):
                box = tuple(note["bbox"]) if "bbox" in note else None
                yield RawImage(
                    str(folder / image["file_name"]), names[note["category_id"]], split, box
                )
