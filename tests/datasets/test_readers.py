"""Each benchmark on a small tree in the layout of its download."""

import gzip
import io
import json
import os
import pickle
import struct
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from classorder import InputError
from classorder.datasets.catalog import load_manifest
from classorder.datasets.load import load_dataset
from classorder.datasets.readers.imagenet import ilsvrc_order
from classorder.datasets.readers.packed import read_pickle

# ILSVRC's labels 1, 490 and 1000, here in sorted order.
SNAKE, FOX, DUMBBELL = WNIDS = ("n01751748", "n02119789", "n03255030")
ILSVRC_LABELS = (490, 1, 1000)


def dump(path, protocol=2, **content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(content, protocol))


def write_cifar100(root, coded, protocol=2):
    labels = np.random.default_rng(0).permutation(100).tolist()
    for name, blue in (("train", coded.TRAIN), ("test", coded.TEST)):
        data = coded.planes(labels, blue)
        dump(root / "cifar-100-python" / name, protocol, data=data, fine_labels=labels)


def test_digits_have_a_fixed_stratified_split_and_no_flips():
    digits = load_dataset("digits")
    assert (digits.train.inputs.shape, len(digits.test.labels)) == ((1437, 32, 32, 3), 360)
    assert set(np.bincount(digits.test.labels)) <= {35, 36, 37}
    assert not digits.flip
    train, test = (s.inputs.reshape(len(s.labels), -1) / 255 for s in (digits.train, digits.test))
    means = np.stack([train[digits.train.labels == label].mean(0) for label in range(10)])
    nearest = (test @ means.T - (means**2).sum(1) / 2).argmax(1)
    assert (nearest == digits.test.labels).mean() > 0.85


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_cifar100_from_its_folder_or_the_parent(tmp_path, coded, protocol):
    write_cifar100(tmp_path, coded, protocol)
    for root in (tmp_path, tmp_path / "cifar-100-python"):
        coded.check(load_dataset("cifar100", root), 1, 1)


def test_cifar25_keeps_its_classes_of_cifar100(tmp_path, coded):
    write_cifar100(tmp_path, coded)
    small, whole = load_dataset("cifar25", tmp_path), load_manifest("cifar100").classes
    shown = [whole[red] for red in small.train.inputs[:, 0, 0, 0]]
    assert shown == [small.classes[label] for label in small.train.labels]
    assert len(shown) == 25


def test_cifar10_as_batches_or_as_class_folders(tmp_path, coded):
    folder = tmp_path / "cifar-10-batches-py"
    for name in [f"data_batch_{number}" for number in range(1, 6)] + ["test_batch"]:
        blue = coded.TEST if name == "test_batch" else coded.TRAIN
        dump(folder / name, data=coded.planes(range(10), blue), labels=list(range(10)))
    coded.check(load_dataset("cifar10", tmp_path), 5, 1)
    root = coded.folders(tmp_path / "pngs", load_manifest("cifar10").classes)
    coded.check(load_dataset("cifar10", root), 2, 2)


def test_a_python_2_pickle_is_read(tmp_path):
    # The opcodes that cPickle writes for {'data': uint8 array (1, 3), 'labels': [7]}.
    (tmp_path / "batch").write_bytes(
        b"\x80\x02}q\x01(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n"
        b"K\x00\x85U\x01b\x87R(K\x01K\x01K\x03\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
        b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x03\x00\x80\xfftb"
        b"U\x06labels]K\x07au."
    )
    data, labels = read_pickle(tmp_path / "batch", "data", "labels")
    assert (data.tolist(), labels) == ([[0, 128, 255]], [7])


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for data in (MakesAFolder(), np.array([MakesAFolder()], dtype=object)):
        dump(tmp_path / "batch", data=data)
        with pytest.raises(InputError, match="is not as it was downloaded"):
            read_pickle(tmp_path / "batch", "data")
    assert not (tmp_path / "ran").exists()


def test_a_truncated_batch_is_named(tmp_path, coded):
    write_cifar100(tmp_path, coded)
    batch = tmp_path / "cifar-100-python" / "test"
    batch.write_bytes(batch.read_bytes()[:900])
    with pytest.raises(InputError, match=r"test: is not as it was downloaded.*Download it again"):
        load_dataset("cifar100", tmp_path)


