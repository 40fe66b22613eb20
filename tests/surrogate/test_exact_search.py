import json
import re
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import formulas
import numpy as np
import pytest
from formulas import blobs

from classorder import Constraints, InputError, Order, run_order
from classorder.learners.frozen.closed_form import Frozen
from classorder.learners.trained import Trained
from classorder.orders.constraints.space import OrderSpace
from classorder.surrogate import exact_search as exact
from classorder.surrogate.exact_search import exact_search
from classorder.surrogate.question import Question

pytestmark = pytest.mark.usefixtures("no_earlier_fits", "no_figures", "rough_insight")
METHODS = ["ncm", "ridge", "slda", "fecam"]


def search_of(data, sizes, method="ncm", baseline=None, settings=None, **asked):
    question = Question(None, data.classes[::-1], sizes, gain=bool(baseline), **asked)
    learner = Frozen(method=method, dataset=data, settings=settings or {})
    return exact_search(
        question, learner, baseline and Frozen(method=baseline, dataset=data), "cpu"
    )


def phases_of(order, data):
    phase_of = {name: number for number, names in enumerate(order.phases) for name in names}
    return tuple(phase_of[name] for name in data.classes)


def brute_force(data, sizes, method):
    """Every order's measures on the training samples, refitting without each in turn.

    A class weighs as in the test split.
    """
    x, y = data.train.inputs.astype(float), data.train.labels
    formula, counts = getattr(formulas, method), np.bincount(data.test.labels)
    whole = formulas.left_out(formula, x, y) if method in ("ncm", "fecam") else None

    @cache
    def right_of(seen):
        rows = np.isin(y, seen)
        own = whole is not None
        scores = whole[rows][:, seen] if own else formulas.left_out(formula, x[rows], y[rows])
        hits = np.array(seen)[scores.argmax(1)] == y[rows]
        return np.bincount(y[rows][hits], minlength=len(counts)) * counts / np.bincount(y)

    orders = formulas.every_order(sizes)
    return {phase: formulas.measures(right_of, counts, phase) for phase in orders}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sizes", [(2, 2, 2), (2, 5, 1)])
def test_small_cases_equal_brute_force(method, sizes):
    data = blobs(sum(sizes), (5, 4, 7, 6, 4, 5, 6, 5)[: sum(sizes)], width=4)
    table = brute_force(data, sizes, method)
    for measure, sign in ("average_accuracy", 1), ("forgetting", -1):
        settings = formulas.PAPERS.get(method)
        found = search_of(data, sizes, method, settings=settings, measure=measure).extremes(0)
        values = sorted((row[measure] for row in table.values()), key=lambda value: sign * value)
        assert values[0] != pytest.approx(values[-1])
        assert (found.worst_predicted, found.best_predicted) == pytest.approx(
            (values[0], values[-1])
        )
        assert table[phases_of(found.worst, data)][measure] == pytest.approx(values[0])
        assert table[phases_of(found.best, data)][measure] == pytest.approx(values[-1])
        assert found.optimal and not found.identical


@pytest.mark.parametrize("measure", ["average_accuracy", "final_accuracy", "forgetting"])
@pytest.mark.parametrize(
    ("method", "baseline"), [*((m, None) for m in METHODS), ("fecam", "ncm"), ("ncm", "slda")]
)
def test_values_on_test_equal_real_runs(method, baseline, measure):
    data = blobs(7, test_count=150)  # the wrong samples of a class fill several words
    search = search_of(data, (3, 1, 1, 2), method, baseline, measure=measure)
    orders = [search.question.shuffle(seed) for seed in range(2)]

    def measured(name):
        return np.array([getattr(run_order(o, dataset=data, method=name), measure) for o in orders])

    expected = measured(method)
    if baseline:
        expected = (expected - measured(baseline)) * (-1 if measure == "forgetting" else 1)
    assert search.on_test(orders, 0) == pytest.approx(expected)


