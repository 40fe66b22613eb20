import inspect
import pickle

import numpy as np
import pytest

import classorder
from classorder import DistanceMatrix, InputError, Order

FUNCTIONS = [name for name in classorder.__all__ if name.islower() and name[0] != "_"]
POINTS = np.array([0, 1, 3, 7, 12, 20])
DISTANCES = DistanceMatrix(range(6), abs(POINTS[:, None] - POINTS))
ORDER = Order([["0", "1"], ["2", "3"], ["4", "5"]])
VALID = {
    "order": ORDER,
    "orders": ORDER,
    "subject": ORDER,
    "distances": DISTANCES,
    "train": [(np.zeros(2), 0)],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_wrong_argument_is_an_input_error(name, workspace):
    function = getattr(classorder, name)
    parameters = inspect.signature(function).parameters
    needed = {
        key: VALID.get(key, "x") for key, one in parameters.items() if one.default is one.empty
    }
    for key in [*parameters, "misspelt"]:
        with pytest.raises(InputError, match=f"{key}|Dataset|Give a study"):
            function(**needed | {key: object()})
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("path", [None, 3, "a\0b", "x" * 5000], ids=lambda path: repr(path)[:5])
def test_so_is_a_wrong_path(path):
    for call in (Order.load, DistanceMatrix.load, classorder.RunResult.load, ORDER.save):
        with pytest.raises(InputError):
            call(path)


def test_numpy_values_stand_for_pythons():
    plain = classorder.search_order(DISTANCES, phases=[2, 2, 2], pins={"5": 2}, seed=1)
    found = classorder.search_order(
        DISTANCES, phases=np.full(3, 2), pins={5: np.int64(2)}, seed=np.uint8(1)
    )
    assert found == plain
    assert "5" in found.phases[1]
    assert classorder.search_order(DISTANCES, per_phase=2, seed=-1).sizes == (2, 2, 2)


def test_one_and_zero_stand_for_true_and_false():
    options = {"per_phase": 2, "solver": "global"}
    found = classorder.search_order(DISTANCES, maximize=1, **options)
    assert found == classorder.search_order(DISTANCES, maximize=True, **options)
