"""Users' own folders of images."""

import json
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from classorder import InputError
from classorder.datasets.catalog import load_manifest
from classorder.datasets.load import load_dataset

CLASSES = ("ant", "crème brûlée", "train")


@pytest.mark.parametrize("splits", [("train", "test"), ("Train", "VAL")])
def test_class_folders(tmp_path, coded, splits):
    dataset = load_dataset(coded.folders(tmp_path, CLASSES, splits))
    assert dataset.classes == CLASSES
    coded.check(dataset, 2, 2)


@pytest.mark.parametrize("split", ["", "train"])
def test_folders_without_a_test_split_get_an_announced_one(tmp_path, coded, caplog, split):
    coded.folders(tmp_path, CLASSES, (split,), count=10)
    for _ in ("decoded", "cached"):
        caplog.clear()
        coded.check(load_dataset(tmp_path), 8, 2, own_split=False)
        assert "no test split" in caplog.text


def test_label_ids_of_folders_are_torchvisions(tmp_path, coded):
    assert load_manifest(coded.folders(tmp_path, ("2", "10", "a", "B"))).classes == (
        "10",
        "2",
        "B",
        "a",
    )


def test_stray_files_and_spellings_give_the_clean_folders_data(tmp_path, coded):
    clean = load_dataset(coded.folders(tmp_path / "clean", CLASSES))
    messy = tmp_path / "my data"
    shutil.copytree(tmp_path / "clean", messy)
    for stray in (".DS_Store", "train/ant/._0.png", "train/ant/Thumbs.db", "train/ant/notes.txt"):
        (messy / stray).write_bytes(b"\0\5\26\7")
    for stray in ("__MACOSX/train", "train/__MACOSX", "test/ant/.ipynb_checkpoints"):
        coded.save(messy / stray / "0.png", 9)
    (messy / "train/ant/0.png").rename(messy / "train/ant/0 é.PNG")
    (messy / "test/ant").rename(messy / "test/Ant")
    (messy / "train" / CLASSES[1]).rename(
        messy / "train" / unicodedata.normalize("NFD", CLASSES[1])
    )
    assert load_dataset(messy).fingerprint == clean.fingerprint


def test_a_folder_around_the_data_is_not_a_class(tmp_path, coded):
    coded.folders(tmp_path / "unzipped", CLASSES)
    coded.check(load_dataset(tmp_path), 2, 2)


def test_splits_without_class_folders_are_not_classes(tmp_path, coded):
    with pytest.raises(InputError, match="no class folders"):
        load_dataset(coded.folders(tmp_path, ("train", "test"), ("",)))


def upright():
    return np.kron([[0, 85], [170, 255]], np.ones((4, 4))).astype(np.uint8)


def save_rotated(grey, path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(grey)).save(path, "PNG", exif=exif)


ODD_IMAGES = {
    "grey": lambda grey, path: Image.fromarray(grey).save(path, "PNG"),
    "palette": lambda grey, path: Image.fromarray(grey).convert("P").save(path, "GIF"),
    "RGBA": lambda grey, path: Image.fromarray(grey).convert("RGBA").save(path, "PNG"),
    "transparent": lambda grey, path: Image.fromarray(
        np.dstack([grey * (grey < 255), np.uint8(255) * (grey < 255)])
    ).save(path, "PNG"),
    "CMYK": lambda grey, path: (
        Image.fromarray(grey).convert("CMYK").save(path, "JPEG", quality=100)
    ),
    "16-bit PNG": lambda grey, path: Image.fromarray(grey.astype(np.uint16) * 257).save(
        path, "PNG"
    ),
    "16-bit TIFF": lambda grey, path: Image.fromarray(grey.astype(">u2") * 257).save(path, "TIFF"),
    "float": lambda grey, path: Image.fromarray(grey / np.float32(255)).save(path, "TIFF"),
    "EXIF": save_rotated,
}


@pytest.mark.parametrize("kind", ODD_IMAGES)
def test_an_odd_image_gives_the_plain_ones_pixels(tmp_path, coded, kind):
    coded.folders(tmp_path, ("a",), count=1)
    ODD_IMAGES[kind](upright(), tmp_path / "train/a/0.png")
    pixels = load_dataset(tmp_path, image_size=8).train.inputs[0].astype(int)
    assert np.abs(pixels - upright()[..., None]).max() <= 2


def test_mixed_sizes_are_stored_at_the_typical_one(tmp_path, coded):
    coded.folders(tmp_path, CLASSES)
    Image.fromarray(coded.pixels(0)).resize((90, 7)).save(tmp_path / "train/ant/0.png")
    dataset = load_dataset(tmp_path)
    assert dataset.train.inputs.shape[1:] == (4, 4, 3)
    coded.check(dataset, 2, 2)


@pytest.mark.parametrize("gone", ["test/ant", "train/ant", "test/ant/*"])
def test_a_class_missing_from_a_split_is_named(tmp_path, coded, gone):
    for path in list(coded.folders(tmp_path, CLASSES).glob(gone)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(InputError, match="'ant'"):
        load_dataset(tmp_path)


def test_unreadable_images_are_named_or_skipped(tmp_path, coded, caplog):
    coded.folders(tmp_path, CLASSES)
    (tmp_path / "train/ant/empty.jpg").touch()
    (tmp_path / "test/ant/cut.png").write_bytes((tmp_path / "test/ant/0.png").read_bytes()[:45])
    for _ in ("decoded", "cached"):
        with pytest.raises(InputError, match=r"(?s)--skip-unreadable.*empty\.jpg.*cut\.png"):
            load_dataset(tmp_path)
        caplog.clear()
        coded.check(load_dataset(tmp_path, skip_unreadable=True), 2, 2)
        assert "empty.jpg" in caplog.text
        assert "cut.png" in caplog.text


def test_a_manifest_picks_classes_and_their_ids(tmp_path, coded):
    coded.folders(tmp_path / "images", ("b", "a", "unused"))
    (tmp_path / "m.json").write_text(
        json.dumps({"classes": ["b", "A"], "root": "images", "flip": False})
    )
    dataset = load_dataset(tmp_path / "m.json")
    coded.check(dataset, 2, 2)
    assert not dataset.flip
    (tmp_path / "list.txt").write_text("b\na\n")
    coded.check(load_dataset(tmp_path / "list.txt", tmp_path / "images"), 2, 2)
    with pytest.raises(InputError, match="Pass --root"):
        load_dataset(tmp_path / "list.txt")


def test_options_that_cannot_apply_are_refused(tmp_path, coded):
    folder = coded.folders(tmp_path / "images", CLASSES)
    with pytest.raises(InputError, match=r"--dataset.*--root"):
        load_dataset(folder, tmp_path / "other")
    with pytest.raises(InputError, match="--download"):
        load_dataset(folder, download=True)
