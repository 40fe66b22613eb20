import json
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from orders.order_helpers import every_order, naive_value, random_matrix

from classorder import DistanceMatrix, InputError, Order, make_order
from classorder.datasets.catalog import load_manifest
from classorder.orders import families
from classorder.orders.published import even_phases, group_phases
from classorder.orders.solvers import annealing


def superclasses_by_phase(order, dataset):
    superclass = load_manifest(dataset).superclasses
    return [{superclass[name] for name in phase} for phase in order.phases]


def named_groups(members):
    return [[f"{group}.{index}" for index in range(size)] for group, size in enumerate(members)]


def test_icarl_is_the_published_order():
    order = make_order("icarl", "cifar100", per_phase=10, seed=5)
    assert order.ids()[:10] == [68, 56, 78, 8, 23, 84, 90, 65, 74, 76]


@pytest.mark.parametrize(
    ("number", "start"), [(1, [87, 0, 52, 58]), (2, [58, 30, 93, 69]), (3, [71, 54, 45, 32])]
)
def test_podnets_orders_are_found_by_name(number, start):
    order = make_order(f"podnet-{number}", "cifar100", base=50, per_phase=10, seed=5)
    assert order.ids()[:4] == start
    assert sorted(order.ids()) == list(range(100))
    bare = DistanceMatrix(order.classes[::-1], random_matrix(100).distances)
    assert make_order(f"podnet-{number}", distances=bare).classes == order.classes


@pytest.fixture
def draws(workspace, classorder):
    def draw(*arguments):
        printed = json.loads(classorder("order", *arguments, "--json").stdout)
        return [Order.load(file) for file in printed["files"]]

    return draw


def test_draw_k_is_numpys_permutation_for_seed_plus_k(draws):
    orders = draws("random", "--count", 3, "--dataset", "cifar25", "--seed", 7)
    assert [order.sizes for order in orders] == [(5,) * 5] * 3
    for k, order in enumerate(orders):
        assert order.ids() == np.random.RandomState(7 + k).permutation(25).tolist()


def test_draws_are_distinct_or_refused(draws, classorder):
    orders = draws("group", "--count", 40, "--dataset", "cifar25")
    assert len({order.id for order in orders}) == 40
    assert all(make_order("group", "cifar25", seed=o.origin["seed"]) == o for o in orders)
    line = "order random --count 11 --phases 9,1 --dataset digits"
    assert "only 10" in classorder(*line.split(), exit_code=2).stderr


@pytest.mark.parametrize(("family", "each"), [("even", 10), ("group", 2), ("coarse", 2)])
def test_superclasses_in_a_phase_of_cifar100(family, each):
    order = make_order(family, "cifar100", per_phase=10)
    assert [len(found) for found in superclasses_by_phase(order, "cifar100")] == [each] * 10


def test_coarse_follows_cifars_superclass_order():
    assert make_order("coarse", "cifar100").ids()[:10] == [4, 30, 55, 72, 95, 1, 32, 67, 73, 91]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(1, 9), st.integers(1, 20))
def test_even_gives_each_phase_its_rounded_share(members, per_phase, base):
    groups, total = named_groups(members), sum(members)
    sizes = (min(base, total), *(min(per_phase, total - k) for k in range(base, total, per_phase)))
    for spread in (group_phases, even_phases):
        phases = spread(groups, sizes, np.random.RandomState(0))
        assert tuple(map(len, phases)) == sizes
        assert len({name for phase in phases for name in phase}) == total
    for group in groups:
        for phase in phases:
            assert abs(len(set(group) & set(phase)) - len(group) * len(phase) / total) < 1


@pytest.mark.parametrize("seed", range(5))
def test_group_packs_unequal_superclasses_whole(seed):
    groups = named_groups([5, 1, 4, 2, 3, 3])
    phases = group_phases(groups, (6, 6, 6), np.random.RandomState(seed))
    assert all(any(set(group) <= set(phase) for phase in phases) for group in groups)