@pytest.mark.parametrize("measure", ["average_accuracy", "forgetting"])
@pytest.mark.parametrize("baseline", [None, "fecam"])
def test_annealing_finds_what_enumeration_proves_under_constraints(monkeypatch, baseline, measure):
    rules = Constraints(
        together=[["a", "b"]], apart=[["c", "d"]], before=[["e", "f"]], pins={"g": [2, 3]}
    )
    options = {"baseline": baseline, "measure": measure, "constraints": rules}
    proved = search_of(blobs(9, 30), (3, 2, 2, 2), **options).extremes(0)
    monkeypatch.setattr(OrderSpace, "listed", None)
    monkeypatch.setattr(exact, "SCORES_AT_ONCE", 1000)
    found = search_of(blobs(9, 30), (3, 2, 2, 2), **options).extremes(0)
    assert found.worst_predicted == pytest.approx(proved.worst_predicted)
    assert found.best_predicted == pytest.approx(proved.best_predicted)
    assert proved.optimal and not found.optimal
    assert rules.broken_by(found.worst) == rules.broken_by(found.best) == []


@pytest.mark.parametrize("method", ["ncm", "slda"])
def test_a_long_tail_is_searched_for_the_balanced_test_set(method):
    data = blobs(20, np.geomspace(600, 15, 20).astype(int), test_count=80)
    search = search_of(data, (4,) * 5, method)
    found, values = search.extremes(0), search.shuffles(100, 1, 0)
    worst, best = search.on_test([found.worst, found.best], 0)
    assert worst < values.min() < values.max() < best
    assert (found.worst_predicted, found.best_predicted) == pytest.approx((worst, best), abs=4)


def test_the_search_never_reads_the_test_split():
    data = blobs(14)
    mixed = replace(data.test, inputs=data.test.inputs[::-1])
    other = replace(data, test=mixed, fingerprint="other test samples")
    assert search_of(data, (2,) * 7).extremes(3) == search_of(other, (2,) * 7).extremes(3)


@pytest.mark.parametrize(
    ("method", "settings", "shuffles"),
    [("ncm", {}, 10_000), ("slda", {}, 10_000), ("ranpac", {"width": 30}, 0)],
)
def test_large_cases_pass_every_shuffle_on_test(method, settings, shuffles):
    search = search_of(blobs(20, 80, test_count=80), (5,) * 4, method, settings=settings)
    found, values = search.extremes(0), search.shuffles(30, 1, 5)
    worst, best = search.on_test([found.worst, found.best], 5)
    assert worst < values.min() < values.max() < best
    assert not found.optimal and search.default_shuffles == shuffles


@pytest.mark.parametrize(
    "options",
    [
        {"measure": "final_accuracy"},
        {"measure": "final_accuracy", "method": "ridge"},
        {"baseline": "ncm"},
        {"spread": 0.001},
    ],
)
@pytest.mark.parametrize("sizes", [(2, 2), (5, 5, 5)])
def test_it_says_when_every_order_is_alike(options, sizes):
    asked = {key: value for key, value in options.items() if key != "spread"}
    search = search_of(blobs(sum(sizes), spread=options.get("spread", 1)), sizes, **asked)
    assert search.extremes(0).identical
    assert np.ptp(search.shuffles(50, 0, 0)) < 1e-9


def test_no_error_in_training_is_not_taken_for_identical():
    data = replace(blobs(4, spread=0.001), test=blobs(4, spread=2).test, fingerprint="hard test")
    assert not search_of(data, (2, 2)).extremes(0).identical


def test_a_search_that_the_memory_cannot_hold_is_refused(monkeypatch):
    search = search_of(blobs(4, 5000, width=100), (2, 2))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=15e6))
    assert len(search.shuffles(2, 0, 0)) == 2
    with pytest.raises(InputError, match="The exact search: needs about"):
        search.extremes(0)


