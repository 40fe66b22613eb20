from types import SimpleNamespace

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from orders.order_helpers import cases, every_order, naive_value, random_matrix

from classorder import DistanceMatrix, InputError, score_order, search_order
from classorder.orders import search
from classorder.orders.constraints import space
from classorder.orders.objectives import OBJECTIVES, phase_weights
from classorder.orders.solvers import annealing, problem, proofs
from classorder.orders.solvers.problem import Clock, Problem

GOALS = [(objective, maximize) for objective in OBJECTIVES for maximize in (False, True)]


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(annealing, "ROUND", 300)


def brute_force(matrix, sizes, objective="sigma-min", maximize=False, pins=()):
    allowed = (
        phases
        for phases in every_order(matrix.classes, sizes)
        if all(name in phases[number - 1] for name, number in dict(pins).items())
    )
    return (max if maximize else min)(naive_value(matrix, order, objective) for order in allowed)


def problem_of(matrix, sizes, objective="sigma-min", maximize=False, rules=None):
    orders = space.OrderSpace(matrix.classes, sizes, rules)
    weights = phase_weights(objective, sizes)
    return Problem(matrix.distances, orders, weights, -1.0 if maximize else 1.0)


@given(cases(), st.sampled_from(GOALS), st.booleans())
def test_global_equals_brute_force(case, goal, pinned):
    (matrix, sizes), (objective, maximize) = case, goal
    pins = {"c0": len(sizes)} if pinned else {}
    order = search_order(
        matrix, solver="global", phases=sizes, objective=objective, maximize=maximize, pins=pins
    )
    assert order.sizes == sizes
    assert order.score.value == pytest.approx(brute_force(matrix, sizes, objective, maximize, pins))
    assert order.score.value == pytest.approx(naive_value(matrix, order.phases, objective))
    assert order.score.optimal
    assert (order.score.bound is None) == (goal != ("sigma-min", False))


@pytest.mark.parametrize("kind", ["points", "grid", "uniform"])
@pytest.mark.parametrize(("objective", "maximize"), GOALS)
def test_annealing_alone_finds_the_optimum_of_nine_classes(monkeypatch, kind, objective, maximize):
    matrix, sizes = random_matrix(9, 1, kind), (2, 1, 4, 2)
    options = {"solver": "global", "phases": sizes, "objective": objective, "maximize": maximize}
    proved = search_order(matrix, **options)
    monkeypatch.setattr(space, "MAX_LISTED_PAIRS", 0)
    annealed = search_order(matrix, **options)
    assert annealed.score.value == pytest.approx(proved.score.value)
    assert annealed.score.optimal == (annealed.score.gap == 0)


@pytest.mark.parametrize("kind", ["points", "grid"])
@pytest.mark.parametrize("listed", [1, 3, 16])
@pytest.mark.parametrize(("objective", "maximize"), GOALS)
def test_incremental_cost_equals_the_cost_from_scratch(
    monkeypatch, kind, listed, objective, maximize
):
    monkeypatch.setattr(problem, "NEIGHBOURS", listed)
    task = problem_of(random_matrix(40, 2, kind), (3, 1, 20, 6, 10), objective, maximize)
    start = task.random_arrival(np.random.default_rng(0))
    chain = annealing._Chain(task, start, np.random.SeedSequence(0))
    for temperature in (0.2, 0.05):
        chain.record = np.inf
        chain.run(temperature, 3_000)
        assert sorted(chain.best) == list(range(40))
        assert chain.record == pytest.approx(task.cost(chain.best))


@settings(max_examples=20)
@given(cases(most=9), st.integers(0, 2))
def test_milp_equals_brute_force(case, pin):
    matrix, sizes = case[0], (case[1][0], sum(case[1][1:]))
    pins = {matrix.classes[0]: pin} if pin else {}
    task = problem_of(matrix, sizes, rules={"pins": pins})
    optimum = brute_force(matrix, sizes, pins=pins)
    arrival = proofs.by_milp(task, optimum or 1.0, Clock(None))
    assert arrival is None or task.cost(arrival) == pytest.approx(optimum)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_two_phases_are_proved_at_any_scale(monkeypatch, scale):
    plain = random_matrix(14)
    matrix = DistanceMatrix(plain.classes, plain.distances * scale)
    monkeypatch.setattr(search, "reverse_greedy", lambda *_: np.arange(14))
    monkeypatch.setattr(space, "MAX_LISTED_PAIRS", 0)
    order = search_order(matrix, solver="global", phases="3,11")
    assert order.origin["proof"] == "milp"
    assert order.score.value / scale == pytest.approx(brute_force(plain, (3, 11)))


@given(cases(most=24))
def test_no_swap_improves_a_greedy_step(case):
    matrix, sizes = case
    phases = search_order(matrix, phases=sizes).phases
    assert tuple(map(len, phases)) == sizes
    for step in range(1, len(sizes)):
        old, new = {name for phase in phases[:step] for name in phase}, set(phases[step])
        cost = naive_value(matrix, [old, new])
        for swapped in ({one, other} for one in old for other in new):
            assert naive_value(matrix, [old ^ swapped, new ^ swapped]) >= cost - 1e-9


