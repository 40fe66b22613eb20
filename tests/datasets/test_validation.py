import numpy as np
import pytest

from classorder import InputError, from_torch
from classorder.datasets.dataset import Dataset, DatasetRef, Split
from classorder.datasets.embeddings import save_embeddings
from classorder.datasets.load import load_dataset


def numbered(counts):
    """Embeddings that hold their own row number, with the classes interleaved."""
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    train = Split(np.arange(len(labels), dtype=np.float32)[:, None], labels)
    test = Split(-np.ones((len(counts), 1), np.float32), np.arange(len(counts)))
    return Dataset(DatasetRef(name="toy"), tuple("abcd"[: len(counts)]), train, test, "toy")


def test_val_is_a_tenth_of_each_class_and_is_left_out_of_training():
    whole = numbered([2, 19, 50, 200])
    val = load_dataset(whole, split="val")
    assert np.bincount(val.test.labels).tolist() == [1, 1, 5, 20]
    rows = np.concatenate([val.train.inputs, val.test.inputs])[:, 0].astype(int)
    assert sorted(rows) == list(range(271))
    assert np.array_equal(whole.train.labels[rows], [*val.train.labels, *val.test.labels])
    assert val.fingerprint != whole.fingerprint
    assert load_dataset(val, split="val") is val


def test_a_class_of_one_sample_is_named():
    with pytest.raises(InputError, match="'b' has only one training sample"):
        load_dataset(numbered([5, 1]), split="val")
    with pytest.raises(InputError, match="Unknown split 'valid'"):
        load_dataset(numbered([5, 5]), split="valid")


def test_stored_images_stay_on_disk(tmp_path, coded):
    folder = coded.folders(tmp_path / "pets", ["cat", "dog"], count=20)
    val = load_dataset(folder, split="val")
    assert not isinstance(val.train.inputs, np.ndarray)
    assert val.train.inputs.shape == (36, 4, 4, 3)
    assert val.train.inputs.nbytes == 36 * 48
    assert val.train.inputs[0].shape == (4, 4, 3)
    coded.check(val, 18, 2, own_split=False)
    assert (np.asarray(val.test.inputs)[..., 2] == coded.TRAIN).all()


VAL = 120  # the blue of validation images


def with_val(root, coded):
    """Two classes in three splits, and each image's row for a table."""
    rows = []
    for split, blue, count in (("train", coded.TRAIN, 3), ("val", VAL, 1), ("test", coded.TEST, 2)):
        for label, name in enumerate("ab"):
            for number in range(count):
                coded.save(root / split / name / f"{number}.png", label, blue)
                rows.append(
                    (f"{split}/{name}/{number}.png", name, split, coded.pixels(label, blue))
                )
    return rows


def as_folder(root, rows):
    return root


def as_table(root, rows):
    (root / "t.csv").write_text(
        "path,label,split\n" + "".join(f"{','.join(r[:3])}\n" for r in rows)
    )
    return root / "t.csv"


def as_lists(root, rows):
    for path, name, split, _ in rows:
        with (root / f"{split}_2.txt").open("a") as file:
            print(path, name, file=file)
    return root / "train_2.txt"


def as_npz(root, rows):
    _, labels, split, images = zip(*rows, strict=True)
    np.savez(root / "t.npz", images=images, labels=labels, split=split)
    return root / "t.npz"


def as_torch(root, rows):
    parts = {s: [(r[3], r[1]) for r in rows if r[2] == s] for s in ("train", "test", "val")}
    return from_torch(**parts)


@pytest.mark.parametrize("form", [as_folder, as_table, as_lists, as_npz, as_torch])
def test_the_users_validation_set_is_the_val_split(tmp_path, coded, form):
    data = form(tmp_path, with_val(tmp_path, coded))
    whole, val = load_dataset(data), load_dataset(data, split="val")
    coded.check(whole, 3, 2)
    assert whole.fingerprint == "e10d87361bcef55db98768b8dcfe1405"  # it names stored runs
    assert val.fingerprint != whole.fingerprint
    assert np.array_equal(val.train.inputs, whole.train.inputs)
    assert val.test.inputs[:, 0, 0].tolist() == [[0, 0, VAL], [1, 0, VAL]]


def test_saved_embeddings_keep_the_validation_set(tmp_path, coded):
    def first_pixel(split):
        return Split(np.float32(split.inputs[:, 0, 0]), split.labels)

    with_val(tmp_path, coded)
    save_embeddings(tmp_path / "e.npz", load_dataset(tmp_path).converted(first_pixel))
    assert load_dataset(tmp_path / "e.npz").fingerprint == "a1294884a889a3f28509707899f14feb"
    val = load_dataset(tmp_path / "e.npz", split="val")
    assert (len(val.train.labels), val.test.inputs.tolist()) == (6, [[0, 0, VAL], [1, 0, VAL]])


def test_a_faulty_validation_set_stops_only_the_val_split(tmp_path, coded):
    table = as_table(tmp_path, with_val(tmp_path, coded))
    before = load_dataset(table, split="val").fingerprint
    coded.save(tmp_path / "val/a/0.png", 0, blue=1, side=9)
    assert load_dataset(table, split="val").fingerprint != before
    (tmp_path / "val/b/0.png").write_bytes(b"")
    coded.check(load_dataset(table), 3, 2)
    with pytest.raises(InputError, match="cannot be read"):
        load_dataset(table, split="val")
    with pytest.raises(InputError, match="no validation sample of 'b'"):
        load_dataset(table, split="val", skip_unreadable=True)
