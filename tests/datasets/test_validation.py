import numpy as np
import pytest

from classorder import InputError
from classorder.datasets.dataset import Dataset, Split
from classorder.datasets.load import load_dataset
from classorder.datasets.reference import DatasetRef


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
