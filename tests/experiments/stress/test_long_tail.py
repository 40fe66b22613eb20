"""A search on a long-tailed training set is for the balanced test set."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from classorder import stress_test


def test_the_search_weighs_classes_as_the_test_set_does(tmp_path, no_figures, rough_insight):
    """Classes 0 and 1 are nearly all of the training set. They are never mistaken."""
    rng = np.random.default_rng(0)

    def samples(counts):
        labels = np.repeat(np.arange(4), counts)
        return np.array([[0.0], [50], [100], [100]])[labels] + rng.normal(
            size=(len(labels), 1)
        ), labels

    data = (*samples([2000, 2000, 200, 200]), *samples([200] * 4))
    options = {"per_phase": 2, "runs": 4, "confirm": 2, "out": tmp_path / "stress"}
    found = stress_test(dataset=data, method=GaussianNB(), **options)
    # The twins 2 and 3 are told apart half the time. Together in phase 1: 50%, then 75%.
    assert found["worst"]["mean"] == pytest.approx(62.5, abs=4)
    assert found["best"]["predicted"] == pytest.approx(87.5, abs=4)  # 97.7 on the val split itself