@pytest.mark.parametrize(("family", "each"), [("even", 4), ("group", 1)])
def test_clusters_stand_in_for_superclasses(monkeypatch, caplog, family, each):
    monkeypatch.setattr(annealing, "ROUND", 500)
    names = [f"{index}{blob}" for blob in "abcd" for index in range(4)]
    at = np.repeat([0, 100, 200, 300], 4) + np.tile(np.arange(4), 4)
    order = make_order(family, distances=DistanceMatrix(names, abs(at[:, None] - at)), per_phase=4)
    assert [len({name[1] for name in phase}) for phase in order.phases] == [each] * 4
    assert "4 clusters" in caplog.text


def test_many_classes_are_clustered_from_a_grown_start(monkeypatch):
    monkeypatch.setattr(families, "PLAIN_CLUSTERS", 0)
    monkeypatch.setattr(annealing, "ROUND", 100)
    at = np.repeat(100 * np.arange(12), 5) + np.tile(np.arange(5), 12)
    order = make_order("group", distances=DistanceMatrix(at, abs(at[:, None] - at)), per_phase=5)
    assert [len({int(name) // 100 for name in phase}) for phase in order.phases] == [1] * 12


def test_many_classes_on_a_line_are_put_in_sequence_by_blocks(monkeypatch):
    monkeypatch.setattr(annealing, "ROUND", 3_000)
    at = np.arange(210)
    matrix = DistanceMatrix(at, abs(at[:, None] - at))
    close, far = (
        np.array(make_order(family, distances=matrix).classes, int)
        for family in ("max-confusion", "min-confusion")
    )
    assert abs(np.corrcoef(close, at)[0, 1]) > 0.999
    assert np.median(abs(np.diff(close))) == 1
    assert abs(np.corrcoef(far, at)[0, 1]) < 0.1


def masana_cost(name, matrix, classes):
    """The weighted sum of similarities, by positions, for three phases of two."""
    rows = [matrix.classes.index(name) for name in classes]
    similarity = matrix.distances.max() - matrix.distances[np.ix_(rows, rows)]
    np.fill_diagonal(similarity, 0)
    i, j = np.indices((6, 6))
    start = i // 2 * 2
    inside = {"increasing": 6 - (start + 2), "decreasing": start}.get(name.split("-")[0], 0)
    weights = (
        np.where(i // 2 == j // 2, inside, 5.9) if "task" in name else abs(i - j) + (i + j) // 6
    )
    return (weights * similarity).sum()


@pytest.mark.parametrize(
    "name",
    [
        *(f"{aim}-confusion" for aim in ("max", "min")),
        *(f"{aim}-task-confusion" for aim in ("equal", "increasing", "decreasing", "min")),
    ],
)
def test_masanas_orders_optimise_their_cost(name):
    matrix, best = random_matrix(6, 3), max if name.startswith("min") else min
    order = make_order(name, distances=matrix, per_phase=2)
    optimum = best(masana_cost(name, matrix, classes) for classes in permutations(matrix.classes))
    assert masana_cost(name, matrix, order.classes) == pytest.approx(optimum)


@pytest.mark.parametrize(("name", "best"), [("edge-hard", max), ("edge-easy", min)])
def test_edge_hard_has_the_farthest_adjacent_phases(name, best):
    matrix = random_matrix(6)
    values = [naive_value(matrix, o, "adjacent") for o in every_order(matrix.classes, (2, 2, 2))]
    order = make_order(name, distances=matrix, per_phase=2)
    assert naive_value(matrix, order.phases, "adjacent") == pytest.approx(best(values))


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("even", "--distances to cluster"),
        ("edge-hard", "Give --distances"),
        ("evn", "'even'"),
        ("podnet-1", "CIFAR-100's 100 classes"),
    ],
)
def test_says_what_is_missing(family, message):
    with pytest.raises(InputError, match=message):
        make_order(family, "digits")