def write_idx(folder, labels, suffix):
    folder.mkdir(parents=True)
    for stem in ("train", "t10k"):
        images = np.repeat(np.uint8(labels) * 20, 16).tobytes()
        for name, data in (
            ("images-idx3", struct.pack(">4I", 0x803, len(labels), 4, 4) + images),
            ("labels-idx1", struct.pack(">2I", 0x801, len(labels)) + bytes(labels)),
        ):
            file = folder / f"{stem}-{name}-ubyte{suffix}"
            file.write_bytes(gzip.compress(data) if suffix else data)


@pytest.mark.parametrize(("place", "suffix"), [("fashion-mnist", ".gz"), ("FashionMNIST/raw", "")])
def test_fashion_mnist(tmp_path, place, suffix):
    write_idx(tmp_path / place, [9, 0, 3, 2, 7, 5, 1, 6, 4, 8], suffix)
    dataset = load_dataset("fashion-mnist", tmp_path)
    assert dataset.classes[dataset.train.labels[0]] == "Ankle boot"
    assert (dataset.test.inputs == 20 * dataset.test.labels[:, None, None, None]).all()


def test_mnist_does_not_pass_for_fashion_mnist(tmp_path):
    write_idx(tmp_path / "raw", [5, 0, 4, 1, 9, 2, 1, 3, 6, 7, 8], "")
    with pytest.raises(InputError, match="MNIST's digits"):
        load_dataset("fashion-mnist", tmp_path)


def test_ilsvrc_labels_cover_imagenet_in_another_order():
    classes = load_manifest("imagenet-1k").classes
    assert tuple(sorted(ilsvrc_order())) == classes
    assert tuple(ilsvrc_order()[label - 1] for label in ILSVRC_LABELS) == WNIDS
    assert classes.index(SNAKE) == 65


@pytest.mark.parametrize("layout", ["sorted", "devkit", "packed devkit", "kaggle"])
def test_imagenet_folders(tmp_path, coded, subset, layout):
    root = tmp_path / "imagenet"
    place = root / "ILSVRC/Data/CLS-LOC" if layout == "kaggle" else root
    shown = (2, 0, 1)
    for label, wnid in enumerate((*WNIDS, "n01440764")):
        coded.save(place / "train" / wnid / f"{wnid}_1.JPEG", label)
    coded.save(place / "test" / "ILSVRC2012_test_00000001.JPEG", 9)
    for number, label in enumerate(shown, 1):
        folder = place / "val" / (WNIDS[label] if layout == "sorted" else "")
        coded.save(folder / f"ILSVRC2012_val_{number:08}.JPEG", label, coded.TEST)

    truth = "".join(f"{ILSVRC_LABELS[label]}\n" for label in shown).encode()
    name = "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt"
    if layout != "sorted":
        with pytest.raises(InputError, match="not sorted into class folders"):
            load_dataset(subset("imagenet", WNIDS), tmp_path)
    if layout == "devkit":
        (root / name).parent.mkdir(parents=True)
        (root / name).write_bytes(truth)
    elif layout == "packed devkit":
        with tarfile.open(root / "ILSVRC2012_devkit_t12.tar.gz", "w:gz") as archive:
            member = tarfile.TarInfo(name)
            member.size = len(truth)
            archive.addfile(member, io.BytesIO(truth))
    elif layout == "kaggle":
        rows = [
            f"ILSVRC2012_val_{n:08},{WNIDS[label]} 1 2 3 4 " for n, label in enumerate(shown, 1)
        ]
        (root / "LOC_val_solution.csv").write_text("\n".join(["ImageId,PredictionString", *rows]))
    for given in (tmp_path, root):
        coded.check(load_dataset(subset("imagenet", WNIDS), given), 1, 1)