def test_beam_and_global_never_lose_to_greedy_and_mostly_win():
    values = np.array(
        [
            [
                search_order(random_matrix(40, seed), per_phase=5, **options).score.value
                for options in ({}, {"beam": 4}, {"solver": "global"})
            ]
            for seed in range(8)
        ]
    )
    assert (values[:, 1:] <= values[:, :1] + 1e-12).all()
    assert ((values[:, 1:] < values[:, :1] - 1e-9).sum(axis=0) >= 5).all()


def test_a_chain_of_classes_reaches_the_bound():
    at = np.cumsum(np.random.default_rng(0).random(301) + 1)
    order = search_order(
        DistanceMatrix(range(301), abs(at[:, None] - at)), solver="global", base=1, per_phase=2
    )
    assert (order.score.gap, order.score.optimal, order.origin["proof"]) == (0, True, "bound")


@pytest.mark.parametrize(
    "options",
    [{}, {"beam": 3}, {"solver": "global"}, {"maximize": True}, {"objective": "adjacent"}],
)
def test_pins_hold(options):
    pins = {"c3": 1, "C4": 1, "c5": 4, "c6": 2}
    order = search_order(random_matrix(30), phases="2,10,8,10", pins=pins, **options)
    assert order.phases[0] == ("c3", "c4")
    assert "c6" in order.phases[1]
    assert "c5" in order.phases[3]
    assert not order.score.optimal


def test_a_seeded_result_depends_on_neither_cores_nor_row_order(monkeypatch):
    matrix, found = random_matrix(60), []
    for cores, classes in ((1, matrix.classes), (5, matrix.classes[::-1])):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", cores)
        found.append(search_order(matrix.subset(classes), maximize=True, per_phase=6, seed=3))
    assert found[0].phases == found[1].phases
    assert search_order(matrix, maximize=True, per_phase=6, seed=4).phases != found[0].phases


@pytest.mark.parametrize("options", [{"beam": 4}, {"solver": "global"}, {"maximize": True}])
def test_no_time_at_all_still_gives_a_whole_order(options):
    matrix = random_matrix(50)
    order = search_order(matrix, per_phase=7, time_limit=1e-9, **options)
    assert sorted(order.classes) == sorted(matrix.classes)
    assert order.score.value == score_order(order, matrix).value


class Countdown(Clock):
    """A limit that ends after so many looks at it, however busy the machine is."""

    def __init__(self, looks):
        self.limited, self.looks = True, looks

    @property
    def left(self):
        self.looks -= 1
        return 1e6 * (self.looks > 0)


@pytest.mark.parametrize("objective", ["sigma-min", "adjacent"])
def test_a_time_limit_begins_with_the_default_search_and_then_improves_on_it(objective):
    task, gains = problem_of(random_matrix(50), (10,) * 5, objective), []
    for seed in range(3):
        default, _ = search.search_globally(task, seed, Clock(None))
        same = [annealing.anneal(task, np.arange(50), seed, c) for c in (Clock(None), Clock(1e6))]
        assert same[0].tolist() == same[1].tolist()
        longer, _ = search.search_globally(task, seed, Countdown(1_500))
        gains.append(task.cost(default) - task.cost(longer))
    assert min(gains) >= 0
    assert max(gains) > 0


def test_a_short_limit_still_cools_to_the_end(monkeypatch):
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(annealing, "time", SimpleNamespace(perf_counter=lambda: now.seconds))
    monkeypatch.setattr(problem, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    shares = []
    for done in annealing._schedule(100, Clock(20)):
        shares.append(done)
        now.seconds += 1
    assert len(shares) < 20
    assert shares == pytest.approx(np.linspace(0, 1, len(shares)), abs=0.01)


@pytest.mark.parametrize("count", [1, 5])
def test_a_single_phase_is_legal(count):
    score = search_order(random_matrix(count), per_phase=count).score
    assert (score.value, score.bound, score.gap, score.optimal) == (0, 0, 0, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "greedy", "maximize": True}, "--solver greedy.*--maximize"),
        ({"beam": 2, "objective": "adjacent"}, "--beam 2.*--objective adjacent"),
        ({"kmedoids": "sklearn-extra", "pins": {"c0": 1}}, "sklearn-extra.*--pin"),
        ({"beam": 0}, "--beam"),
        ({"time_limit": float("nan")}, "--time-limit"),
        ({"solver": "globl"}, "Did you mean 'global'"),
        ({"pins": {"c0": 0}}, "from 1 to 3"),
        ({"pins": {"c0": 1, "C0": 2}}, "pin c0 = 1\n  pin c0 = 2"),
        ({"pins": {"c0": 1, "c1": 1, "c2": 1}}, "--pin: no order in 3 phases of 2 obeys"),
        ({"pins": {"zebra": 1}}, "unknown class 'zebra'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        search_order(random_matrix(6), **options)
