from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from orders.order_helpers import (
    every_order,
    naive_obeys,
    naive_value,
    planted_rules,
    random_matrix,
    ruled_cases,
)
from scipy.stats import chisquare

from classorder import Constraints, DistanceMatrix, InputError, Order, make_order, search_order
from classorder.orders.constraints import space
from classorder.orders.constraints.moves import exchange
from classorder.orders.constraints.space import OrderSpace
from classorder.orders.objectives import OBJECTIVES, phase_weights
from classorder.orders.solvers import annealing, proofs
from classorder.orders.solvers.problem import Clock, Problem

FOUR = DistanceMatrix("abcd", 1 - np.eye(4))
GOALS = [(objective, maximize) for objective in OBJECTIVES for maximize in (False, True)]


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(annealing, "ROUND", 300)


def allowed_orders(classes, sizes, table):
    return [phases for phases in every_order(classes, sizes) if naive_obeys(table, phases)]


def table_of(rules):
    table = {"pins": {rule.classes[0]: rule.pinned_to for rule in rules if rule.kind == "pins"}}
    for kind in ("together", "apart", "before"):
        table[kind] = [rule.classes for rule in rules if rule.kind == kind]
    return table


@settings(max_examples=120)
@given(ruled_cases(), st.sampled_from(GOALS))
def test_results_obey_and_equal_brute_force_or_no_order_exists(case, goal):
    (matrix, sizes, table), (objective, maximize) = case, goal
    options = {"phases": sizes, "constraints": table}
    if not (allowed := allowed_orders(matrix.classes, sizes, table)):
        with pytest.raises(InputError, match=r"no order in .* obeys"):
            make_order("random", distances=matrix, **options)
        return
    found = search_order(matrix, solver="global", objective=objective, maximize=maximize, **options)
    values = [naive_value(matrix, phases, objective) for phases in allowed]
    assert found.score.value == pytest.approx((max if maximize else min)(values))
    assert found.score.optimal
    assert len(OrderSpace(matrix.classes, sizes, table).listed) == len(allowed)
    for order in (found, make_order("random", distances=matrix, **options)):
        assert order.sizes == sizes
        assert naive_obeys(table, order.phases)
        assert Constraints(**order.origin.get("constraints", {})) == Constraints(**table)


@settings(max_examples=100)
@given(ruled_cases(most=7))
def test_the_solver_alone_decides_rightly_and_a_conflict_has_no_rule_to_spare(case):
    matrix, sizes, table = case
    rules, possible = Constraints(**table).rules, allowed_orders(matrix.classes, sizes, table)
    assume(rules)
    blocks = space._Blocks(rules, sizes)
    solved = blocks.solve(10) if blocks.narrow() else None
    assert (solved is not None) == bool(possible)
    if possible:
        phases = [[c for c, at in blocks.of.items() if solved[at] == p] for p in range(len(sizes))]
        assert naive_obeys(table, phases)
        assert all(len(phase) <= size for phase, size in zip(phases, sizes, strict=True))
        return
    named = space.conflict(rules, sizes)
    assert not allowed_orders(matrix.classes, sizes, table_of(named))
    for fewer in combinations(named, len(named) - 1):
        assert allowed_orders(matrix.classes, sizes, table_of(fewer))


@given(ruled_cases())
def test_broken_rules_are_those_that_do_not_hold(case):
    matrix, sizes, table = case
    phases, constraints = next(every_order(matrix.classes, sizes)), Constraints(**table)
    expected = [str(r) for r in constraints.rules if not naive_obeys(table_of([r]), phases)]
    assert [line.split(": in")[0] for line in constraints.broken_by(Order(phases))] == expected


@pytest.mark.parametrize(
    ("sizes", "table"),
    [
        ((5, 2, 1), {"together": ["ab"], "before": ["cd"]}),  # uneven phases
        ((3, 3), {"apart": ["ab", "bc", "cd"]}),  # no single swap moves a
        ((4, 2, 2), {"together": ["ab", "cd"], "apart": ["ae"], "pins": {"f": [2, 3]}}),
        ((2, 2, 2), {"apart": ["ace", "bdf", "ab", "cd", "ef"]}),  # needs three phases at once
    ],
)
def test_the_walk_is_uniform(monkeypatch, sizes, table):
    monkeypatch.setattr(space, "MAX_LISTED_PAIRS", 0)
    if sizes == (2, 2, 2):  # only the rare redeals connect these orders, so the walk must be longer
        monkeypatch.setattr(space, "NEXT_STEPS", 400)
    table = {kind: v if kind == "pins" else list(map(list, v)) for kind, v in table.items()}
    orders = OrderSpace("abcdefgh"[: sum(sizes)], sizes, table)
    allowed = [tuple(map(tuple, o)) for o in allowed_orders(orders.classes, sizes, table)]
    drawn = orders.shuffles(60 * len(allowed), 0)
    counts = Counter(tuple(map(tuple, orders.names(phase))) for phase in drawn)
    assert set(counts) == set(allowed)
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_a_group_is_in_a_phase_as_often_as_it_fits_there():
    orders = OrderSpace(list(map(str, range(60))), (30, 10, 20), {"together": [[0, 1, 2]]})
    ways = np.array([30 * 29 * 28, 10 * 9 * 8, 20 * 19 * 18])
    counts = np.bincount(orders.shuffles(3_000, 0)[:, 0])
    assert chisquare(counts, 3_000 * ways / ways.sum()).pvalue > 0.001


def test_an_exchange_moves_a_group_whole_and_leaves_the_order_alone():
    orders = OrderSpace("abcdefgh", (4, 4), {"together": [list("abc")], "apart": [list("ah")]})
    phase, pairs = np.repeat([0, 1], 4), np.empty((2, 8), np.int64)
    assert exchange(orders.links, phase, 1, 4, np.random.default_rng(0), pairs) == 3
    assert (sorted(pairs[0, :3]), {4, 7} < set(pairs[1, :3])) == ([0, 1, 2], True)
    assert phase.tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize(("objective", "maximize"), GOALS)