@pytest.mark.parametrize("as_npz", [False, True])
def test_downsampled_imagenet_counts_from_one_in_ilsvrc_order(tmp_path, coded, as_npz):
    classes = load_manifest("imagenet-1k").classes
    ids = np.array([classes.index(wnid) for wnid in ilsvrc_order()])
    batches = {
        f"Imagenet64_train_part{1 + part // 5}/train_data_batch_{part + 1}": np.arange(
            part, 1000, 10
        )
        for part in range(10)
    } | {"val_data": np.arange(1000)}
    for name, rows in batches.items():
        data = coded.planes(ids[rows], coded.TEST if name == "val_data" else coded.TRAIN)
        if as_npz:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            np.savez(tmp_path / f"{name}.npz", data=data, labels=rows + 1)
        else:
            dump(tmp_path / name, data=data, labels=(rows + 1).tolist(), mean=np.zeros(48))
    dataset = load_dataset("imagenet-1k", tmp_path)
    coded.check(dataset, 1, 1)
    assert dataset.train.inputs.shape[1] == 4  # not blown up to the manifest's 256

    next(tmp_path.glob("*/train_data_batch_7*")).unlink()
    with pytest.raises(InputError, match="train_data_batch_7"):
        load_dataset("imagenet-1k", tmp_path)


def test_cub_joins_its_lists_on_the_image_number(tmp_path, coded):
    folder, lists = tmp_path / "CUB_200_2011", ([], [], [])
    for number in range(400):
        label, is_train = number // 2, number % 2
        file = f"{load_manifest('cub200').classes[label]}/{number}.jpg"
        coded.save(folder / "images" / file, label, coded.TRAIN if is_train else coded.TEST)
        for lines, value in zip(lists, (file, label + 1, is_train), strict=True):
            lines.append(f"{number + 1} {value}\n")
    lists[1].reverse()
    for name, lines in zip(
        ("images", "image_class_labels", "train_test_split"), lists, strict=True
    ):
        (folder / f"{name}.txt").write_text("".join(lines))
    coded.check(load_dataset("cub200", tmp_path, image_size=4), 1, 1)


def write_flowers(root, coded):
    labels = np.tile(np.random.default_rng(0).permutation(102), 3)
    for row, label in enumerate(labels):
        blue = coded.TEST if row < 102 else coded.TRAIN
        coded.save(root / "flowers-102" / "jpg" / f"image_{row + 1:05}.jpg", label, blue)
    numbers = np.arange(1, 307, dtype=np.uint16).reshape(3, 102)
    savemat(root / "flowers-102/imagelabels.mat", {"labels": np.uint8(labels + 1)})
    savemat(
        root / "flowers-102/setid.mat", dict(zip(("tstid", "trnid", "valid"), numbers, strict=True))
    )


def test_flowers_train_on_train_and_val(tmp_path, coded):
    write_flowers(tmp_path, coded)
    coded.check(load_dataset("flowers102", tmp_path, image_size=4), 2, 1)


@pytest.mark.parametrize("packaging", ["flat", "folders"])
def test_mini_imagenet_keeps_the_published_shots(tmp_path, coded, subset, packaging):
    classes = ("n01532829", "n03544143")  # a base class, and the first novel one
    root, lists = tmp_path / "miniimagenet", {}
    for split, numbers in (("train", (1, 122, 185, 811, 906, 1258, 1259)), ("test", (2,))):
        lists[split] = ["filename,label"]
        for label, wnid in enumerate(classes):
            for number in numbers:
                folder = root / "images" if packaging == "flat" else root / split / wnid
                blue = coded.TRAIN if split == "train" else coded.TEST
                coded.save(folder / f"{wnid}{number:08}.jpg", label, blue)
                lists[split].append(f"{wnid}{number:08}.jpg,{wnid}")
        if packaging == "flat":
            (root / "split").mkdir(exist_ok=True)
            (root / "split" / f"{split}.csv").write_text("\n".join(lists[split]))
    coded.check(load_dataset(subset("mini-imagenet", classes), tmp_path), [7, 5], 1)
    coded.check(load_dataset(subset("mini-imagenet-full", classes), tmp_path), 7, 1)

    next(root.rglob("n0354414300000811.jpg")).unlink()
    with pytest.raises(InputError, match="n0354414300000811"):
        load_dataset(subset("mini-imagenet", classes), tmp_path)