def test_other_learners_have_no_exact_search():
    data, question = blobs(4), Question(None, tuple("abcd"), (2, 2))
    ncm, trained = Frozen(method="ncm", dataset=data), Trained(method="wa", dataset=data)
    assert exact_search(question, trained, None, "cpu") is None
    assert exact_search(question, ncm, trained, "cpu") is None
    assert search_of(data, (2, 2), settings={"shots": 3}) is None
    assert search_of(data, (2, 2), "ranpac", measure="final_accuracy") is None


def test_stress_gives_exact_figures_whatever_the_runs(workspace, classorder):
    line = "stress --dataset toy.npz --per-phase 2 --method fecam --runs 1 --json"
    found = json.loads(classorder(*line.split()).stdout)
    assert (found["verdict"], found["runs"]["search"]) == ("matters", 0)
    for end in found["worst"], found["best"]:
        real = run_order(Order.load(end["order"]), method="fecam").average_accuracy
        assert end["low"] < end["mean"] == pytest.approx(real)
        assert end["optimal"]
    found = json.loads(classorder(*line.split(), "--measure", "final_accuracy").stdout)
    assert found["verdict"] == "identical"


@pytest.mark.parametrize("baseline", [[], ["--baseline", "ncm"]])
def test_stress_labels_an_interval_over_images_around_its_spread(workspace, classorder, baseline):
    data = blobs(4, 200, spread=2, test_count=2000)
    splits = {"train": data.train, "test": data.test}
    np.savez(
        "many.npz",
        features=np.concatenate([split.inputs for split in splits.values()]),
        labels=np.concatenate([split.labels for split in splits.values()]),
        split=np.repeat(list(splits), [800, 8000]),
    )
    line = "stress --dataset many.npz --per-phase 2 --method ridge --measure forgetting --json"
    found = json.loads(classorder(*line.split(), *baseline).stdout)
    page = (workspace / "stress" / "report.html").read_text()
    low, high = map(float, re.search(r"test images.*? \+([\d.]+) to \+(\d+\.\d+)", page).groups())
    assert 0 < low < found["spread"]["mean"] < high < low + 6
    assert found["spread_over_images"] == pytest.approx({"low": low, "high": high}, abs=0.05)


def test_the_paper_files_hold_the_computed_shuffles(workspace, classorder):
    line = "stress --dataset toy.npz --per-phase 2 --method ncm --json"
    found = json.loads(classorder(*line.split()).stdout)
    classorder("report", "stress", "--paper", "paper")
    classes = Order.load(found["worst"]["order"]).classes
    space = OrderSpace(classes, (2,) * (len(classes) // 2), None)
    values = [
        run_order(Order(space.names(phase)), dataset="toy.npz", method="ncm").average_accuracy
        for phase in space.listed
    ]
    expected = f"{found['random']['mean']:.2f} (from {min(values):.2f} to {max(values):.2f})"
    for name in "table.tex", "paragraph.tex":
        text = (workspace / "paper" / name).read_text()
        assert expected in text
        assert "10,000 shuffles" in text
    assert "test images" in text


def test_stress_says_where_the_test_images_disagree_with_the_search(workspace, classorder):
    """Classes 0 and 1 are close in the training samples, and 2 and 3 in the test samples."""
    labels, random = np.repeat(np.arange(4), 100), np.random.default_rng(0)
    means = np.r_[np.array([0, 1, 10, 20])[labels], np.array([-5, 5, 18, 20])[labels]]
    features = np.c_[means + random.normal(size=800), np.full(800, 5)]
    split = np.repeat(["train", "test"], 400)
    np.savez("shifted.npz", features=features, labels=np.tile(labels, 2), split=split)
    said = classorder("stress", "--dataset", "shifted.npz", "--per-phase", 2, "--method", "slda")
    [found] = json.loads((workspace / "stress" / "study.json").read_text())["confirmed"]
    assert found["worse_shuffles"] > 0 and f"{found['worse_shuffles']:,} of" in said.stdout
    assert found["level"] == 0.95 and re.search("95%.* test images", said.stdout)