def test_annealing_prices_compound_moves_rightly_and_keeps_the_rules(objective, maximize):
    matrix, sizes = random_matrix(40, 2), (4, 3, 17, 6, 10)
    table = planted_rules(matrix.classes, sizes, 12)
    orders = OrderSpace(matrix.classes, sizes, table)
    task = Problem(matrix.distances, orders, phase_weights(objective, sizes), 1.0 - 2 * maximize)
    start = task.random_arrival(np.random.default_rng(0))
    chain = annealing._Chain(task, start, np.random.SeedSequence(0))
    for temperature in (0.5, 0.2):
        chain.record = np.inf
        chain.run(temperature, 3_000)
        assert chain.record == pytest.approx(task.cost(chain.best))
        for arrival in (chain.best, chain.arrival):
            assert naive_obeys(table, orders.names(task.phase_at[np.argsort(arrival)]))
    assert chain.record < task.cost(start)


@pytest.mark.parametrize(("objective", "maximize"), GOALS)
def test_annealing_alone_finds_the_optimum_under_rules(monkeypatch, objective, maximize):
    matrix, sizes = random_matrix(11, 1), (3, 5, 3)
    options = {"phases": sizes, "objective": objective, "maximize": maximize}
    options["constraints"] = planted_rules(matrix.classes, sizes, 4, seed=1)
    proved = search_order(matrix, **options)
    monkeypatch.setattr(space, "MAX_LISTED_PAIRS", 0)
    annealed = search_order(matrix, **options)
    assert (proved.origin["proof"], annealed.origin["proof"]) == ("enumeration", None)
    assert annealed.score.value == pytest.approx(proved.score.value)


@pytest.mark.parametrize("seed", range(6))
def test_two_phases_are_proved_under_rules(seed):
    matrix, sizes = random_matrix(12, seed), (5, 7)
    table = planted_rules(matrix.classes, sizes, 4, seed)
    task = Problem(matrix.distances, OrderSpace(matrix.classes, sizes, table))
    optimum = min(naive_value(matrix, o) for o in allowed_orders(matrix.classes, sizes, table))
    assert task.cost(proofs.by_milp(task, optimum, Clock(None))) == pytest.approx(optimum)


def test_a_conflict_among_many_rules_is_named():
    classes, sizes = [f"c{index}" for index in range(100)], (10,) * 10
    table = planted_rules(classes[:90], sizes[1:], 28)
    table["together"].append(classes[90:96])
    table["together"].append(classes[96:])
    table["pins"] |= {"c90": 10, "c99": 10, "c89": 10}
    with pytest.raises(InputError, match="no order in 10 phases of 10") as refusal:
        OrderSpace(classes, sizes, table)
    assert 2 <= len(str(refusal.value).splitlines()[1:]) <= 6


def test_groups_that_fit_in_only_one_way_are_packed():
    groups = np.split(np.arange(1_000), np.cumsum([4] * 100 + [3] * 199))
    orders = OrderSpace(list(map(str, range(1_000))), (10,) * 100, {"together": groups})
    phase = orders.shuffles(1, 0)[0]
    assert np.bincount(phase).tolist() == [10] * 100
    assert all(len(set(phase[group])) == 1 for group in groups)


def test_rules_that_the_solver_cannot_settle_are_not_called_impossible(monkeypatch):
    monkeypatch.setattr(space, "MAX_VARIABLES", 0)
    with pytest.raises(InputError, match="no proof that there is none"):
        OrderSpace("abcdef", (3, 3), {"together": [list("ab"), list("cd"), list("ef")]})


@pytest.mark.parametrize(
    "text",
    [
        'together = [["a", "7"]]\npins = { b = [1, 2] }',
        'together = ["a", 7]\n[pins]\nb = [1, 2]',
        'name = "x"\n[constraints]\ntogether = [["a", 7], ["a", 7]]\npins.b = [1, 2]\napart = []',
    ],
)
def test_a_file_as_people_write_it(tmp_path, text):
    (tmp_path / "rules.toml").write_text(text)
    expected = Constraints(together=[("a", "7")], pins={"b": (1, np.int64(2))})
    assert Constraints.load(tmp_path / "rules.toml") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing yet", "holds no rule"),
        ('togther = [["a", "b"]]', "Did you mean 'together'"),
        ("together = [[a, b]]", "not valid TOML"),
        ('together = [["a, b"]]', "two or more class names"),
        ('apart = "a"', "takes lists of classes"),
        ('apart = [["a", "A"]]', "repeats 'a'"),
        ('before = [[["a", "b"], "c"]]', "two or more class names"),
        ('before = [["a", "zebra"]]', "unknown class 'zebra'"),
        ("pins = { a = [1, 2, 3] }", "first and the last phase"),
        ("pins = { a = [2, 1] }", "first and the last phase"),
        ("pins = { a = true }", "takes a phase"),
        ("pins = { a = 0 }", "count from 1 to 2"),
        ("pins = { a = [2, 3] }", "count from 1 to 2"),
        ("pins = { a.b = 1 }", "dot in quotes"),
        ('[pins]\na = 1\napart = [["a", "b"]]', "apart is inside the .pins. table"),
        ('apart = [["a", "b"]]\n[constraints]', "move 'apart' into"),
        ('apart = [["a", "b", "c"]]', r"obeys this rule.*\n  apart"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(InputError, match=rf"rules\.toml: .*{message}"):
        make_order("random", distances=FOUR, per_phase=2, constraints=tmp_path / "rules.toml")
