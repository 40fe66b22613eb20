import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from classorder import InputError, make_order
from classorder.datasets.load import load_dataset

RNG = np.random.default_rng(0)
X, X_TEST = RNG.integers(0, 9, (2, 12, 5)).astype(float)
Y = np.tile([10, 2, 7], 4)


@pytest.mark.parametrize(
    ("samples", "labels"),
    [
        (np.asarray, np.asarray),
        (np.asfortranarray, lambda y: y.astype(float)[:, None]),
        (np.ndarray.tolist, np.ndarray.tolist),
        (pd.DataFrame, lambda y: pd.Series(y, dtype="category")),
        (lambda x: pd.DataFrame(x).astype("Int64"), lambda y: pd.DataFrame(y.astype(str))),
        (lambda x: torch.tensor(x, requires_grad=True), torch.tensor),
        (lambda x: list(torch.tensor(x).bfloat16()), lambda y: list(torch.tensor(y))),
        (sparse.csr_matrix, lambda y: y.astype(bytes)),
        (lambda x: torch.tensor(x).to_sparse(), tuple),
    ],
)
def test_every_kind_of_array_gives_the_same_data(samples, labels):
    data = load_dataset((samples(X), labels(Y), samples(X_TEST), Y))
    assert data.classes == ("2", "7", "10")
    for split, inputs in ((data.train, X), (data.test, X_TEST)):
        assert np.array_equal(split.inputs, inputs)
        assert split.labels.tolist() == [2, 0, 1] * 4


def test_without_a_test_set_some_rows_are_held_out():
    data = load_dataset((X, Y))
    assert len(data.test.labels) == 3
    assert sorted([*data.train.inputs.tolist(), *data.test.inputs.tolist()]) == sorted(X.tolist())
    assert sorted(make_order("random", dataset=(X, Y), per_phase=1).classes) == ["10", "2", "7"]


def test_images_keep_their_pixels():
    pixels = RNG.integers(0, 256, (24, 6, 6, 3), np.uint8)
    floats = torch.tensor(pixels).permute(0, 3, 1, 2) / 255
    data = load_dataset((floats[:12], Y, floats[12:], Y))
    assert np.array_equal(data.test.inputs, pixels[12:])


def test_a_list_of_four_samples_is_not_taken_for_arrays():
    assert load_dataset(list(zip(X, "abab", strict=False))).classes == ("a", "b")


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (X, "ndarray"),
        ((X, Y, X_TEST), "tuple"),
        (7, "int"),
        ("x" * 5000, "neither"),
        ((X, Y[1:]), "11"),
        ((X, X_TEST, Y, Y), "order"),
        ((Y, X), "shape"),
        ((X, np.eye(3)[Y % 3]), "one-hot"),
        ((X, Y + 0.5), "10.5"),
        ((X, [None, *Y[1:]]), "row 0"),
        ((X, [[1, 2], *Y[1:]]), "one name"),
        ((np.where(Y[:, None] == 7, np.nan, X), Y), "row 2"),
        ((np.ma.masked_array(X, X[0, 0] == X), Y), "row 0"),
        (([[1.0], *X[1:].tolist()], Y), "one shape"),
        ((pd.DataFrame(X).assign(town="Oslo"), Y), "Oslo"),
        ((pd.DataFrame(X), pd.Series(Y)[::-1]), "index"),
        ((pd.DataFrame(X), Y, pd.DataFrame(X_TEST).iloc[:, ::-1], Y), "columns"),
        ((X, Y, X_TEST[:, 1:], Y), "X_test"),
        ((X, Y, X_TEST, [5, *Y[1:]]), "'5'"),
        ((X * 1j, Y), "complex"),
    ],
    ids=lambda value: value[:10] if isinstance(value, str) else "",
)
def test_bad_arrays_are_refused_with_the_cause(dataset, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(dataset)
