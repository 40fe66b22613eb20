"""Users' own images from a CSV of paths, an .npz file or a torch Dataset."""

import numpy as np
import pytest
from PIL import Image

from classorder import InputError, from_torch
from classorder.datasets.catalog import load_manifest
from classorder.datasets.load import load_dataset

CLASSES = ("ant", "crème brûlée", "train")


def image_rows(root, coded):
    coded.folders(root, CLASSES)
    return [
        (f"{split}/{name}/{number}.png", name, split)
        for split in ("train", "test")
        for name in CLASSES
        for number in range(2)
    ]


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("path,label,split\n", "{},{},{}\n"),
        ("\ufeffMy images;;\r\n\r\nFile Path;Class;Split\r\n", "{} ; {};{}\r\n;;\r\n"),
        ("split\twidth\theight\tlabel\tfilename\n", "{2}\t4\t4\t{1}\t{0}\n"),
    ],
)
def test_a_csv_of_paths(tmp_path, coded, head, row):
    text = head + "".join(row.format(*cells) for cells in image_rows(tmp_path, coded))
    (tmp_path / "data.csv").write_bytes(text.encode())
    coded.check(load_dataset(tmp_path / "data.csv"), 2, 2)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("gone.png,ant,train", "gone.png"),
        ("x.png,,train", "line 14: 'label' is empty"),
        ("x.png,ant,tarin", "'tarin'"),
        ("x.png,ant", "line 14: has 2 cells"),
        ("train/ant/0.png,ant,test", "lines 2 and 14 name the same image"),
    ],
)
def test_a_bad_csv_row_is_named(tmp_path, coded, row, cause):
    lines = ["path,label,split", *map(",".join, image_rows(tmp_path, coded)), row]
    (tmp_path / "data.csv").write_bytes("\n".join(lines).encode())
    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path / "data.csv")


@pytest.mark.parametrize(
    "stored_as",
    [
        lambda images: images,
        lambda images: images.transpose(0, 3, 1, 2) / np.float32(255),
        lambda images: images.astype(np.int64),
        lambda images: images.astype(np.uint16) * 257,
    ],
)
def test_an_npz_of_images(tmp_path, coded, stored_as):
    labels = np.arange(12)[::-1]  # 10 and 11 come after 9, not after 1
    train, test = (
        stored_as(np.stack([coded.pixels(label, blue, side=5) for label in labels]))
        for blue in (coded.TRAIN, coded.TEST)
    )
    split = np.repeat(["train", "test"], 12)
    np.savez(
        tmp_path / "a.npz",
        images=np.concatenate([train, test]),
        labels=np.tile(labels, 2),
        split=split,
    )
    np.savez(tmp_path / "b.npz", x_train=train, y_train=labels[:, None], x_test=test, y_test=labels)
    for name in ("a.npz", "b.npz"):
        coded.check(load_dataset(tmp_path / name), 1, 1)


def test_torch_datasets(coded):
    import torch
    from torch.utils.data import TensorDataset

    labels = torch.tensor([2, 0, 1] * 5)
    images = torch.from_numpy(np.stack([coded.pixels(int(i), side=5) for i in labels]))
    train = TensorDataset(images.permute(0, 3, 1, 2) / 255, labels)
    test = [(Image.fromarray(coded.pixels(label, coded.TEST, 9)), label) for label in range(3)]
    dataset = load_dataset(from_torch(train, test, classes=["1", "2", "0"], flip=False))
    coded.check(dataset, 5, 1)
    assert (load_manifest(dataset.ref).classes, dataset.flip) == (("1", "2", "0"), False)

    coded.check(load_dataset(train), 4, 1, own_split=False)
    vectors = load_dataset(TensorDataset(labels[:, None].bfloat16(), labels)).train
    assert vectors.inputs[:, 0].tolist() == vectors.labels.tolist()
    with pytest.raises(InputError, match="without normalisation"):
        from_torch(TensorDataset(images / 128 - 1, labels))
