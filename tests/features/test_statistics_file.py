from pathlib import Path

import numpy as np
import pytest

from classorder import ClassStatistics, InputError

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "v1" / "stats.npz"


def test_a_version_1_file_opens_whole_and_is_written_back_the_same(tmp_path):
    ClassStatistics.load(VERSION_1).save(tmp_path / "again.npz")
    for found in map(ClassStatistics.load, [VERSION_1, tmp_path / "again.npz"]):
        assert (found.classes, found.counts.tolist()) == (("cat", "dog"), [4, 10])
        assert found.means.tolist() == [[0, 0], [3, 4]]
        assert found.covariances.tolist() == [[[1, 0], [0, 1]], [[4, 0], [0, 9]]]
        assert found.fourier_means.tolist() == [[0.5, 0], [0, 0.5]]
        assert found.confusion.tolist() == [[0.75, 0.25], [0.1, 0.9]]
        assert (found.proxy, found.accuracy, found.settings) == ("supervised", 87.5, {"seed": 0})
        assert (found.dataset.name, found.dataset.root) == ("pets", "data")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"means": [[0, 0], [np.nan, 0]]}, "'means' of class 'dog' holds NaN"),
        ({"means": [[0, 0]]}, r"'means' must be numbers of shape \(2, any\)"),
        ({"covariances": np.ones((2, 3, 3))}, r"shape \(2, 2, 2\)"),
        ({"covariances": [np.eye(2), [[1, 0.5], [0, 1]]]}, "class 'dog' is not symmetric"),
        ({"counts": [1, 10]}, "'cat' has only one"),
        ({"classes": ["cat", "cat"]}, "more than once"),
        ({"classes": "cat"}, "'classes' must be a list"),
        ({"meta": '{"format": "classorder-distances"}'}, "'classorder-stats' file is needed"),
        ({"meta": '{"accuracy": "high"}'}, "accuracy"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, change, message):
    with np.load(VERSION_1) as stored:
        np.savez(tmp_path / "s.npz", **dict(stored) | change)
    with pytest.raises(InputError, match=f"s.npz.*{message}"):
        ClassStatistics.load(tmp_path / "s.npz")


@pytest.mark.parametrize("key", ["counts", "means", "covariances", "fourier_means", "confusion"])
def test_ragged_arrays_get_our_message(key):
    given = {"classes": ["a", "b"], "counts": [2, 2], "means": [[0], [1]], key: [[0], [1, 0]]}
    with pytest.raises(InputError, match=key):
        ClassStatistics(**given)