def test_group_inat_crops_to_the_largest_box(tmp_path, coded):
    root, classes = tmp_path / "inat2017", load_manifest("group-inat").classes
    for split, blue in (("train", coded.TRAIN), ("val", coded.TEST)):
        content = {"images": [], "annotations": [], "categories": []}
        for label, name in enumerate((*classes, "Plantae_Bellis perennis")):
            group, species = name.split("_")
            file = f"train_val_images/{group}/{species}/{split}.jpg"
            pixels = coded.pixels(255, 0, side=8)
            pixels[1:5, 3:7] = coded.pixels(label, blue)
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / file, "PNG")
            content["images"].append({"id": 7 * label, "file_name": file})
            content["categories"].append(
                {"id": 500 - label, "name": species, "supercategory": group}
            )
            for box in ([3, 1, 4, 4], [0, 0, 2, 2]):
                note = {"image_id": 7 * label, "category_id": 500 - label, "bbox": box}
                content["annotations"].append(note)
        (root / f"{split}_2017_bboxes.json").write_text(json.dumps(content))
    coded.check(load_dataset("group-inat", tmp_path, image_size=4), 1, 1)


@pytest.mark.parametrize("year", ["2018", "2021"])
def test_later_inaturalist_editions(tmp_path, coded, subset, year):
    real = [
        {"id": i, "name": name, "supercategory": "Aves"} for i, name in enumerate(("B b", "A a"))
    ]
    hidden = [entry | {"name": str(entry["id"])} for entry in real]
    for split, blue in (("train", coded.TRAIN), ("val", coded.TEST)):
        folder = "train_val2018/Aves" if year == "2018" else split
        images = [{"id": i, "file_name": f"{folder}/{i}/{split}.jpg"} for i in (0, 1)]
        for image in images:
            coded.save(tmp_path / image["file_name"], 1 - image["id"], blue)
        notes = [{"image_id": i, "category_id": i} for i in (0, 1)]
        content = {
            "images": images,
            "annotations": notes,
            "categories": hidden if year == "2018" else real,
        }
        (tmp_path / f"{split}{year.replace('2021', '')}.json").write_text(json.dumps(content))
    (tmp_path / "categories.json").write_text(json.dumps(real))
    coded.check(load_dataset(subset("inaturalist", ("Aves_A a", "Aves_B b")), tmp_path), 1, 1)


def test_he_et_als_sorted_copy(tmp_path, coded, subset):
    classes = load_manifest("group-inat").classes[:2]
    coded.folders(tmp_path, classes, ("train_classified", "val_classified"))
    coded.check(load_dataset(subset("inaturalist", classes), tmp_path), 2, 2)


def test_two_copies_under_one_root_are_not_guessed_between(tmp_path, coded):
    for name in ("cifar", "cifar100"):
        write_cifar100(tmp_path / name, coded)
    with pytest.raises(InputError, match="more than once"):
        load_dataset("cifar100", tmp_path)


def test_absent_data_says_what_to_fetch(tmp_path):
    with pytest.raises(InputError, match=r"--download, or fetch cifar-100-python\.tar\.gz"):
        load_dataset("cifar100", tmp_path)
    with pytest.raises(InputError, match=r"CUB_200_2011\.tgz.*--download cannot"):
        load_dataset("cub200", tmp_path, download=True)


def fake_torchvision(monkeypatch, download):
    datasets = SimpleNamespace(CIFAR100=download)
    monkeypatch.setitem(sys.modules, "torchvision", SimpleNamespace(datasets=datasets))
    monkeypatch.setitem(sys.modules, "torchvision.datasets", datasets)


def test_download_happens_once_and_keeps_stdout_clean(tmp_path, coded, monkeypatch, capsys):
    calls = []

    def download(root, download):
        calls.append(download)
        print("Downloading")
        write_cifar100(Path(root), coded)

    fake_torchvision(monkeypatch, download)
    for _ in range(2):
        coded.check(load_dataset("cifar100", tmp_path / "new", download=True), 1, 1)
    assert (calls, capsys.readouterr().out) == ([True], "")


def test_a_failed_download_says_what_to_fetch(tmp_path, monkeypatch):
    def download(root, download):
        raise OSError("no route")

    fake_torchvision(monkeypatch, download)
    with pytest.raises(InputError, match=r"no route.*cifar-100-python\.tar\.gz"):
        load_dataset("cifar100", tmp_path, download=True)
