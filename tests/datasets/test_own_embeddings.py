"""Users' own embeddings, as .npz or CSV."""

from pathlib import Path

import numpy as np
import pytest

from classorder import InputError
from classorder.datasets.catalog import load_manifest
from classorder.datasets.embeddings import load_embeddings, save_embeddings
from classorder.datasets.load import load_dataset
from classorder.datasets.manifest import Manifest

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1"


def test_embeddings_without_a_split(tmp_path, caplog):
    labels = np.arange(20) % 2
    np.savez(
        tmp_path / "e.npz", features=np.c_[labels, np.arange(20)], labels=labels, classes=["z", "a"]
    )
    whole = load_embeddings(tmp_path / "e.npz")
    assert (whole.classes, len(whole.train.labels), len(whole.test.labels)) == (("z", "a"), 20, 0)
    assert not caplog.text
    dataset = load_dataset(tmp_path / "e.npz")
    assert dataset.is_embeddings
    assert dataset.test.inputs.dtype == np.float32
    assert dataset.test.inputs.tolist() == [[0, 2], [1, 3], [0, 14], [1, 15]]
    assert dataset.test.labels.tolist() == [0, 1, 0, 1]
    assert "no test split" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "label,a,b,c\ncat,0.5,1,-2\ndog,1500.25,0,0.001\n",
        "Features\n\nLabel;f0;f1;f2\ncat;0,5;1;-2\ndog;1.500,25;0;1E-3\n",
        ",0,1,2,label\n0,0.5,1,-2,cat\n1,1500.25,0,0.001,dog\n",
        ",0,1,2\ncat,0.5,1,-2\ndog,1500.25,0,0.001\n",
        "path,width,class,e0,e1,e2\nc.png,4,cat,0.5,1,-2\nd.png,4,dog,1500.25,0,0.001\n",
    ],
)
def test_embeddings_as_csv(tmp_path, text):
    (tmp_path / "e.csv").write_text(text)
    dataset = load_embeddings(tmp_path / "e.csv")
    assert dataset.classes == ("cat", "dog")
    assert dataset.train.inputs.tolist() == [[0.5, 1, -2], [1500.25, 0, 0.001]]


def test_two_unicode_forms_of_a_label_are_one_class(tmp_path):
    (tmp_path / "e.csv").write_bytes("label,x\ncaf\u00e9,1\ntea,2\ncafe\u0301,3\n".encode())
    assert load_embeddings(tmp_path / "e.csv").train.labels.tolist() == [0, 1, 0]


def test_saved_embeddings_keep_ids_split_and_groups(tmp_path):
    old = load_dataset(FIXTURES / "embeddings-dataset.npz")
    about = load_manifest(old)
    assert (old.classes, about.superclasses) == (("b", "a"), {"b": "x", "a": "y"})
    assert (old.train.inputs.tolist(), old.train.labels.tolist()) == ([[0, 1], [2, 3]], [1, 0])
    assert (old.test.inputs.tolist(), old.test.labels.tolist()) == ([[4, 5], [6, 7]], [0, 1])
    save_embeddings(tmp_path / "e.npz", old, manifest=about)
    assert load_dataset(tmp_path / "e.npz").fingerprint == old.fingerprint
    assert load_manifest(tmp_path / "e.npz").superclasses == about.superclasses


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"features": [[0.0], [np.nan], [1], [2]]}, r"sample 2 \(class 'a'\) has a NaN"),
        ({"features": np.zeros((3, 2))}, "4 labels"),
        ({"features": np.zeros((4, 2, 2))}, r"must be \(n, d\)"),
        ({"features": np.zeros((4, 70_000), np.uint8)}, "limit is 65,536"),
        ({"features": np.zeros((4, 2)), "labels": ["a", "a", "a", "b"]}, "no test sample of 'b'"),
        ({"features": np.zeros((4, 2)), "labels": np.eye(4)}, "one name or whole number"),
        ({"features": np.zeros((4, 2)), "labels": np.array([*"aabb"], object)}, "dtype=str"),
        ({"features": np.zeros((30_000, 1)), "labels": np.arange(30_000)}, "limit is 25,000"),
        ({"images": np.linspace(-2, 2, 100).reshape(4, 5, 5)}, "without normalisation"),
        ({"vectors": np.zeros((4, 2))}, "it has 'labels', 'vectors'"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "e.npz", **({"labels": [*"aabb"]} | arrays))
    with pytest.raises(InputError, match=cause):
        load_dataset(tmp_path / "e.npz")


def test_a_manifest_over_embeddings_takes_a_subset(tmp_path):
    labels = np.arange(15) % 3
    np.savez(tmp_path / "e.npz", features=labels[:, None], labels=labels)
    Manifest(name="two", classes=("2", "0"), root="e.npz").save(tmp_path / "two.json")
    train = load_dataset(tmp_path / "two.json").train
    assert train.inputs[:, 0].tolist() == [(2, 0)[label] for label in train.labels] == [0, 2] * 4


def test_a_second_label_column_is_not_a_feature(tmp_path, caplog):
    (tmp_path / "e.csv").write_text("x,y,label,target\n1,2,cat,0\n3,4,dog,1\n")
    assert load_embeddings(tmp_path / "e.csv").train.inputs.tolist() == [[1, 2], [3, 4]]
    assert "'target'" in caplog.text
