"""A script's result must agree with itself, on a balanced test set or any other."""

import json

import numpy as np
import pytest
from orders.order_helpers import cut

from classorder import InputError, Order
from classorder.learners.reported import read_reported


def result(rng, sizes, images, *, newest_only=False):
    """The order, and what a script writes whose classes have so many test images."""
    names, ends = [f"c{k}" for k in range(sum(sizes))], np.cumsum(sizes)
    accuracy, per_class = [], []
    for size, end in zip(sizes, ends, strict=True):
        chance = np.r_[rng.uniform(0.1, 0.5, end - size), rng.uniform(0.8, 1, size)]
        right = rng.binomial(images[:end], chance)
        own = slice(end - size if newest_only else 0, end)
        accuracy.append(round(100 * right[own].sum() / images[own].sum(), 1))
        per_class.append(dict(zip(names, (100 * right / images[:end]).round(1), strict=False)))
    confusion = {
        name: {name: int(right[k]), names[k - 1]: int(images[k] - right[k])}
        for k, name in enumerate(names)
    }
    content = {"accuracy": accuracy, "per_class": per_class, "confusion": confusion}
    return Order(cut(names, sizes)), content


@pytest.fixture
def read(tmp_path):
    def read(order, content, *without):
        kept = {key: value for key, value in content.items() if key not in without}
        (tmp_path / "r.json").write_text(json.dumps(kept))
        return read_reported(tmp_path / "r.json", order)

    return read


@pytest.mark.parametrize("sizes", [(2, 2), (1, 1, 1), (10, 2, 2), (10,) * 10])
@pytest.mark.parametrize("without", ["", "confusion", "per_class"])
def test_an_honest_script_passes_on_a_long_tailed_test_set(read, sizes, without):
    rng = np.random.default_rng(0)
    for _ in range(10):
        images = rng.permutation(np.geomspace(10, 500, sum(sizes)).astype(int))
        order, content = result(rng, sizes, images)
        assert list(read(order, content, without).accuracy) == content["accuracy"]


@pytest.mark.parametrize("sizes", [(2, 2), (1, 1, 1), (10, 2, 2), (10,) * 10])
@pytest.mark.parametrize("without", ["", "confusion", "per_class"])
def test_the_newest_phase_alone_is_no_accuracy(read, sizes, without):
    images = np.full(sum(sizes), 50)
    order, content = result(np.random.default_rng(0), sizes, images, newest_only=True)
    with pytest.raises(InputError, match="not only on the newest"):
        read(order, content, without)


def test_nor_is_it_on_a_long_tailed_test_set(read):
    rng = np.random.default_rng(0)
    order, content = result(rng, (2,) * 5, rng.integers(20, 200, 10), newest_only=True)
    with pytest.raises(InputError, match="not only on the newest"):
        read(order, content, "confusion")


ORDER = Order([["a", "b"], ["c"], ["d"]])


@pytest.mark.parametrize("amount", [1, 7, 100])
def test_a_perfect_confusion_matrix_is_not_38_percent(read, amount):
    content = {"accuracy": [90, 60, 38], "confusion": {c: {c: amount} for c in "abcd"}}
    with pytest.raises(InputError, match="confusion gives 100"):
        read(ORDER, content)
    per_class = [dict.fromkeys("abcd"[: k + 2], v) for k, v in enumerate(content["accuracy"])]
    with pytest.raises(InputError, match="and per_class 38"):
        read(ORDER, content | {"per_class": per_class})


def test_fractions_among_percentages_are_refused_and_chance_is_not(read):
    with pytest.raises(InputError, match="fractions"):
        read(ORDER, {"accuracy": [90, 0.55, 0.43]})
    many = Order(cut([f"c{k}" for k in range(300)], (100,) * 3))
    assert read(many, {"accuracy": [90, 0.55, 0.33]}).final_accuracy == 0.33
