import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from orders.order_helpers import OBJECTIVES, cases, cut, every_order, naive_value, random_matrix
from scipy.sparse.csgraph import minimum_spanning_tree

from classorder import DistanceMatrix, InputError, Order, score_order

AT = np.array([0.0, 1, 3, 7])
LINE = DistanceMatrix("abcd", abs(AT[:, None] - AT))


def test_worked_example():
    order = Order([["c"], ["a", "d"], ["b"]])
    score = score_order(order, LINE)
    assert (score.per_phase, score.value, score.bound) == ((0, 7, 1), 8, 7)
    assert (score.gap, score.optimal) == (1 / 7, False)
    assert score_order(order, LINE, objective="adjacent").per_phase == (0, 7 / 4, 7 / 4)
    within = score_order(order, LINE, objective="within-phase")
    assert (within.per_phase, within.bound, within.gap) == ((0, 7, 0), None, None)


@given(cases(most=9), st.sampled_from(OBJECTIVES), st.randoms(use_true_random=False))
def test_values_equal_the_definitions(case, objective, random):
    matrix, sizes = case
    phases = cut(random.sample(matrix.classes, len(matrix.classes)), sizes)
    value = score_order(Order(phases), matrix, objective=objective).value
    assert value == pytest.approx(naive_value(matrix, phases, objective))


@given(cases())
def test_bound_never_exceeds_the_optimum(case):
    matrix, sizes = case
    optimum = min(naive_value(matrix, phases) for phases in every_order(matrix.classes, sizes))
    assert score_order(Order(cut(matrix.classes, sizes)), matrix).bound <= optimum + 1e-12


def test_bound_is_the_lightest_spanning_tree_edges():
    matrix = random_matrix(40)
    edges = np.sort(minimum_spanning_tree(matrix.distances).data)
    score = score_order(Order(cut(matrix.classes, (7, 33))), matrix)
    assert score.bound == pytest.approx(edges[:33].sum())


def test_joins_by_name_and_ignores_other_classes():
    order = Order([["D"], ["a", "c"]])
    assert score_order(order, LINE) == score_order(order, LINE.subset("cda"))
    assert (score_order(order, LINE).value, score_order(order, LINE).bound) == (11, 7)
    with pytest.raises(InputError, match="unknown class 'e'"):
        score_order(Order([["a"], ["e"]]), LINE)


def test_a_missed_bound_of_zero_has_no_gap():
    twins = DistanceMatrix("abc", [[0, 0, 1], [0, 0, 1], [1, 1, 0]])
    score = score_order(Order([["a", "b"], ["c"]]), twins)
    assert (score.bound, score.gap, score.optimal) == (0, None, False)


def test_standing_among_random_orders(workspace, classorder):
    # The four first classes give 11, 9, 9 and 17.
    Order([["a"], ["b", "c", "d"]]).save("order.json")
    LINE.save("distances.npz")
    [score] = json.loads(classorder("score", "order.json", "--json").stdout)["scores"]
    assert score["random"]["mean"] == pytest.approx(11.5, abs=0.5)
    assert score["random"]["percentile"] == pytest.approx(62.5, abs=5)
