"""A stress test that starts from a guide's orders, and from the runs that the user has."""

import json
from pathlib import Path

import numpy as np
import pytest

from classorder import (
    Constraints,
    InputError,
    Order,
    make_order,
    run_study,
    stress_test,
    write_report,
)
from classorder.experiments.task import StoredTask

pytestmark = pytest.mark.usefixtures("workspace", "no_figures", "rough_insight")

# As the guide has it, but for its hardest class and its easiest, which trade places.
EASE = dict(zip("0829354716", np.linspace(50, 95, 10), strict=True))
CLUMPED = make_order("clumped", "digits")


def by_ease(order, seed, split):
    with Path("calls.txt").open("a") as calls:
        print(split, order.id, file=calls)
    luck = np.random.default_rng(seed).normal(0, 0.2)
    seen = [order.classes[: 2 * count] for count in range(1, 6)]
    per_class = [{name: EASE[name] + luck for name in names} for names in seen]
    return {"accuracy": [np.mean(list(row.values())) for row in per_class], "per_class": per_class}


def breaks_on_one_order(order, seed):
    """No model of classes can explain it."""
    return [70 + seed % 3 / 10 - 30 * (order.id == CLUMPED.id)] * 5


def calls(split):
    lines = Path("calls.txt").read_text().splitlines() if Path("calls.txt").exists() else []
    return [line.split()[1] for line in lines if line.startswith(split)]


def ids(*families):
    return [make_order(family, "digits").id for family in families]


def stress(learner=by_ease, **options):
    return stress_test(dataset="digits", method=learner, confirm=2, **options)


def confirmed():
    return json.loads(Path("stress/study.json").read_text())["confirmed"][0]


def test_four_runs_start_from_the_guide_and_improve_on_it():
    found = stress()
    assert len(calls("val")) == 4 and calls("val")[:3] == ids("hard-first", "easy-first", "clumped")
    assert "0" in Order.load("stress/worst.json").phases[0]
    assert "1" not in Order.load("stress/worst.json").phases[0]
    assert found["verdict"] == "matters" and confirmed()["searched_on"] == "val"


def test_the_guides_order_stands_until_another_does_worse():
    found = stress(breaks_on_one_order)
    assert Order.load("stress/worst.json").id == CLUMPED.id
    assert found["worst"]["mean"] == pytest.approx(40, abs=0.3)


@pytest.mark.parametrize(("lead", "stands"), [(1, True), (5, False)])
def test_a_guess_must_pass_the_guides_order_clearly(lead, stands):
    known = dict(zip(ids("hard-first", "easy-first", "clumped"), (50, 70, 60), strict=True))

    def learner(order, seed, split):
        scores = by_ease(order, seed, split)["accuracy"]
        return list(scores - np.mean(scores) + known.get(order.id, 50 - lead))

    stress(learner)
    assert ([Order.load("stress/worst.json").id] == ids("hard-first")) == stands


@pytest.mark.parametrize(
    ("measure", "families"),
    [("average_accuracy", ("hard-first", "easy-first")), ("final_accuracy", ("clumped", "spread"))],
)
def test_no_runs_only_confirm_the_guides_orders(measure, families):
    found = stress(runs=0, measure=measure)
    assert not calls("val") and found["runs"] == {"search": 0, "confirm": 6}
    assert [Order.load(found[end]["order"]).id for end in ("worst", "best")] == ids(*families)
    assert found["worst"]["predicted"] is None
    said = " ".join(*write_report("stress", out="r.md").values())
    assert "guide" in said and "searched for" not in said + Path("r.md").read_text()


@pytest.mark.parametrize("gap", [-32, 32])
def test_the_gap_between_the_splits_picks_no_order(gap):
    def learner(order, seed, split):
        return [value - 5 + gap * (split == "val") for value in breaks_on_one_order(order, seed)]

    run_study(dataset="digits", method=learner)
    stress(learner, from_="study")
    assert Order.load("stress/worst.json").id == CLUMPED.id


def test_an_exact_search_says_that_it_uses_no_guide_and_no_earlier_runs(caplog):
    options = {"dataset": "toy.npz", "per_phase": 2, "method": "ncm"}
    run_study(**options, orders=["balanced"])
    stress_test(**options, from_="study", guide="toy.npz")
    assert "are not used" in caplog.text and "guide is not used" in caplog.text
    assert confirmed()["searched_on"] != "test"


def test_a_given_order_that_breaks_the_constraints_is_not_the_worst_case():
    Order([list(pair) for pair in ("08", "29", "35", "47", "16")]).save("plan.json")
    found = stress(constraints=Constraints(pins={"0": 5, "8": 5}), orders="plan.json")
    assert found["orders"][0]["mean"] < found["worst"]["mean"] and "search_failed" not in found
    assert "breaks the constraints" in Path("stress/report.html").read_text()


def test_the_report_tells_of_search_runs_that_failed():
    def learner(order, seed, split):
        assert (split, order.id) != ("val", CLUMPED.id)
        return by_ease(order, seed, split)

    assert stress(learner)["runs"]["replaced"] == stress(learner)["runs"]["replaced"] == 1
    assert "runs failed, and shuffles took" in Path("stress/report.html").read_text()


def test_the_users_runs_replace_the_searchs_own_and_are_owned_up_to():
    run_study(dataset="digits", method=by_ease)
    stress(from_="study", runs=3)
    assert calls("val")[:2] == ids("hard-first", "easy-first") and CLUMPED.id not in calls("val")
    assert confirmed()["searched_on"] == "test"
    with pytest.raises(InputError, match="no run of"):
        stress(from_="study", per_phase=5)


def test_a_search_that_began_with_shuffles_goes_on_with_them():
    first = stress(guide="none")
    before = Path("calls.txt").read_text()
    assert first["runs"]["search"] == 8 and not set(ids("hard-first")) & set(calls("val"))
    assert stress() == first and Path("calls.txt").read_text() == before


@pytest.mark.parametrize("guide", [None, "none"])
def test_the_users_runs_lead_to_no_order_that_breaks_the_constraints(guide):
    """The rules leave too many orders to list, so the search climbs from a run."""
    Path("worst.txt").write_text("\n".join(EASE))
    run_study(dataset="digits", method=by_ease, per_phase=2, orders=["standard", "worst.txt"])
    rules = Constraints(pins={"0": 5})
    found = stress(from_="study", constraints=rules, guide=guide, runs=1)
    assert not any(rules.broken_by(Order.load(found[end]["order"])) for end in ("worst", "best"))
    trained = [Order(task.phases) for task in StoredTask.read(Path("stress"))]
    assert not any(map(rules.broken_by, trained))


def test_no_run_that_informed_the_search_confirms_it():
    def seeds(folder):
        return {run["seed"] for run in json.loads(Path(folder, "study.json").read_text())["runs"]}

    stress(runs=0, out="first")
    stress(runs=1, from_="first")
    assert len(seeds("stress")) == 6 and not seeds("stress") & seeds("first")
